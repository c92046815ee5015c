"""A recipe's network together with its graphs: all that a model file is made from."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch

from boxwood.inference.model_file import Description, SavedModel, write_model
from boxwood.models.graph import Graphs, weights_of
from boxwood.models.inheritance import Inheritance
from boxwood.models.recipes.recipe import Recipe


class Assembly:
    def __init__(self, recipe: Recipe, classes: Sequence[str], inheritance: Inheritance | None) -> None:
        self.recipe, self.classes = recipe, tuple(classes)
        self.network = recipe.network(classes)
        if inheritance:
            inheritance.pass_to(self.network, classes)
        self.graphs = Graphs(self.network, recipe.resizing(), takes_proposals=recipe.proposer() is not None)

    def move_to(self, device: torch.device) -> None:
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def save(self, path: Path, threshold: float, learnt: frozenset[bytes] = frozenset()) -> None:
        write_model(self.model(threshold, learnt), path)

    def model(self, threshold: float, learnt: frozenset[bytes]) -> SavedModel:
        description = Description(
            recipe=self.recipe.name,
            settings=msgspec.to_builtins(self.recipe),
            classes=self.classes,
            preprocessing=self.recipe.resizing(),
            tile=self.recipe.tile_size(),
            proposer=self.recipe.proposer(),
            threshold=threshold,
        )
        return SavedModel(description, self.graphs.whole, weights_of(self.network), learnt)
