"""Labels as their files state them, before any is matched to a picture or checked."""

import math
import re
import unicodedata
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from boxwood.data.folder import Unreadable, read_bytes, without_suffix
from boxwood.data.problems import Kind, Problem
from boxwood.data.text import number
from boxwood.images import Header

# One row for every box of a data set, so that checks run once over all of them.
BOX = np.dtype(
    [(name, "f8") for name in ("entry", "label", "place", "difficult", "crowd", "area")] + [("xyxy", "f8", 4)]
)
Boxes = NDArray[np.void]
Corners = tuple[float, float, float, float]

LARGEST_FRACTION = 1.5  # a box in fractions may overhang its picture

# What a box's four numbers are. "either" is pixels unless a whole file stays within 0 to 1;
# "unordered" is likewise, but may be corners, a corner and a size, or a centre and a size.
Units = Literal["pixels", "fractions", "either", "unordered", "unordered fractions"]


@dataclass(slots=True, eq=False)
class Entry:
    """What one label file says of one picture."""

    index: int
    format: str
    file: str
    names: tuple[str, ...]  # what the picture may be called, likeliest first
    size: tuple[float, float]  # as declared; zero where unknown
    units: Units
    id: int | str | None
    splits: tuple[str, ...]
    line: int | None
    # The rest is filled in as reading goes on.
    picture: str = ""
    header: Header | None = None  # None where there is no picture to place the boxes on
    broken: bool = False
    spare: bool = False  # another entry speaks for its picture

    @property
    def has_own_file(self) -> bool:
        """Whether the label file is for this picture alone, and so is named after it."""
        return self.names[0] == without_suffix(self.file)

    @property
    def usable(self) -> bool:
        return self.header is not None and not self.broken


class Labels:
    """What format readers fill in."""

    def __init__(self) -> None:
        self.format = ""  # the one now being read
        self.entries: list[Entry] = []
        self.classes: dict[str, int] = {}  # name -> the number in a box's row
        self.declared: dict[str, dict[str, None]] = {}  # format -> the classes that it lists, in order
        self.category_ids: dict[str | None, dict[str, int | str]] = {}  # split -> name -> the file's id
        self.listed: list[tuple[str, str]] = []  # split, and a folder or a list of its pictures
        self.markers: dict[str, bytes] = {}  # format -> the pattern that starts each of its boxes
        self.predicted: set[str] = set()  # files whose boxes have scores
        self.may_be_centred: set[str] = set()  # files whose x and y were taken for a corner
        self.doubtful: list[tuple[str, str, str]] = []  # format, file, fault: labels if named as a picture
        self.notes: list[tuple[Entry | None, Problem]] = []
        self._numbers: dict[str, int] = {}  # as `classes`, by untrimmed name
        self._rows = array("d")
        self._lines: dict[str, list[int]] = {}

    def add_picture(
        self,
        file: str,
        *names: str,
        size: tuple[float, float] = (0, 0),
        units: Units = "either",
        id: int | str | None = None,
        splits: tuple[str, ...] = (),
        line: int | None = None,
    ) -> Entry:
        entry = Entry(len(self.entries), self.format, file, names, size, units, id, splits, line)
        self.entries.append(entry)
        return entry

    def add_box(
        self,
        entry: Entry,
        name: str,
        corners: Sequence[float],
        place: int,
        difficult: bool = False,
        crowd: bool = False,
        area: float = math.nan,
    ) -> None:
        """`place` is the box's line or, in a format with a marker, which marker it is, from 1."""
        label = self._numbers.get(name)
        if label is None:
            if not (trimmed := tidy(name)):
                return self.reject(entry, "a box has no class name", place)
            if trimmed != unicodedata.normalize("NFC", name):
                self.note(Kind.SPACES, entry, repr(name), place)
            label = self._numbers[name] = self.classes.setdefault(trimmed, len(self.classes))
        x1, y1, x2, y2 = corners
        return self._rows.fromlist([entry.index, label, place, difficult, crowd, area, x1, y1, x2, y2])

    def declare(self, name: str) -> None:
        """A class that the format lists, whether or not a box has it."""
        if name := tidy(name):
            self.declared.setdefault(self.format, {})[name] = None

    def note(self, kind: Kind, about: Entry | str, detail: str = "", place: int | None = None) -> None:
        """Record a problem with an entry, or with a file as a whole."""
        if isinstance(about, str):
            self.notes.append((None, Problem(kind, about, detail, place)))
        else:
            line = about.line if place is None else self._line(about, place)
            self.notes.append((about, Problem(kind, about.file, detail, line)))

    def reject(self, entry: Entry, cause: object, place: int | None = None) -> None:
        """Leave a picture out: with a label missing, its object would be taught as background."""
        entry.broken = True
        self.note(Kind.BROKEN_LABELS, entry, str(cause), place)

    def boxes(self) -> Boxes:
        return np.frombuffer(self._rows, dtype=BOX)

    def _line(self, entry: Entry, place: int) -> int | None:
        """Quick parsers keep no line numbers, so they are found again for the few boxes with a problem."""
        if entry.format not in self.markers:
            return place
        if entry.file not in self._lines:
            text, lines, start = read_bytes(entry.file), [1], 0
            for match in re.finditer(self.markers[entry.format], text):
                lines.append(lines[-1] + text.count(b"\n", start, match.start()))
                start = match.start()
            self._lines[entry.file] = lines
        lines = self._lines[entry.file]
        return lines[place] if place < len(lines) else None


def tidy(name: str) -> str:
    """A class name without stray spaces or control characters, and with one form of each accent."""
    words = re.split(r"[\s\x00-\x1f\x7f-\x9f\u200b\ud800-\udfff\ufeff\ufffe\uffff]+", name)
    return unicodedata.normalize("NFC", " ".join(words).strip())


def declared_size(width: str | None, height: str | None) -> tuple[float, float]:
    try:
        return number(width), number(height)
    except Unreadable:
        return 0, 0


def around(coordinates: Sequence[float]) -> Corners:
    """The box around x, y, x, y and so on."""
    if not coordinates or len(coordinates) % 2 or not math.isfinite(sum(coordinates)):
        raise Unreadable("a polygon's points are not pairs of numbers")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def around_turned(box: Corners, degrees: float, pivot: tuple[float, float]) -> Corners:
    """The box around a box that was turned clockwise."""
    if not math.isfinite(degrees):
        raise Unreadable("a rotation is not finite")
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    points = [(complex(x, y) - centre) * turn + centre for x in box[::2] for y in box[1::2]]
    return around([value for point in points for value in (point.real, point.imag)])
