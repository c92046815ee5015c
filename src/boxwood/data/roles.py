"""What the name of a split, a file or a folder says about its pictures' part in training."""

import re
from functools import lru_cache

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    "trainval": "trainval",
    **dict.fromkeys(("val", "valid", "validation", "dev", "minival", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@lru_cache(maxsize=4096)
def split_in(path: str) -> str | None:
    """The split that the deepest telling part of a path names: `a/instances_val2017.json` gives `val`."""
    for part in reversed(re.split(r"[/\\]", path)):
        words = (re.sub(r"(data)?set$|data$", "", word.lower()) for word in _WORD.findall(part))
        found = [word for word in words if word in _ROLES]
        roles = {_ROLES[word] for word in found}
        if roles == {"train", "val"}:
            return "trainval"
        if len(roles) == 1 or found == ["test", "dev"]:
            return found[0]
    return None


def role_of(split: str | None) -> str | None:
    """`train`, `trainval`, `val` or `test`; None for a name that says nothing."""
    return _ROLES.get(split_in(split or "") or "")
