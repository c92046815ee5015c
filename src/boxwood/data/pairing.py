"""Giving each label its picture, and choosing between labels of the same picture."""

import filecmp
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from boxwood.data.folder import (
    LABEL_FOLDER,
    Folder,
    Index,
    folded,
    key_of,
    name_of,
    parent_of,
    without_suffix,
)
from boxwood.data.labels import Boxes, Entry, Labels
from boxwood.data.problems import Kind
from boxwood.data.roles import role_of
from boxwood.errors import BoxwoodError
from boxwood.images import IMAGE_SUFFIXES, MAX_PIXELS, Header, NoDecoder, read_header, suffix_of

SAME_WITHIN = 2.01  # pixels: VOC's one, and rounding

_UPLOADED = re.compile(r"[0-9a-f]{8}(?:-|__)(.+)")


def find_pictures(folder: Folder, labels: Labels) -> None:
    """Set `picture` on every entry that has one."""

    def fits(index: Index) -> bool:
        return any(index.find(name, entry.file) for entry in labels.entries for name in _names(entry.names))

    index = next((index for index in folder.indexes() if not labels.entries or fits(index)), Index(()))

    _settle_doubtful_files(labels, index)
    for entry in labels.entries:
        found = _candidates(entry, folder, index)
        if len(found) > 1 and (
            other := next((p for p in found if not filecmp.cmp(found[0], p, False)), None)
        ):
            entry.broken = True
            labels.note(Kind.MISSING_PICTURE, entry, f"it may mean {found[0]} or {other}")
        elif found:
            entry.picture = found[0]


def read_headers(folder: Folder, labels: Labels, need_images: bool) -> None:
    """Set `header` on every entry whose picture is sound or, without `need_images`, can be done without."""
    headers: dict[str, Header | BoxwoodError] = {}
    for entry in labels.entries:
        if entry.spare:
            continue
        if entry.picture and entry.picture not in headers:
            try:
                headers[entry.picture] = read_header(entry.picture)
            except BoxwoodError as error:
                if need_images and isinstance(error, NoDecoder):  # nothing is wrong with the picture
                    raise
                headers[entry.picture] = error
        if isinstance(header := headers.get(entry.picture), Header):
            entry.header = header
            continue
        sized = min(entry.size) >= 1 and math.prod(entry.size) <= MAX_PIXELS
        if not need_images and not entry.broken and (sized or entry.units in ("pixels", "either")):
            entry.header = Header(round(entry.size[0]), round(entry.size[1])) if sized else Header(0, 0)
            entry.picture = entry.picture or _imagined(entry, folder)
        elif header:
            labels.note(Kind.BROKEN_PICTURE, entry.picture, str(header).removeprefix(f"{entry.picture} "))
        elif not entry.broken:
            labels.note(Kind.MISSING_PICTURE, entry, f"no picture is called {name_of(entry.names[0])!r}")


def join_repeats(folder: Folder, labels: Labels) -> None:
    """Where one file names a picture twice, give the first entry all its boxes."""
    owners = np.arange(len(labels.entries))
    for entries in _by_picture(labels.entries).values():
        first: dict[str, Entry] = {}
        for entry in sorted(entries, key=lambda entry: _is_astray(entry, folder)) if len(entries) > 1 else ():
            if (owner := first.setdefault(entry.file, entry)) is entry:
                continue
            if _is_astray(entry, folder) and folded(entry.names[0]) != folded(owner.names[0]):
                _orphan(entry, labels)
            else:
                owners[entry.index], entry.header = owner.index, None
                owner.splits, owner.broken = (*owner.splits, *entry.splits), owner.broken or entry.broken
    boxes = labels.boxes()
    boxes["entry"] = owners[boxes["entry"].astype(np.intp)]


def choose_entries(
    folder: Folder, labels: Labels, boxes: Boxes, boxes_of: Callable[[Entry], Boxes]
) -> list[Entry]:
    """One entry for each picture. Copies that disagree stop the reading, since either may be the truth."""
    counts = Counter(
        format for format, _ in dict.fromkeys((e.format, e.picture) for e in labels.entries if e.usable)
    )
    flagged = boxes["entry"][(boxes["difficult"] > 0) | (boxes["crowd"] > 0)]
    with_flags = {labels.entries[int(index)].format for index in np.unique(flagged)}
    formats = sorted(counts, key=lambda format: (format not in with_flags, -counts[format]))
    names = list(labels.classes)
    chosen = []
    for entries in _by_picture(labels.entries).values():
        best, *others = entries
        if others:
            entries.sort(
                key=lambda e: (
                    not e.usable,
                    _is_astray(e, folder),
                    formats.index(e.format) if e.usable else 0,
                )
            )
            best, *others = entries
        if not best.usable:
            continue
        chosen.append(best)
        for other in others:
            agree = not other.usable or _agree(boxes_of(best), boxes_of(other), names)
            if other.usable and (not agree or other.id != best.id) and _is_namesake(other, best):
                other.picture = f"{parent_of(other.picture)}/{other.splits[0]}/{name_of(other.picture)}"
                chosen.append(other)
                continue
            other.spare = True
            if not agree:
                if not _is_astray(other, folder):
                    raise BoxwoodError(_disagreement(best, other))
                _orphan(other, labels)
    return chosen


def _settle_doubtful_files(labels: Labels, index: Index) -> None:
    """An empty or garbled file is a label if a picture has its name and the data set is in its format."""
    named = [
        (format, file, fault)
        for format, file, fault in labels.doubtful
        if any(index.find(name, file) for name in _names([without_suffix(file)]))
    ]
    formats = {entry.format for entry in labels.entries} or {
        format for format, _, fault in named if not fault
    }
    for format, file, fault in named:
        if format in formats:
            labels.format = format
            entry = labels.add_picture(file, without_suffix(file))
            if fault:
                labels.reject(entry, fault)
        elif not formats:
            labels.note(Kind.IGNORED_FILE, file, fault)


def _names(stated: Sequence[str]) -> Iterator[str]:
    """Label Studio, whatever format it exports, prefixes an upload's name and replaces its spaces."""
    yield from stated
    if uploaded := _UPLOADED.fullmatch(name_of(stated[0])):
        yield from (uploaded[1], uploaded[1].replace("_", " "))


def _candidates(entry: Entry, folder: Folder, index: Index) -> Sequence[str]:
    for name in _names(entry.names):
        if found := index.find(name, entry.file):
            break
    else:
        return _as_stated(entry)
    if entry.has_own_file:  # which lies with its split, whereas one file for a split may draw on any folder
        found = [picture for picture in found if not _in_another_split(entry, picture, folder)]
    elif os.path.isabs(name) or name.startswith(".."):
        # A live path outranks a namesake, but not the same folder in a copy of the data set.
        alive, folders = _as_stated(entry), {name_of(parent_of(picture)) for picture in found}
        if alive and name_of(parent_of(alive[0])) not in folders:
            return alive
    if len(found) > 1:
        found = [picture for picture in found if not _in_another_split(entry, picture, folder)] or found
        found = [picture for picture in found if name_of(picture) == name_of(entry.names[-1])] or found
    return found


def _in_another_split(entry: Entry, picture: str, folder: Folder) -> bool:
    splits = entry.splits or folder.splits_of(parent_of(entry.file))
    if not splits:
        return False
    roles, real = set(map(role_of, splits)), role_of(folder.split_of(parent_of(picture)))
    return real not in (None, "trainval", *roles) and roles.isdisjoint((None, "trainval"))


def _by_picture(entries: list[Entry]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        if entry.header:
            groups[entry.picture].append(entry)
    return groups


def _as_stated(entry: Entry) -> Sequence[str]:
    """A picture outside the folder, by a path that is still alive."""
    path = os.path.normpath(os.path.join(parent_of(entry.file), entry.names[-1].replace("\\", "/")))
    return [path.replace(os.sep, "/")] if suffix_of(path) in IMAGE_SUFFIXES and os.path.isfile(path) else []


def _imagined(entry: Entry, folder: Folder) -> str:
    """A path for a picture that is not there."""
    name = entry.names[0].replace("\\", "/") or str(entry.id)
    if entry.has_own_file:
        name += suffix_of(entry.names[-1]) if suffix_of(entry.names[-1]) in IMAGE_SUFFIXES else ".jpg"
    return name if name.startswith(folder.root) else f"{parent_of(entry.file)}/{name}"


def _is_astray(entry: Entry, folder: Folder) -> bool:
    """Whether an entry may well mean another picture of the same name, which is missing."""
    name, picture = entry.names[0], entry.picture
    *folders, stem = key_of(name.removeprefix(folder.root + "/")).split("/")
    *real_folders, real_stem = key_of(picture).split("/")
    # A folder that a label file lies in tells pictures apart only below a folder of labels: labels/video2/.
    names_a_folder = len(folders) > entry.has_own_file and not LABEL_FOLDER.search(folders[-1])
    return (
        stem != real_stem
        or _in_another_split(entry, picture, folder)
        or (names_a_folder and folders[-1] not in real_folders)
        or (suffix_of(name) in IMAGE_SUFFIXES and suffix_of(name) != suffix_of(picture))
    )


def _is_namesake(entry: Entry, other: Entry) -> bool:
    """With no picture files to go by, two splits that number their pictures alike mean different ones."""
    apart = entry.splits and other.splits and set(entry.splits).isdisjoint(other.splits)
    return bool(apart) and entry.format == other.format and not os.path.exists(entry.picture)


def _orphan(entry: Entry, labels: Labels) -> None:
    detail = f"{entry.picture} has other labels, and no other picture is called {name_of(entry.names[0])!r}"
    labels.note(Kind.MISSING_PICTURE, entry.file, detail, entry.line)
    entry.picture, entry.header, entry.spare = "", None, True


def _agree(first: Boxes, second: Boxes, names: list[str]) -> bool:
    same_order = np.array_equal(first["label"], second["label"])
    if same_order and (np.abs(first["xyxy"] - second["xyxy"]) <= SAME_WITHIN).all():
        return True
    # Slivers are left aside: one format's single pixel is another's box with no area.
    pair = [b[(b["xyxy"][:, 2:] - b["xyxy"][:, :2] > SAME_WITHIN).all(axis=1)] for b in (first, second)]
    unnamed = [all(names[int(label)].isdigit() for label in b["label"]) for b in (first, second)]
    for boxes, others in zip(pair, (second, first), strict=True):
        for box in boxes:
            close = (np.abs(others["xyxy"] - box["xyxy"]) <= SAME_WITHIN).all(axis=1)
            if not (close & ((others["label"] == box["label"]) | (unnamed[0] != unnamed[1]))).any():
                return False
    return True


def _disagreement(first: Entry, second: Entry) -> str:
    cure = (
        f"Choose with --format {first.format} or --format {second.format}"
        if first.format != second.format
        else "Give the file or folder that you mean as DATA, or move the other away"
    )
    return f"{first.file} and {second.file} disagree about the boxes on {name_of(first.picture)}. {cure}."
