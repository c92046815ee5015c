"""What an export wrote and found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Int8Outcome:
    layers: int  # in integers
    heavy_layers: int  # all that would be worth it
    split: str  # of the pictures that the figures below are from
    pictures: int
    learnt_pictures: int  # of those, how many the model was trained on
    tuned_pictures: int  # and how many helped to choose the layers
    ap_before: float
    ap_after: float
    milliseconds_before: float  # the median for one picture, from file to boxes
    milliseconds_after: float

    def __str__(self) -> str:
        lines = [
            f"{self.layers} of {self.heavy_layers} heavy layers are in int8.",
            f"AP {100 * self.ap_before:.1f} before and {100 * self.ap_after:.1f} after, on {self.pictures} "
            f"pictures of the split {self.split}. The model has learnt {self.learnt_pictures or 'none'} of "
            f"them, and {self.tuned_pictures or 'none'} helped to choose the layers.",
            f"One picture takes {self.milliseconds_before:.1f} ms before and {self.milliseconds_after:.1f} "
            "ms after, on this machine.",
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class Export:
    """What `boxwood.export` returns. AP is a fraction."""

    path: Path
    bytes: int
    checked_pictures: int
    checked_boxes: int
    int8: Int8Outcome | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}

    def __str__(self) -> str:
        verdict = self.int8 or (
            f"It gives its source's boxes: all {self.checked_boxes:,}, on {self.checked_pictures} pictures."
        )
        if not (self.int8 or self.checked_boxes):
            verdict = (
                f"Neither it nor its source finds anything on the {self.checked_pictures} pictures tried, "
                "so no box was compared. Give --data to check it on pictures with objects."
            )
        return f"Wrote {self.path} ({self.bytes / 1e6:.1f} MB).\n{verdict}"
