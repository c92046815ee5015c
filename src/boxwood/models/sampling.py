"""Which of many matched candidates one training step learns from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from boxwood.models.matching import BACKGROUND


@dataclass(frozen=True)
class Sampler:
    """Draws up to `count` candidates at random. Background fills what the positives leave of their share."""

    count: int
    positive_share: float

    def __call__(self, matches: Tensor) -> Tensor:
        """(A,) matches -> (S,) indices, positives first. Ignored candidates are never drawn."""
        positives = _draw(matches >= 0, int(self.count * self.positive_share))
        return torch.cat([positives, _draw(matches == BACKGROUND, self.count - len(positives))])


def _draw(eligible: Tensor, count: int) -> Tensor:
    indices = eligible.nonzero()[:, 0]
    return indices[torch.randperm(len(indices), device=indices.device)[:count]]
