"""What a recipe settles. The trainer knows recipes through this alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta, Struct, structs
from torch.optim import Optimizer

from boxwood.data.dataset import Sample
from boxwood.models.network import Network
from boxwood.proposals import Proposer
from boxwood.views import Resizing, View

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Pixels = Annotated[int, Meta(ge=32, le=4096)]


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A frozen value that picks parts. Each field is a setting that `--set KEY=VALUE` changes."""

    name: ClassVar[str]
    planned_settings: ClassVar[tuple[str, ...]] = ()  # those that a later run plans anew, for its own data

    backbone: str  # a timm name
    size: Pixels | None
    batch: Count
    learning_rate: Positive
    # With a frozen backbone, the most views of each picture to cache. Otherwise every epoch draws a new one.
    views: Count | None  # 1 means no augmentation, either way
    gradient_limit: Positive | None = None  # a step's gradients are scaled down to this norm

    def planned(
        self, samples: Sequence[Sample], affordable_flops: float | None, ready: Sequence[Self] = ()
    ) -> Self:
        """With whatever was left open settled, from the training pictures and the work that time allows.

        `ready` holds earlier plans whose features of these pictures are cached, and so cost nothing.
        """
        return self

    def downloads(self) -> list[str]:
        """The timm names of every pretrained network that `network` loads."""
        return [self.backbone]

    def network(self, classes: Sequence[str]) -> Network:
        """The pretrained backbone and an untrained head."""
        raise NotImplementedError

    def starting_weights(self) -> Path | None:
        """A file of trained weights that the head starts from, unless the user names another."""
        return None

    def resizing(self) -> Resizing:
        """How a picture is put on the canvas for prediction."""
        raise NotImplementedError

    def tile_size(self) -> tuple[int, int] | None:
        """The width and height of a picture's tiles, in its own pixels. None where it is only seen whole."""
        return None

    def proposer(self) -> Proposer | None:
        """Where a head that classifies given regions gets them."""
        return None

    def training_view(self, sample: Sample, index: int, random: np.random.Generator) -> View:
        """The picture's view number `index`. An object is kept if its centre is on the canvas."""
        plain = self.resizing().view(sample.width, sample.height)
        return structs.replace(plain, mirrored=index % 2 == 1)

    def optimizer(self, network: Network) -> Optimizer:
        raise NotImplementedError

    def rate_factor(self, progress: float) -> float:
        """What the learning rate is multiplied by, as the run goes from 0 to 1."""
        return 1.0

    def default_steps(self, picture_count: int) -> int | None:
        """The schedule's length when neither a time nor epochs are given; None to pick a time."""
        return None
