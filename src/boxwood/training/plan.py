"""Settling a run's recipe, starting weights and length from what the user gave and left open."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.inference.model_file import model_path, read_model
from boxwood.models.arithmetic import measure_flops_per_second
from boxwood.models.inheritance import Inheritance, read_inheritance
from boxwood.models.pretrained import fetch_weights
from boxwood.models.recipes.catalog import make_recipe
from boxwood.models.recipes.recipe import Recipe
from boxwood.progress import duration, say
from boxwood.training.clock import Clock
from boxwood.training.request import Request
from boxwood.views import FixedCanvas

DEFAULT_RECIPE = "auto"
SCRATCH = "scratch"
EPOCHS_PER_VIEW = 4  # under --epochs; about where --time balances the backbone's work against the head's
SETUP_SECONDS = 3  # to build and trace a network, and to save it


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    inheritance: Inheritance | None
    device: torch.device
    steps: int | None  # None where the clock decides
    most_views: int

    def describe(self, clock: Clock) -> str:
        recipe, resizing = self.recipe, self.recipe.resizing()
        canvas = f"{resizing.width} x {resizing.height}" if isinstance(resizing, FixedCanvas) else "own shape"
        length = duration(clock.budget) if self.steps is None else f"{self.steps:,} steps"
        return f"Plan: {recipe.name} on {' and '.join(recipe.downloads())}, canvas {canvas}, {length}."


def make_plan(request: Request, samples: tuple[Sample, ...], clock: Clock) -> Plan:
    """Also downloads the backbone, off the clock, and gives the clock a budget if the run needs one."""
    device = _device(request.device)
    recipe, inheritance = _recipe_and_start(request)
    with clock.paused():
        for name in recipe.downloads():
            fetch_weights(name)

    if request.epochs:
        steps: int | None = math.ceil(request.epochs * len(samples) / recipe.batch)
    else:
        steps = None if clock.timed else recipe.default_steps(len(samples))
    if steps is None and not clock.timed:
        clock.budget = clock.spent() // 30 * 30 + min(900, 30 * math.ceil((45 + 0.15 * len(samples)) / 30))
        say(f"No --time given: taking {duration(clock.budget)}. More time gives a better model.")
    if clock.left() < SETUP_SECONDS:
        raise clock.too_short(2 * (clock.spent() + SETUP_SECONDS))

    flops = measure_flops_per_second() * (clock.left() - SETUP_SECONDS) if clock.timed else None
    recipe = recipe.planned(samples, flops)
    most_views = recipe.views or 2**30
    if steps is not None:
        most_views = min(most_views, max(2, steps * recipe.batch // len(samples) // EPOCHS_PER_VIEW))
    return Plan(recipe, inheritance, device, steps, most_views)


def _recipe_and_start(request: Request) -> tuple[Recipe, Inheritance | None]:
    if request.start_from in (None, SCRATCH):
        recipe = make_recipe(request.recipe or DEFAULT_RECIPE, request.settings)
        shipped = None if request.start_from else recipe.starting_weights()
        return recipe, read_inheritance(shipped) if shipped else None

    path = model_path(Path(str(request.start_from)))
    earlier = read_model(path).description
    recipe = make_recipe(
        request.recipe or earlier.recipe, {"backbone": earlier.settings["backbone"], **request.settings}
    )
    if (recipe.name, recipe.backbone) != (earlier.recipe, earlier.settings["backbone"]):
        raise BoxwoodError(
            f"{path} is {earlier.recipe} on {earlier.settings['backbone']}, so it cannot start {recipe.name} "
            f"on {recipe.backbone}. Leave out --model and --backbone, or --from."
        )
    return recipe, read_inheritance(path)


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
