"""What a network is shown: one view of one picture."""

from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxwood.boxes import Floats, clip, sides
from boxwood.data.dataset import Sample
from boxwood.images import open_image
from boxwood.inference.model_file import digest_of
from boxwood.inference.tiles import tile_views
from boxwood.models.heads.head import Target
from boxwood.models.recipes.recipe import Recipe
from boxwood.views import View


@dataclass(frozen=True, slots=True)
class Picture:
    """A sample, with what is worked out once for all its views."""

    sample: Sample
    digest: bytes  # of the file's content, so that renaming or relabelling it changes nothing
    proposals: Floats | None

    @classmethod
    def of(cls, sample: Sample, recipe: Recipe) -> "Picture":
        digest = digest_of(sample.path)
        proposer = recipe.proposer()
        return cls(sample, digest, proposer.propose(sample.path).astype(np.float32) if proposer else None)

    def plain(self, recipe: Recipe) -> tuple["Example", ...]:
        """As prediction sees it: whole, and then tile by tile if the recipe has tiles."""
        views = tile_views(recipe.resizing(), (self.sample.width, self.sample.height), recipe.tile_size())
        return tuple(Example(self, view) for view in views)

    def augmented(self, recipe: Recipe, index: int) -> "Example":
        """The same in every run, so that its features can be found again."""
        random = np.random.default_rng([int.from_bytes(self.digest[:8]), index])
        return Example(self, recipe.training_view(self.sample, index, random))


@dataclass(frozen=True, slots=True)
class Example:
    picture: Picture
    view: View

    @property
    def key(self) -> bytes:
        """The same wherever the pixels are."""
        return self.picture.digest + msgspec.json.encode(self.view)

    def pixels(self) -> NDArray[np.uint8]:
        sample = self.picture.sample
        size = sample.width, sample.height
        return self.view.render(open_image(sample.path, at_least=self.view.shorter_side(size)), size)

    def target(self, device: torch.device) -> Target:
        """The objects whose centres are on the canvas. A crowd is not one object, and is left out."""
        truth = self.picture.sample.truth
        boxes = self.view.to_canvas(truth.boxes)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        kept = ((centres >= 0) & (centres < self.view.canvas) & (sides(boxes) > 0)).all(axis=1)
        if truth.crowd is not None:
            kept &= ~truth.crowd
        boxes = clip(boxes[kept], *self.view.canvas)
        return Target(
            torch.from_numpy(boxes).float().to(device),
            torch.from_numpy(truth.labels[kept]).to(device),
            self.view.mirrored or self.view.upside_down,
        )

    def proposals(self, device: torch.device) -> Tensor:
        assert self.picture.proposals is not None
        return torch.from_numpy(self.view.to_canvas(self.picture.proposals)).float().to(device)
