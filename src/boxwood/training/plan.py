"""Settling a run's settings and length from what the user gave and left open."""

import math
from dataclasses import dataclass

import msgspec
import torch

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.models.arithmetic import measure_flops_per_second
from boxwood.models.pretrained import fetch_weights
from boxwood.models.recipes.recipe import Recipe
from boxwood.progress import duration, say
from boxwood.training.clock import Clock
from boxwood.training.request import Request

EPOCHS_PER_VIEW = 4  # under --epochs; about where --time balances the backbone's work against the head's
SETUP_SECONDS = 3  # to build and trace a network, and to save it


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    device: torch.device
    steps: int | None  # None where the clock decides
    most_views: int


def make_plan(request: Request, recipe: Recipe, samples: tuple[Sample, ...], clock: Clock) -> Plan:
    """Also downloads the backbone, off the clock, and gives the clock a budget if the run needs one."""
    device = _device(request.device)
    with clock.paused():
        for name in recipe.downloads():
            fetch_weights(name)

    if request.epochs:
        steps: int | None = math.ceil(request.epochs * len(samples) / recipe.batch)
    else:
        steps = None if clock.timed else recipe.default_steps(len(samples))
    if steps is None and not clock.timed:
        clock.budget = 30 * math.ceil((clock.spent() + min(30 + 0.15 * len(samples), 870)) / 30)
        say(f"No --time given: taking {duration(clock.budget)}. More time gives a better model.")
    if clock.left() < SETUP_SECONDS:
        raise clock.too_short(2 * (clock.spent() + SETUP_SECONDS))

    flops = measure_flops_per_second() * (clock.left() - SETUP_SECONDS) if clock.timed else None
    asked, recipe = recipe, recipe.planned(samples, flops)
    _announce(asked, recipe, duration(clock.budget) if steps is None else f"{steps:,} steps")
    most_views = recipe.views or 2**30
    if steps is not None:
        epochs = max(1, steps * recipe.batch // len(samples))
        most_views = min(most_views, epochs, max(2, epochs // EPOCHS_PER_VIEW))
    return Plan(recipe, device, steps, most_views)


def _announce(asked: Recipe, planned: Recipe, length: str) -> None:
    settings = msgspec.structs.asdict(planned)
    chosen = " ".join(f"{key}={value}" for key, value in settings.items() if value != getattr(asked, key))
    say(f"Plan: {planned.name} on {' and '.join(planned.downloads())}, for {length}.")
    if chosen:
        say(f"Chosen for this data (--set changes any): {chosen}")


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (
        RuntimeError,
        AssertionError,
        ImportError,
    ) as error:  # torch asserts where it was built without one
        cause = str(error).splitlines()[0][:120]
        raise BoxwoodError(f"The device {name!r} cannot be used ({cause}). Try --device cpu.") from error
