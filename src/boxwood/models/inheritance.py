"""Starting a network from the weights of one that learnt other classes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn


class ClassRows(NamedTuple):
    """How a layer's outputs are laid out by class. The pattern may repeat, once for each anchor of a cell."""

    before: int = 0  # outputs ahead of the first class: a background
    after: int = 0
    width: int = 1  # outputs for each class

    def mark(self, layer: nn.Module) -> None:
        """Have the layer's rows follow their classes, by name, into a later model."""
        vars(layer)["class_rows"] = self


@dataclass(frozen=True)
class Inheritance:
    weights: dict[str, Tensor]
    classes: list[str]

    @torch.no_grad()
    def pass_to(self, network: nn.Module, classes: Sequence[str]) -> None:
        """Copy in every weight that fits by name and shape. A new class's own weights stay as they start."""
        index_of = {name.casefold(): index for index, name in enumerate(self.classes)}
        index_of |= {name: index for index, name in enumerate(self.classes)}
        sources = [index_of.get(name, index_of.get(name.casefold())) for name in classes]
        layouts = {name: vars(layer).get("class_rows") for name, layer in network.named_modules()}
        for name, own in network.state_dict().items():
            # A transformer's positions are laid out for one canvas, though another may have as many.
            if (weight := self.weights.get(name)) is None or name.endswith("pos_embed"):
                continue
            if layout := layouts[name.rpartition(".")[0]]:
                _copy_rows(own, weight, layout, sources, len(self.classes))
            elif weight.shape == own.shape:
                own.copy_(weight)


def _copy_rows(own: Tensor, weight: Tensor, layout: ClassRows, sources: list[int | None], known: int) -> None:
    before, after, width = layout
    slots = [*range(before), *(None if index is None else before + index for index in sources)]
    slots += range(before + known, before + known + after)
    own = own.unflatten(0, (-1, len(slots), width))  # (anchors, slots, width, ...), a view
    weight = weight.unflatten(0, (-1, before + known + after, width))
    if own[:, 0].shape == weight[:, 0].shape:
        for slot, source in enumerate(slots):
            if source is not None:
                own[:, slot] = weight[:, source]


def read_inheritance(path: Path) -> Inheritance:
    """From a model file, or any safetensors file whose metadata lists its classes."""
    with safe_open(path, "pt") as file:
        classes = json.loads(file.metadata()["classes"])
    return Inheritance(load_file(path), classes)
