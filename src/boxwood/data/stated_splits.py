"""The splits that a data set states: in lists, in its labels, or by the names of files and folders."""

import re
from collections import defaultdict
from collections.abc import Iterator

from boxwood.data.folder import Folder, Index, name_of, parent_of, without_suffix
from boxwood.data.formats.common import whole_file
from boxwood.data.formats.table import find_split_tables
from boxwood.data.labels import Entry, Labels
from boxwood.data.problems import Kind
from boxwood.data.roles import held_out_folder, role_of, split_in
from boxwood.data.text import read_start, read_text
from boxwood.images import suffix_of

_CLASS_LIST_ROW = re.compile(r"\S+\s+(-1|0|1)")  # VOC's cat_train.txt marks the pictures that show a cat


def splits_by_picture(folder: Folder, labels: Labels, chosen: list[Entry]) -> dict[str, list[str]]:
    """Each picture's splits: by list, else by its labels, else by a copy of them, else by its folder."""
    listed = _listed(folder, labels)
    stated: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)  # by picture, then format
    for entry in labels.entries:
        own = tuple(folder.split_for(entry.file, split) for split in entry.splits)
        if splits := own or folder.splits_of(parent_of(entry.file)):
            stated[entry.picture][entry.format] = stated[entry.picture].get(entry.format, ()) + splits
    found = {}
    for entry in chosen:
        copies = stated.get(entry.picture, {})
        names = listed.get(entry.picture) or copies.get(entry.format) or next(iter(copies.values()), ())
        if not any(map(role_of, names)):  # a subset called `night` may still lie in test/
            names = [*names, *(folder.splits_of(parent_of(entry.picture)) or _of_shared_file(entry, folder))]
        if names:
            found[entry.picture] = list(dict.fromkeys(names))
    for entry in chosen if found else ():
        if entry.picture not in found:
            labels.note(Kind.UNLISTED, entry.picture)
    return found


def _of_shared_file(entry: Entry, folder: Folder) -> tuple[str, ...]:
    return () if entry.has_own_file else folder.splits_of(entry.file)


def _listed(folder: Folder, labels: Labels) -> dict[str, list[str]]:
    listed = defaultdict(list)
    named = {path for _, path in labels.listed}
    sources = [
        *labels.listed,
        *((split, file) for split, file in _lists(folder, labels) if file not in named),
    ]
    lists = [*find_split_tables(folder)]
    if not sources and not lists:
        return {}
    labelled = dict.fromkeys(entry.picture for entry in labels.entries if entry.picture)
    for split, path in sources:
        if suffix_of(path) == ".txt":
            with whole_file(path, "a list of pictures"):
                lines = enumerate(read_text(path).splitlines(), 1)
            lists.append((path, [(line, row.strip(), split) for line, row in lines if row.strip()]))
            continue
        for picture in filter(lambda picture: picture.startswith(path + "/"), labelled):
            # `train: images` does not claim images/test.
            listed[picture].append(held_out_folder(parent_of(picture)[len(path) :], split))
    index = Index({**labelled, **dict.fromkeys(folder.pictures())} if lists else ())
    for path, rows in lists:
        stale = []
        for line, name, split in rows:
            found = index.find(name, path) or index.find(name.split()[0], path)
            for picture in found:
                listed[picture].append(folder.split_for(path, split))
            stale += [] if labelled.keys() & found else [(line, name)]
        if len(stale) < len(rows):  # else it is a list of something else
            for line, name in stale:
                labels.note(Kind.STALE_LIST, path, name[:200], line)
    return listed


def _lists(folder: Folder, labels: Labels) -> Iterator[tuple[str, str]]:
    """Text files that list a split's pictures. Beside a plain train.txt, train2.txt is some other trial."""
    if folder.only:
        return
    label_files = {entry.file for entry in labels.entries}
    files = [file for file in folder.files(".txt") if file not in label_files]
    files += [] if folder.pictures() else folder.files_above("ImageSets")
    by_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        by_folder[parent_of(file)][without_suffix(name_of(file)).lower()] = file
    for directory, stems in by_folder.items():
        in_main = directory.lower().endswith("/imagesets/main")
        if (
            name_of(parent_of(directory)).lower() == "imagesets"
            and not in_main
            and f"{parent_of(directory)}/Main" in by_folder
        ):
            continue  # VOC's other tasks
        has_plain = any(split_in(stem) == stem for stem in stems)
        for stem, file in stems.items():
            split = split_in(stem)
            if in_main and stem != "default" and not _is_class_list(file, stem):
                yield stem, file
            elif split and (split == stem or not has_plain):
                yield split, file


def _is_class_list(file: str, stem: str) -> bool:
    return "_" in stem and bool(_CLASS_LIST_ROW.fullmatch(read_start(file).partition("\n")[0].strip()))
