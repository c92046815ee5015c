"""Which object each candidate box answers for. N objects, A candidates: anchors or proposals."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

# What a candidate holds in place of an object's index.
BACKGROUND = -1
IGNORED = -2


@dataclass(frozen=True, kw_only=True)
class Matcher:
    """Each candidate takes the object it overlaps most, the lowest index in a tie; thresholds do the rest."""

    positive: float  # the overlap from which a candidate answers for its object
    inclusive: bool = True  # whether an overlap of exactly `positive` is enough
    # Other candidates are background with an overlap in [low, high), and else ignored. None ignores none.
    background: tuple[float, float] | None = None
    # What saves an object that overlaps no candidate well:
    # "claim": each object in turn takes its best candidate, even from an earlier object (SSD).
    # "promote": all that tie as an object's best turn positive, each for its own best object (Faster R-CNN).
    rescue: Literal["claim", "promote"] | None = None

    def __call__(self, overlaps: Tensor) -> Tensor:
        """(N, A) overlaps -> (A,) each candidate's object, BACKGROUND or IGNORED."""
        if len(overlaps) == 0 or overlaps.shape[1] == 0:
            return overlaps.new_full(overlaps.shape[1:], BACKGROUND, dtype=torch.int64)
        overlap, nearest = overlaps.max(dim=0)
        positive = overlap >= self.positive if self.inclusive else overlap > self.positive
        matches = nearest.where(positive, BACKGROUND)
        if self.background is not None:
            low, high = self.background
            matches[~positive & ((overlap < low) | (overlap >= high))] = IGNORED
        if self.rescue is None:
            return matches

        best_overlap, best_candidate = overlaps.max(dim=1)
        touched = best_overlap > 0  # for an object that overlaps nothing, every candidate ties
        if self.rescue == "promote":
            promoted = (overlaps[touched] == best_overlap[touched, None]).any(dim=0)
            return nearest.where(promoted, matches)
        # The last object to claim a candidate keeps it, and that is the one with the highest index.
        claimants = touched.nonzero()[:, 0]
        return matches.scatter_reduce(0, best_candidate[touched], claimants, "amax", include_self=False)


def matched_labels(matches: Tensor, labels: Tensor) -> Tensor:
    """(A,) matches, (N,) the objects' labels -> (A,) each candidate's label, BACKGROUND or IGNORED."""
    return torch.cat([labels, labels.new_tensor([IGNORED, BACKGROUND])])[matches]
