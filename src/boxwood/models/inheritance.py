"""Starting a network from the weights of one that learnt other classes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn


class ClassScores(nn.Conv2d):
    """One logit a class at every cell. Its rows follow their classes, by name, into a later model."""

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__(channels, class_count, 1)
        nn.init.normal_(self.weight, std=0.01)
        assert self.bias is not None
        nn.init.constant_(self.bias, -6.0)  # nearly every cell is background


@dataclass(frozen=True)
class Inheritance:
    weights: dict[str, Tensor]
    classes: list[str]

    @torch.no_grad()
    def pass_to(self, network: nn.Module, classes: Sequence[str]) -> None:
        """Copy in every weight that fits by name and shape. A new class starts as the average class."""
        row_of = {name.casefold(): row for row, name in enumerate(self.classes)}
        row_of |= {name: row for row, name in enumerate(self.classes)}
        rows = [row_of.get(name, row_of.get(name.casefold(), len(self.classes))) for name in classes]
        by_class = {name for name, layer in network.named_modules() if isinstance(layer, ClassScores)}
        for name, own in network.state_dict().items():
            # A transformer's positions are laid out for one canvas, though another may have as many.
            if (weight := self.weights.get(name)) is None or name.endswith("pos_embed"):
                continue
            if name.rpartition(".")[0] in by_class:
                weight = torch.cat([weight, weight.mean(dim=0, keepdim=True)])[rows]
            if weight.shape == own.shape:
                own.copy_(weight)


def read_inheritance(path: Path) -> Inheritance:
    """From a model file, or any safetensors file whose metadata lists its classes."""
    with safe_open(path, "pt") as file:
        classes = json.loads(file.metadata()["classes"])
    return Inheritance(load_file(path), classes)
