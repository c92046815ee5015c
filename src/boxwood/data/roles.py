"""What the name of a split, a file or a folder says about its pictures' part in training."""

import re
from functools import lru_cache

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    "trainval": "trainval",
    **dict.fromkeys(("val", "valid", "validation", "dev", "minival", "eval"), "val"),
    **dict.fromkeys(("test", "tests", "testing", "holdout"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CONTENTS = re.compile(r"((data)?sets?|data|images?|imgs?|labels?|annotations?)$")  # testimages


@lru_cache(maxsize=4096)
def split_in(path: str) -> str | None:
    """The split that the deepest telling part of a path names: `a/instances_val2017.json` gives `val`."""
    for part in reversed(re.split(r"[/\\]", path)):
        words = (_CONTENTS.sub("", word.lower()) for word in _WORD.findall(part))
        found = [word for word in words if word in _ROLES]
        roles = {_ROLES[word] for word in found}
        if roles == {"train", "val"}:
            return held_out_folder(path, "trainval")
        if len(roles) == 1 or found == ["test", "dev"]:
            return held_out_folder(path, found[0])
    return None


def held_out_folder(path: str, split: str) -> str:
    """`split`, unless it trains and a folder of the path is plainly called `val` or `test`.

    CVAT calls whatever it exports `train`, and a folder for each class may include one for trains.
    """
    if _ROLES.get(split) not in ("train", "trainval"):
        return split
    parts = re.split(r"[/\\]", path.lower())
    return next((part for part in parts if part != "dev" and _ROLES.get(part) in ("val", "test")), split)


def is_split_name(text: str) -> bool:
    return text.strip().lower() in _ROLES


def role_of(split: str | None) -> str | None:
    """`train`, `trainval`, `val` or `test`; None for a name that says nothing."""
    return _ROLES.get(split_in(split or "") or "")
