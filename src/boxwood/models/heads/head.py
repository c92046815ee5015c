"""What every head takes and gives. B pictures, N objects, R proposals, D detections, K classes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from boxwood.models.explanation import Explanation


class Features(NamedTuple):
    """A batch of canvases, as the backbone saw them."""

    maps: list[Tensor]  # each (B, C, H, W), finest first
    # The canvas's height and width. While a graph is traced they are tensors, so that its size can vary.
    size: tuple[int, int]
    proposals: list[Tensor] | None = None  # B times (R, 4), where the recipe has a proposer


class Target(NamedTuple):
    """The objects on one canvas."""

    boxes: Tensor  # (N, 4) float32, in canvas pixels
    labels: Tensor  # (N,) from 0 to K - 1
    flipped: bool = False  # which may have changed an object's class: a left turn, a thumb up


class Found(NamedTuple):
    """The detections on one canvas, best first."""

    boxes: Tensor  # (D, 4) float32, in canvas pixels
    scores: Tensor  # (D,)
    labels: Tensor  # (D,) from 0 to K - 1


class Head(nn.Module, ABC):
    @abstractmethod
    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        """Named losses, to be summed. This may run under autocast, so box arithmetic asks for float32."""

    @abstractmethod
    def detect(self, features: Features) -> Found:
        """Detections on a batch of one. This is traced into the model's graph: no branch on a tensor."""

    def explain(self, features: Features, target: Target) -> Explanation:
        """What `losses` would teach on a batch of one: the candidate boxes, and whose object is whose."""
        raise NotImplementedError
