"""The way most papers train: at a steady rate that drops tenfold at set points."""

from typing import Annotated, Literal

from msgspec import Meta
from torch.optim import SGD, AdamW, Optimizer

from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Count, Fraction, Positive, Recipe


class SteppedRecipe(Recipe, frozen=True, kw_only=True):
    # Adam gets much further in a short run. It wants a rate of its own, from 0.0001 to 0.001.
    solver: Literal["sgd", "adam"] = "sgd"
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Fraction = 0.0005
    steps: Count | None
    # Shares of the run, so that a shorter one keeps the schedule's shape.
    drops: tuple[Fraction, ...]
    warm_up: Fraction = 0
    # In no paper. Backbones differ in the scale of their features, and on some the first steps diverge.
    gradient_limit: Positive | None = 10

    def optimizer(self, network: Network) -> Optimizer:
        weights = network.trainable()
        if self.solver == "adam":
            betas = (self.momentum, 0.999)
            return AdamW(weights, self.learning_rate, betas, weight_decay=self.weight_decay, fused=True)
        return SGD(weights, self.learning_rate, self.momentum, weight_decay=self.weight_decay)

    def rate_factor(self, progress: float) -> float:
        rising = 0.1 + 0.9 * progress / self.warm_up if progress < self.warm_up else 1
        return rising * 0.1 ** sum(progress >= drop for drop in self.drops)

    def default_steps(self, picture_count: int) -> int | None:
        return self.steps
