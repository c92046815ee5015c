"""The files of a data set, and finding the picture that a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from boxwood.data.roles import role_of, split_in
from boxwood.errors import BoxwoodError
from boxwood.images import IMAGE_SUFFIXES, suffix_of, visible_files

MAX_FILE_BYTES = 2 * 2**30
LEVELS_UP = 3  # how far above its labels a data set's pictures are sought

_PICTURE_FOLDER = re.compile(r"image|img|picture|photo|frame|jpe?g", re.IGNORECASE)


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


def without_suffix(path: str) -> str:
    return path.rpartition(".")[0]


def read_bytes(path: str, at_most: int = -1) -> bytes:
    """A label file, or its start, without a byte-order mark."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES and at_most < 0:
                raise BoxwoodError(f"{path} is over {MAX_FILE_BYTES >> 30} GB. Divide it into several files.")
            return file.read(at_most).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise BoxwoodError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode()
    except UnicodeDecodeError as error:
        raise BoxwoodError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


class Folder:
    """One walk over DATA. Paths are absolute strings with forward slashes: a `Path` costs too much here."""

    def __init__(self, path: Path) -> None:
        path = Path(os.path.abspath(path))
        self.only = path.as_posix() if path.is_file() else None  # the label file that the user named
        self.root = (path.parent if self.only else path).as_posix()
        self._files: dict[str, list[str]] = defaultdict(list)
        for file in sorted(_walk(self.root)):
            self._files[suffix_of(file)].append(file)
        self.pictures = [file for suffix in sorted(IMAGE_SUFFIXES) for file in self._files[suffix]]
        self._inside = Index(self.pictures)

    def files(self, *suffixes: str) -> list[str]:
        return [file for suffix in suffixes for file in self._files[suffix]]

    def label_files(self, *suffixes: str) -> list[str]:
        """As `files`, but only the named one where DATA is a file."""
        return [file for file in self.files(*suffixes) if self.only in (None, file)]

    def split_of(self, path: str) -> str | None:
        """The split that a path names below the root. What lies above is not the data set's doing."""
        return split_in(path[len(self.root) :]) if path.startswith(self.root + "/") else None

    def pictures_named(self, name: str, near: str) -> Sequence[str]:
        """The pictures that best fit a name in the label file `near`: one, unless it is ambiguous."""
        return self._inside.find(name, near) or self._outside.find(name, near)

    def surroundings(self) -> Iterator[Path]:
        yield from Path(self.root).parents[:LEVELS_UP]

    @cached_property
    def _outside(self) -> "Index":
        """The nearest picture folders beside the labels, for a root that holds no pictures itself."""
        for above in () if self.pictures else self.surroundings():
            try:
                beside = [
                    child.as_posix()
                    for child in above.iterdir()
                    if (_PICTURE_FOLDER.search(child.name) or _is_split_folder(child.name)) and child.is_dir()
                ]
                files = [file for child in beside for file in _walk(child)]
                files += _walk(above.as_posix(), deep=False) if above == Path(self.root).parent else ()
            except (OSError, BoxwoodError):
                break
            if pictures := [file for file in files if suffix_of(file) in IMAGE_SUFFIXES]:
                return Index(pictures)
        return Index(())


class Index:
    """Pictures by name, however stale the folders in that name are."""

    def __init__(self, pictures: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for picture in pictures:
            self._by_stem[key_of(picture.rpartition("/")[2])].append(picture)
        self._by_folder: dict[str, dict[str, list[str]]] = {}

    def find(self, name: str, near: str) -> Sequence[str]:
        folders, _, stem = key_of(name).rpartition("/")
        found = self._by_stem.get(stem, ())
        if len(found) < 2:
            return found
        # Every video's frames may share their names. The rarest folder in common narrows them at once.
        if stem not in self._by_folder:
            self._by_folder[stem] = defaultdict(list)
            for picture in found:
                for part in set(folded(picture).split("/")[:-1]):
                    self._by_folder[stem][part].append(picture)
        if len(found) > 8:
            parts = f"{folders}/{folded(without_suffix(near))}".split("/")
            found = min((self._by_folder[stem].get(part) or found for part in parts), key=len)
        fits = [_fit(picture, name, near) for picture in found]
        best = max(fits)
        return [picture for picture, fit in zip(found, fits, strict=True) if fit == best]


def _fit(picture: str, name: str, near: str) -> tuple[int, ...]:
    parts, named = key_of(picture).split("/"), key_of(name).split("/")
    label = folded(without_suffix(near)).split("/")
    return (
        len(os.path.commonprefix([parts[::-1], named[::-1]])),
        len(set(parts[:-1]) & {*label, *named}),
        role_of(parent_of(picture)) == role_of(near),
        picture.endswith(name.replace("\\", "/").rpartition("/")[2]),
        picture.rpartition(".")[0].endswith(name.rpartition("/")[2]),
        parent_of(picture) == parent_of(near),
        bool(_PICTURE_FOLDER.search(parts[-2])),
    )


def _is_split_folder(name: str) -> bool:
    return name.lower().rstrip("0123456789_-") == split_in(name)


def _walk(folder: str, *, deep: bool = True) -> list[str]:
    return [file.replace(os.sep, "/") for file in visible_files(folder, deep=deep)]
