"""The rules by which detections are scored."""

from dataclasses import dataclass, replace

import numpy as np

from boxwood.errors import BoxwoodError


@dataclass(frozen=True)
class Protocol:
    ious: tuple[float, ...]  # AP is the mean over these
    recalls: tuple[float, ...] | None  # where precision is read; None takes the whole envelope
    best_box_only: bool  # a detection whose best box is taken is wrong, even if another would fit
    ignores_difficult: bool
    capped: bool  # only a picture's best detections of each class count

    @property
    def ious_with_half(self) -> tuple[float, ...]:
        """The protocol's own, then 0.5 for AP50 if they lack it."""
        return self.ious if 0.5 in self.ious else (*self.ious, 0.5)


PROTOCOLS = {
    # linspace's rounding is part of COCO's definition: other spellings move published figures.
    "coco": Protocol(
        ious=tuple(np.linspace(0.5, 0.95, 10).tolist()),
        recalls=tuple(np.linspace(0, 1, 101).tolist()),
        best_box_only=False,
        ignores_difficult=False,
        capped=True,
    ),
    # Dividing keeps 0.3 equal to a recall of 3 in 10, which 3 × 0.1 is not.
    "voc07": Protocol(
        ious=(0.5,),
        recalls=tuple(step / 10 for step in range(11)),
        best_box_only=True,
        ignores_difficult=True,
        capped=False,
    ),
    "voc12": Protocol(ious=(0.5,), recalls=None, best_box_only=True, ignores_difficult=True, capped=False),
}


def rules_of(protocol: str, iou: float | None = None) -> Protocol:
    """The named protocol, at one IoU in place of its own if `iou` is given."""
    if protocol not in PROTOCOLS:
        raise BoxwoodError(f"There is no protocol {protocol!r}. Choose one of {', '.join(PROTOCOLS)}.")
    if iou is None:
        return PROTOCOLS[protocol]
    if not 0 < iou <= 1:
        raise BoxwoodError(f"An IoU of {iou:g} is out of range. Give one above 0 and at most 1, such as 0.5.")
    return replace(PROTOCOLS[protocol], ious=(iou,))
