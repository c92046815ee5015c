"""The files of a data set, and finding the picture that a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from boxwood.data.roles import held_out_folder, role_of, split_in
from boxwood.errors import BoxwoodError
from boxwood.images import IMAGE_SUFFIXES, is_drawing, suffix_of, visible_files

MAX_FILE_MB = 2048
LEVELS_UP = 3  # how far above a folder of labels its pictures are sought

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
LABEL_FOLDER = re.compile(r"ann|label|xml|json|txt|^gts?$", re.IGNORECASE)
# Where YOLO's trainers leave their predictions, which look like labelled pictures.
_RUNS = re.compile(r"/runs/(detect|segment|pose|obb|(train|val|test)/exp\d*)(?=/)")
_PICTURE_FOLDER = re.compile(r"(jpeg|png|all|raw)?[-_ ]?(image|img|picture|photo|frame)s?", re.IGNORECASE)


class Unreadable(BoxwoodError):
    """A label file, or a part of one, that makes no sense. Its reader knows how much is lost with it."""


def read_bytes(path: str, max_mb: int = MAX_FILE_MB) -> bytes:
    """A file without its byte-order mark."""
    data = read_block(path, 2**16)
    if len(data) == 2**16:
        if os.path.getsize(path) > max_mb * 2**20:
            raise Unreadable(f"{name_of(path)} is over the limit of {max_mb:,} MB; divide it")
        data = Path(path).read_bytes()
    return data.removeprefix(b"\xef\xbb\xbf")


def read_block(path: str, count: int) -> bytes:
    # Three system calls. `open` makes more, which shows over a hundred thousand small files.
    try:
        file = os.open(path, _READ_FLAGS)
        try:
            return os.read(file, count)
        finally:
            os.close(file)
    except OSError as error:
        raise Unreadable(f"{name_of(path)} cannot be opened ({error.strerror})") from error


def folded(path: str) -> str:
    """A path as a person compares it: whatever its letter case, slashes and form of accents."""
    path = path.replace("\\", "/")
    return path.lower() if path.isascii() else unicodedata.normalize("NFC", path).casefold()


def key_of(name: str) -> str:
    """A folded picture name without its extension, which people change freely."""
    name = folded(name.strip())
    dot = name.rfind(".")
    return name[:dot] if name[dot:] in IMAGE_SUFFIXES else name


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def without_suffix(path: str) -> str:
    return path.rpartition(".")[0]


class Index:
    """Pictures by name, however stale the folders in that name are."""

    def __init__(self, pictures: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = {}
        for picture in pictures:
            self._by_stem.setdefault(key_of(picture.rpartition("/")[2]), []).append(picture)
        self._by_folder: dict[str, dict[str, list[str]]] = {}

    def find(self, name: str, near: str) -> Sequence[str]:
        """The pictures that best fit a name in the file `near`: one, unless the name is ambiguous."""
        folders, _, stem = key_of(name).rpartition("/")
        found = self._by_stem.get(stem, ())
        if len(found) < 2:
            return found
        if (
            len(found) > 8
        ):  # every video's frames may share their names; the rarest common folder narrows them
            by_folder = self._folders_of(stem)
            parts = f"{folders}/{folded(without_suffix(near))}".split("/")
            found = min((by_folder.get(part, found) for part in parts), key=len)
        fits = [_fit(picture, name, near) for picture in found]
        best = max(fits)
        found = [picture for picture, fit in zip(found, fits, strict=True) if fit == best]
        # `predict --out` may have put its drawings, under the same names, among a data set's pictures.
        return (1 < len(found) <= 8 and [picture for picture in found if not is_drawing(picture)]) or found

    def _folders_of(self, stem: str) -> dict[str, list[str]]:
        if stem not in self._by_folder:
            self._by_folder[stem] = defaultdict(list)
            for picture in self._by_stem[stem]:
                for part in set(folded(picture).split("/")[:-1]):
                    self._by_folder[stem][part].append(picture)
        return self._by_folder[stem]


class Folder:
    """One walk over DATA. Paths are absolute strings with forward slashes: a `Path` costs too much here."""

    def __init__(self, path: Path) -> None:
        path = Path(os.path.abspath(path))
        self.only = path.as_posix() if path.is_file() else None  # the label file that the user named
        self.root = (path.parent if self.only else path).as_posix()
        self._files: dict[str, list[str]] = defaultdict(list)
        self.runs: set[str] = set()  # folders that were passed over
        self.include(self.root)

    def include(self, folder: str) -> None:
        """Count a folder's files as part of the data set."""
        for file in sorted(_walk(folder)):
            if run := _RUNS.search(file, len(folder)):
                self.runs.add(file[: run.end()])
            else:
                self._files[suffix_of(file)].append(file)

    def files(self, *suffixes: str) -> list[str]:
        return list(dict.fromkeys(file for suffix in suffixes for file in self._files[suffix]))

    def label_files(self, *suffixes: str) -> list[str]:
        """As `files`, but only the named one where DATA is a file."""
        return [file for file in self.files(*suffixes) if self.only in (None, file)]

    def pictures(self) -> list[str]:
        return self.files(*sorted(IMAGE_SUFFIXES))

    def split_of(self, path: str) -> str | None:
        """The split that a path names below the root. What lies above is not the data set's doing."""
        return split_in(path[len(self.root) :]) if path.startswith(self.root + "/") else None

    def splits_of(self, path: str) -> tuple[str, ...]:
        return (split,) if (split := self.split_of(path)) else ()

    def split_for(self, path: str, stated: str) -> str:
        """The split that the file `path` states, unless that is training and it lies in a held-out folder."""
        inside = path.startswith(self.root + "/")
        return held_out_folder(parent_of(path[len(self.root) :]), stated) if inside else stated

    def files_above(self, subfolder: str = "") -> list[str]:
        """What lies one level up, where DATA is only a part of a data set."""
        with suppress(BoxwoodError):
            return sorted(_walk(f"{parent_of(self.root)}/{subfolder}".rstrip("/"), deep=bool(subfolder)))
        return []

    def indexes(self) -> Iterator[Index]:
        """Where the pictures may be: inside the folder, then in picture folders ever further from it."""
        yield Index(self.pictures())
        root = Path(self.root)
        for above in root.parents[:LEVELS_UP]:
            # Whatever lies beside a folder called `annotations` is part of the same data set.
            same_set = above == root.parent and re.fullmatch(r"annot\w*|labels?", root.name, re.IGNORECASE)
            with suppress(OSError, BoxwoodError):
                files = _walk(above.as_posix(), deep=bool(same_set)) if above == root.parent else []
                for child in () if same_set else above.iterdir():
                    is_split = child.name.lower().rstrip("0123456789_-") == split_in(child.name)
                    if (is_split or _PICTURE_FOLDER.fullmatch(child.name)) and child.is_dir():
                        files += _walk(child.as_posix())
                yield Index(sorted(file for file in files if suffix_of(file) in IMAGE_SUFFIXES))


def _fit(picture: str, name: str, near: str) -> tuple[int, ...]:
    parts, named = key_of(picture).split("/"), key_of(name).split("/")
    label = folded(without_suffix(near)).split("/")
    shared = sum(takewhile(bool, map(str.__eq__, parts[:-1], label)))  # ~/test_project/ is no split
    return (
        sum(takewhile(bool, map(str.__eq__, reversed(parts), reversed(named)))),
        len(set(parts[:-1]) & {*label, *named}),
        role_of("/".join(parts[shared:-1])) == role_of("/".join(label[shared:])),
        name_of(picture) == name_of(name),
        without_suffix(name_of(picture)) == name_of(name),
        parent_of(picture) == parent_of(near),
        any(_PICTURE_FOLDER.fullmatch(part) for part in parts[-3:-1]),
    )


def _walk(folder: str, *, deep: bool = True) -> list[str]:
    return [file.replace(os.sep, "/") for file in visible_files(folder, deep=deep)]
