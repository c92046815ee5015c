"""Labels as their files state them, before any is matched to a picture or checked."""

import math
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from boxwood.data.folder import read_bytes
from boxwood.data.problems import Kind, Problem

# One row for every box of a data set, so that checks run once over all of them.
BOX = np.dtype(
    [(name, "f8") for name in ("entry", "label", "place", "difficult", "crowd", "area")] + [("xyxy", "f8", 4)]
)
Boxes = NDArray[np.void]


@dataclass(slots=True, eq=False)
class Entry:
    """What one label file says of one picture."""

    index: int
    format: str
    file: str
    names: tuple[str, ...]  # what the picture may be called, likeliest first
    size: tuple[float, float]  # as declared; zero where unknown
    fractions: bool  # boxes are fractions of the picture's sides
    id: int | str | None
    split: str | None
    line: int | None
    broken: bool = False


@dataclass
class Labels:
    """What format readers fill in."""

    format: str = ""  # the one now being read
    entries: list[Entry] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)  # name -> the number in a box's row
    declared: dict[str, dict[str, int | str | None]] = field(default_factory=dict)  # format -> name -> id
    lists: list[tuple[str, str, Sequence[str]]] = field(default_factory=list)  # split, file, picture names
    folders: list[tuple[str, str]] = field(default_factory=list)  # split, a folder of pictures
    markers: dict[str, bytes] = field(default_factory=dict)  # format -> the pattern that starts each box
    problems: list[Problem] = field(default_factory=list)
    _rows: "array[float]" = field(default_factory=lambda: array("d"))
    _lines: dict[str, list[int]] = field(default_factory=dict)

    def add_picture(
        self,
        file: str,
        *names: str,
        size: tuple[float, float] = (0, 0),
        fractions: bool = False,
        id: int | str | None = None,
        split: str | None = None,
        line: int | None = None,
    ) -> Entry:
        entry = Entry(len(self.entries), self.format, file, names, size, fractions, id, split, line)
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
        label = self.classes.get(name)
        if label is None:
            label = self.classes[name] = len(self.classes)
        x1, y1, x2, y2 = corners
        self._rows.fromlist([entry.index, label, place, difficult, crowd, area, x1, y1, x2, y2])

    def declare(self, name: str, id: int | str | None = None) -> None:
        """A class that the format lists, whether or not a box has it. The order is kept."""
        self.declared.setdefault(self.format, {}).setdefault(name, id)

    def note(self, kind: Kind, entry: Entry, detail: str = "", place: int | None = None) -> None:
        line = entry.line if place is None else self._line(entry, place)
        self.problems.append(Problem(kind, entry.file, detail, line))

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


def number(text: str | None) -> float:
    """A number with a decimal point or a decimal comma."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number" if text else "a coordinate is missing") from None


def declared_size(width: object, height: object) -> tuple[float, float]:
    try:
        return number(str(width)), number(str(height))
    except ValueError:
        return 0, 0


def around(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float, float, float]:
    """The box around a polygon."""
    if not xs or len(xs) != len(ys):
        raise ValueError("a polygon's coordinates do not come in pairs")
    return min(xs), min(ys), max(xs), max(ys)
