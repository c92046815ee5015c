"""What goes with YOLO's label files: class names and splits, from `data.yaml`, Darknet's files or a list."""

import os
import re
from dataclasses import dataclass
from typing import Any

from boxwood.data.folder import Folder, Unreadable, folded, name_of, parent_of
from boxwood.data.formats.common import whole_file
from boxwood.data.labels import Labels
from boxwood.data.roles import role_of, split_in
from boxwood.data.text import read_start, read_text
from boxwood.images import suffix_of

MAX_SETTINGS_MB = 1

SUFFIXES = (".yaml", ".yml", ".data", ".names", ".labels")
_NAME_LISTS = re.compile(
    r"_?(classes|class_?names|class_list|labels|label_list|names)\.txt|.*\.(names|labels)"
)


@dataclass(frozen=True)
class Settings:
    names: dict[int, str]
    keypoints: bool = False  # rows go on after the box


def is_name_list(file: str) -> bool:
    """By its name, unless it is empty or a row of numbers: a picture may be called labels.jpg."""
    named_so = _NAME_LISTS.fullmatch(name_of(file).lower())
    return bool(named_so) and not re.match(r"\Z|([-\d.e]+[ \t]+){4}[-\d.e]+", read_start(file))


def read_settings(folder: Folder, labels: Labels) -> dict[str, Settings]:
    """Settings by the folder that they lie in. Also records the splits that they list."""
    files = [*folder.files(*SUFFIXES), *filter(is_name_list, folder.files(".txt"))]
    above = (
        []
        if files
        else [
            file
            for file in folder.files_above()
            if name_of(file).lower() in ("data.yaml", "dataset.yaml") or is_name_list(file)
        ]
    )
    files.sort(key=lambda file: (file != folder.only, name_of(file) != "data.yaml"))
    few = (
        sum(not is_name_list(file) for file in files) < 4
    )  # many are a trainer's samples for other data sets
    found: dict[str, Settings] = {}
    for file in files + above:
        if parent_of(file) in found:
            continue
        with whole_file(file, "YOLO's settings"):
            if is_name_list(file):
                found[parent_of(file)] = Settings(listed_names(read_text(file, MAX_SETTINGS_MB)))
                continue
            content = _darknet(file) if suffix_of(file) == ".data" else _yaml(file)
            if "names" in content and suffix_of(file) != ".data":
                found[parent_of(file)] = Settings(_yaml_names(content["names"]), "kpt_shape" in content)
        if file in files and (file == folder.only or parent_of(file) == folder.root or few):
            _list_splits(file, content, folder, labels)
    return found


def listed_names(text: str) -> dict[int, str]:
    rows = [row for row in text.splitlines() if row.strip()]
    numbered = [re.fullmatch(r"\s*(\d{1,9})[\s:,]+(\S.*)", row) for row in rows]
    if all(match and int(match[1]) == at for at, match in enumerate(numbered)):
        rows = [match[2] for match in numbered if match]
    return dict(enumerate(rows))


def _darknet(file: str) -> dict[str, Any]:
    return dict(re.findall(r"(?m)^[ \t]*(train|valid|test)[ \t]*=[ \t]*(.*\S)", read_start(file)))


def _yaml(file: str) -> dict[str, Any]:
    if not re.search(r"""(?m)^\W*(names|nc|train|val)["']?\s*:""", read_start(file)):
        return {}
    import yaml

    try:
        # The base loader builds only text, so a class called `no` or `007` keeps its name.
        content = yaml.load(read_text(file, MAX_SETTINGS_MB).expandtabs(2), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Unreadable(" ".join(str(error).split())[:200]) from error
    return content if isinstance(content, dict) and content.keys() & {"names", "nc"} else {}


def _yaml_names(names: object) -> dict[int, str]:
    by_number = {str(at): name for at, name in enumerate(names)} if isinstance(names, list) else names
    if not isinstance(by_number, dict) or not all(
        re.fullmatch(r"[0-9]{1,9}", key) and isinstance(name, str) for key, name in by_number.items()
    ):
        raise Unreadable("`names` is neither a list nor a map from numbers to names")
    return dict(sorted((int(key), name) for key, name in by_number.items()))


def _list_splits(file: str, content: dict[str, Any], folder: Folder, labels: Labels) -> None:
    base = content.get("path")
    for key, value in content.items():
        for stated in value if isinstance(value, list) else [value]:
            if not isinstance(stated, str) or not (
                role_of(key) or stated.endswith((".txt", f"images/{key}"))
            ):
                continue
            if path := _locate(stated, base if isinstance(base, str) else "", file, folder):
                own = folder.split_of(path) or split_in(name_of(path))
                # The folder's own word is kept (`valid` for `val`), and a test folder stays one.
                split = own if own and role_of(own) == role_of(key) == "val" else key
                labels.listed.append((folder.split_for(file, split), path))
                if own and role_of(own) == "test" != role_of(key):
                    labels.listed.append((own, path))


def _locate(stated: str, base: str, file: str, folder: Folder) -> str | None:
    """The longest end of a path, which is often another machine's, that exists beside the settings."""
    parts = [part for part in stated.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    if not parts or "\0" in base + stated:
        return None
    as_stated = os.path.normpath(os.path.join(parent_of(file), base, stated)).replace(os.sep, "/")
    if as_stated.startswith(folder.root + "/") and os.path.exists(as_stated):
        return as_stated
    # `test/images` must not shrink to the `images` that holds every split.
    shortest = max((at for at, part in enumerate(parts) if split_in(part)), default=len(parts) - 1)
    for start in range(shortest + 1):
        if path := _in_any_case(parent_of(file), parts[start:]):
            return path
    # Settings that the user named may be kept apart from their data.
    if file == folder.only and os.path.isdir(as_stated) and "/images/" in folded(as_stated) + "/":
        for part in (as_stated, "/labels".join(as_stated.rsplit("/images", 1))):
            if os.path.isdir(part):
                folder.include(part)
        return as_stated
    return None


def _in_any_case(path: str, parts: list[str]) -> str | None:
    """The path below a folder as it is really spelt. Settings from Windows may spell it otherwise."""
    for part in parts:
        try:
            names = [name for name in os.listdir(path) if folded(name) == folded(part)]
        except OSError:
            return None
        if part not in names and len(names) != 1:
            return None
        path += "/" + (part if part in names else names[0])
    return path
