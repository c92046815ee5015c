"""What can be wrong with a data set, and what Boxwood does about it."""

from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    """Worst first. Each value says what was found and what became of it."""

    LEAK = "pictures that training shares with another split, or nearly: scores will flatter"
    BROKEN_LABELS = "unreadable labels: their pictures are left out"
    BROKEN_PICTURE = "unreadable pictures: left out"
    MISSING_PICTURE = "labels without a picture: left out"
    UNCERTAIN_SIZE = "pictures labelled at another size, with no telling where the boxes belong: left out"
    UNLABELLED = "pictures that no label file mentions: left out (an empty label file marks background)"
    UNTRAINED_CLASS = "classes with no box in the training split"
    SIMILAR_NAMES = "near-identical class names: kept apart (--classes merges them)"
    NO_NAMES = "class numbers without a name: named by their number"
    NO_BOX = "labels that are not boxes: ignored"
    OUTSIDE = "boxes outside their picture: dropped"
    NO_AREA = "boxes with no area: dropped"
    RESCALED = "pictures resized after labelling: boxes scaled to match"
    WRONG_SIZE = "wrong declared sizes: the picture's own is used"
    TURNED = "pictures labelled before their EXIF rotation: boxes turned upright"
    IN_PIXELS = "label files in pixels where fractions are usual: read as pixels"
    SWAPPED = "boxes with swapped corners: ordered"
    CLIPPED = "boxes partly outside their picture: clipped"
    REPEATED = "repeated boxes: merged"
    TINY = "boxes of a pixel or less across: kept"
    SPACES = "class names with stray spaces: trimmed"
    UNLISTED = "labelled pictures that no split lists: used for training unless a split is named"
    STALE_LIST = "split entries that match no labelled picture: ignored"
    IGNORED_FILE = "files that are not read as labels"


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Kind
    file: str
    detail: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.detail}" if self.detail else place


def worst_first(problems: list[Problem]) -> tuple[Problem, ...]:
    rank = {kind: index for index, kind in enumerate(Kind)}
    return tuple(sorted(dict.fromkeys(problems), key=lambda p: (rank[p.kind], p.file, p.line or 0)))
