"""The training loop, the same for every recipe."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from boxwood.errors import BoxwoodError
from boxwood.models.arithmetic import fastest_float
from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Recipe
from boxwood.training.examples import Example
from boxwood.training.features import FeatureSource
from boxwood.training.preparation import Pool


class Learner:
    def __init__(self, recipe: Recipe, network: Network, source: FeatureSource, seed: int) -> None:
        self.recipe, self.network, self.source = recipe, network, source
        self.random = np.random.default_rng(seed)
        self.optimizer = recipe.optimizer(network)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.losses: list[float] = []  # one a step

    def learn(
        self, pools: Sequence[Pool], schedule: Iterator[float], report: Callable[[str, float], None]
    ) -> None:
        """One step for each point of the schedule, which runs from 0 to 1 over the whole run."""
        self.network.train()
        examples = self._examples(pools)
        for progress in schedule:
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * self.recipe.rate_factor(progress)
            self._step(list(islice(examples, self.recipe.batch)))
            report(f"learning, loss {np.mean(self.losses[-20:]):.3f}", max(progress, 1e-9))

    def rehearse(self, pools: Sequence[Pool], count: int) -> int:
        """A step on `count` pictures that updates no weight. Returns the bytes that its gradients needed."""
        self.network.train()
        held: dict[int, int] = {}
        weight_sizes = {weight.numel() for weight in self.network.parameters()}

        def note(tensor: Tensor) -> Tensor:
            if tensor.numel() not in weight_sizes:  # weights, and their casts, do not grow with the batch
                held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = self._loss(list(islice(self._examples(pools), count)))
        loss.backward()
        return sum(held.values())

    def _loss(self, batch: list[Example]) -> Tensor:
        device = self.source.device
        dtype = fastest_float(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            features = self.source.features(batch, dtype)
            losses = self.network.head.losses(features, [example.target(device) for example in batch])
        return torch.stack([each.float() for each in losses.values()]).sum()

    def _step(self, batch: list[Example]) -> None:
        loss = self._loss(batch)
        self.losses.append(loss.item())
        if not math.isfinite(self.losses[-1]):
            names = ", ".join(example.picture.sample.path.name for example in batch)
            raise BoxwoodError(
                f"Training diverged at step {len(self.losses)}, on {names}. "
                f"Try a lower rate: --set learning_rate={self.recipe.learning_rate / 4:g}."
            )
        self.optimizer.zero_grad()
        loss.backward()
        if self.recipe.gradient_limit:
            torch.nn.utils.clip_grad_norm_(self.network.trainable(), self.recipe.gradient_limit)
        self.optimizer.step()

    def _examples(self, pools: Sequence[Pool]) -> Iterator[Example]:
        """Epoch after shuffled epoch, each picture going through its views in turn."""
        turns = self.random.integers(2**30, size=len(pools))
        while True:
            for index in self.random.permutation(len(pools)):
                pool, turn = pools[index], int(turns[index])
                yield pool.picture.augmented(self.recipe, turn % pool.views if pool.views else turn)
            turns += 1
