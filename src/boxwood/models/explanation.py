"""What a head is taught on one canvas. All boxes are in canvas pixels."""

from typing import NamedTuple

from torch import Tensor


class Explanation(NamedTuple):
    kind: str  # what the candidates are called: "anchors", "proposals", "cells"
    candidates: Tensor  # (A, 4)
    matches: Tensor  # (A,) each candidate's object, or a negative number for none
    sampled: Tensor | None = None  # (S, 4) the RoIs that one training step drew
    sampled_matches: Tensor | None = None  # (S,) as `matches`
    pooled: Tensor | None = None  # (4,) one RoI
    bins: Tensor | None = None  # (P, 4) the parts of the canvas that its pooling bins read

    def candidates_per_object(self, object_count: int) -> Tensor:
        """(N,) how many candidates answer for each object. One with none is lost: nothing learns it."""
        return self.matches[self.matches >= 0].bincount(minlength=object_count)
