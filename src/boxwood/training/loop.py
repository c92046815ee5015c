"""The training loop, the same for every recipe."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from boxwood.errors import BoxwoodError
from boxwood.models import team
from boxwood.models.arithmetic import fastest_float, mixed_precision
from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Recipe
from boxwood.models.shared_norms import share_batch_norms
from boxwood.training.examples import Example
from boxwood.training.features import FeatureSource
from boxwood.training.preparation import Pool
from boxwood.training.snapshot import Snapshot

STEPS_BETWEEN_SNAPSHOTS = 10


class Diverged(BoxwoodError):
    """The network has gone back to its last snapshot."""


class Learner:
    """Whatever is random depends on the seed and the step's number alone, so a run can resume at any step."""

    def __init__(self, recipe: Recipe, network: Network, source: FeatureSource, seed: int) -> None:
        self.recipe, self.network, self.source, self.seed = recipe, network, source, seed
        self.optimizer = recipe.optimizer(network)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.dtype = fastest_float(source.device)
        self.scaler = torch.GradScaler(source.device.type, enabled=self.dtype == torch.float16)
        self.losses: list[float] = []  # one a step
        self.last_good = Snapshot(network)
        self._latest: list[Example] = []
        if team.size() > 1:
            share_batch_norms(network.head)

    def learn(
        self,
        pools: Sequence[Pool],
        schedule: Iterator[float],
        report: Callable[[str, float], None],
        since: int | None = None,
    ) -> None:
        """One step for each point of the schedule, which runs from 0 to 1 over the whole run.

        `since` is the step at which these pools were taken up, if that was before a stop.
        """
        self.network.train()
        since = len(self.losses) if since is None else since
        draws = islice(
            _draws(len(pools), [self.seed, since]), (len(self.losses) - since) * self.recipe.batch, None
        )
        for progress in schedule:
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * self.recipe.rate_factor(progress)
            self._step(
                [pools[at].example(self.recipe, turn) for at, turn in islice(draws, self.recipe.batch)]
            )
            report(f"learning, loss {np.mean(self.losses[-20:]):.3f}", max(progress, 1e-9))

    def _step(self, batch: list[Example]) -> None:
        step, self._latest = len(self.losses), batch
        torch.default_generator.manual_seed(int(np.random.default_rng([self.seed, step, 1]).integers(2**32)))
        loss = self.loss(team.own_part(batch))
        if not math.isfinite(value := team.total(loss.item())):
            raise self._diverged()
        if step < STEPS_BETWEEN_SNAPSHOTS or step % STEPS_BETWEEN_SNAPSHOTS == 0:
            self.last_good.take(step)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        if team.size() > 1:
            team.add_gradients(self.network.trainable())
        if self.recipe.gradient_limit:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.network.trainable(), self.recipe.gradient_limit)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.losses.append(value)

    def loss(self, batch: Sequence[Example]) -> Tensor:
        device = self.source.device
        with mixed_precision(device):
            features = self.source.features(batch, self.dtype, shared=True)
            losses = self.network.head.losses(features, [example.target(device) for example in batch])
        return torch.stack([each.float() for each in losses.values()]).sum()

    def check_weights(self) -> None:
        """A step's bad gradients show in no loss until the next, so ask this before saving."""
        if not all(tensor.isfinite().all() for tensor in self.last_good.live):
            raise self._diverged()

    def _diverged(self) -> Diverged:
        self.last_good.restore()
        names = ", ".join(dict.fromkeys(example.picture.sample.path.name for example in self._latest))
        return Diverged(
            f"Training diverged after {len(self.losses):,} steps: numbers ceased to be finite on {names}. "
            f"Check those pictures, or try --set learning_rate={self.recipe.learning_rate / 4:g}."
        )


def _draws(count: int, seed: list[int]) -> Iterator[tuple[int, int]]:
    """Epoch after shuffled epoch: a picture, and its turn, which takes it through its views."""
    random = np.random.default_rng(seed)
    turns = random.integers(2**30, size=count)
    while True:
        order = random.permutation(count)
        yield from zip(order.tolist(), turns[order].tolist(), strict=True)
        turns += 1
