"""Settling a run's recipe, starting weights and length from what the user gave and left open."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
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
        clock.budget = 30 * math.ceil((clock.spent() + min(30 + 0.15 * len(samples), 870)) / 30)
        say(f"No --time given: taking {duration(clock.budget)}. More time gives a better model.")
    if clock.left() < SETUP_SECONDS:
        raise clock.too_short(2 * (clock.spent() + SETUP_SECONDS))

    flops = measure_flops_per_second() * (clock.left() - SETUP_SECONDS) if clock.timed else None
    asked, recipe = recipe, recipe.planned(samples, flops)
    _announce(asked, recipe, duration(clock.budget) if steps is None else f"{steps:,} steps")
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
    defaults = make_recipe(earlier.recipe, {})
    # A setting without a default is planned, and is planned again for the new data and time.
    kept = {key: value for key, value in earlier.settings.items() if getattr(defaults, key, None) is not None}
    if request.recipe in (None, earlier.recipe):
        recipe = make_recipe(earlier.recipe, kept | dict(request.settings))
        if recipe.downloads() == make_recipe(earlier.recipe, kept).downloads():
            return recipe, read_inheritance(path)
    raise BoxwoodError(
        f"{path} is {earlier.recipe} on {kept['backbone']}, and can start only a run of the same. "
        "Leave out --model and --backbone, or leave out --from."
    )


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
