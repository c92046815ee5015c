"""Settling a run's settings and length from what the user gave and left open."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import torch

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.models import team
from boxwood.models.arithmetic import measure_flops_per_second
from boxwood.models.pretrained import fetch_weights
from boxwood.models.recipes.recipe import Recipe
from boxwood.progress import duration, say
from boxwood.training.clock import Clock
from boxwood.training.devices import find_device
from boxwood.training.ready_plans import ready_plans
from boxwood.training.request import Request

SETUP_SECONDS = 3  # to build and trace a network, and to save it


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    device: torch.device
    steps: int | None  # None where the clock decides
    seed: int


def make_plan(
    request: Request, recipe: Recipe, samples: tuple[Sample, ...], clock: Clock, *, settled: bool = False
) -> Plan:
    """Also downloads the backbone, off the clock, and gives the clock a budget if the run needs one.

    `settled` says that the recipe is an earlier start's plan, and stays as it is.
    """
    device = find_device(request.device)
    with clock.paused():
        for name in recipe.downloads():
            fetch_weights(name)

    if not (request.epochs or clock.timed or recipe.default_steps(len(samples))):
        seconds = clock.spent() + min(30 + 0.15 * len(samples), 870)
        clock.budget = team.least(30 * math.ceil(seconds / 30))
        say(f"No --time given: taking {duration(clock.budget)}. More time gives a better model.")
    if clock.left() < SETUP_SECONDS:
        raise clock.too_short(2 * (clock.spent() + SETUP_SECONDS))

    planned = recipe if settled else _planned(recipe, samples, device, clock)
    if planned.batch < team.size():
        raise BoxwoodError(
            f"A batch of {planned.batch} cannot be shared among {team.size()} processes. "
            f"Give --set batch={team.size()} or more."
        )
    if request.epochs:
        steps: int | None = math.ceil(request.epochs * len(samples) / planned.batch)
    else:
        steps = None if clock.timed else planned.default_steps(len(samples))
    _announce(recipe, planned, device, duration(clock.budget) if steps is None else f"{steps:,} steps")
    return Plan(planned, device, steps, request.seed or 0)


def _planned(recipe: Recipe, samples: tuple[Sample, ...], device: torch.device, clock: Clock) -> Recipe:
    if not clock.timed:
        return recipe.planned(samples, None)
    flops = team.total(measure_flops_per_second(device) * (clock.left() - SETUP_SECONDS))
    own = recipe.planned(samples, flops, ready_plans(recipe, samples, device))
    return msgspec.convert(team.told(msgspec.to_builtins(own), dict[str, Any]), type(recipe))


def _announce(asked: Recipe, planned: Recipe, device: torch.device, length: str) -> None:
    settings = msgspec.structs.asdict(planned)
    chosen = " ".join(
        f"{key}={value}" for key, value in settings.items() if value and value != getattr(asked, key)
    )
    where = "" if device.type == "cpu" else f", on {device.type}"
    where += "" if team.size() == 1 else f", in {team.size()} processes"
    say(f"Plan: {planned.name} on {' and '.join(planned.downloads())}, for {length}{where}.")
    if chosen:
        say(f"Chosen for this data (--set changes any): {chosen}")
