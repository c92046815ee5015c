"""What can be wrong with a data set, and what Boxwood does about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    """Worst first. Each value says what was found and what became of it."""

    NO_PICTURES = "no picture was found: the labels can be scored or converted, but not trained on"
    LEAK = "validation or test pictures with a duplicate or near-duplicate in training, a leak"
    BROKEN_LABELS = "unreadable labels, whose pictures are left out"
    BROKEN_PICTURE = "unreadable pictures, left out"
    MISSING_PICTURE = "labels without a picture, left out"
    UNCERTAIN_SIZE = "pictures whose boxes cannot be placed for certain, left out"
    UNLABELLED = "unlabelled pictures, left out (an empty label file makes one background)"
    UNTRAINED_CLASS = "classes with no box to train on"
    SIMILAR_NAMES = "near-identical class names, kept apart (--classes merges them)"
    NO_CLASS = "tables with no class column, whose boxes are all called `object`"
    NO_NAME = "class numbers without a name, named by their number"
    NO_BOX = "points, lines and other labels that enclose no object, ignored"
    OUTSIDE = "boxes outside their picture, dropped"
    NO_AREA = "boxes with no area, dropped"
    RESCALED = "pictures resized after labelling, whose boxes are scaled to match"
    WRONG_SIZE = "wrong declared sizes, replaced by the picture's own"
    TURNED = "pictures labelled before their EXIF rotation, whose boxes are turned upright"
    IN_PIXELS = "YOLO files in pixels instead of fractions, read as pixels"
    SWAPPED = "boxes with swapped corners, put in order"
    CLIPPED = "boxes partly outside their picture, clipped"
    REPEATED = "duplicate boxes, merged"
    TINY = "boxes of a pixel or less across, kept"
    SPACES = "class names with stray spaces, trimmed"
    UNLISTED = "labelled pictures that no split lists, trained on unless a split is named"
    STALE_LIST = "split entries with no labelled picture, ignored"
    IGNORED_FILE = "files not read as labels"


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Kind
    file: str
    detail: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return printable(f"{place}: {self.detail}" if self.detail else place)


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def worst_first(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    rank = {kind: index for index, kind in enumerate(Kind)}
    return tuple(sorted(dict.fromkeys(problems), key=lambda p: (rank[p.kind], p.file, p.line or 0)))
