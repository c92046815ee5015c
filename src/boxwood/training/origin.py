"""What a run starts from: its recipe, and an earlier model's weights or the recipe's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from boxwood.errors import BoxwoodError
from boxwood.evaluation.threshold import DEFAULT_THRESHOLD
from boxwood.inference.model_file import model_path, read_model
from boxwood.models.inheritance import Inheritance, read_inheritance
from boxwood.models.recipes.catalog import make_recipe
from boxwood.models.recipes.recipe import Recipe
from boxwood.training.request import Request

DEFAULT_RECIPE = "auto"
SCRATCH = "scratch"


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    inheritance: Inheritance | None
    learnt: frozenset[bytes] = frozenset()  # digests of pictures that can no longer validate
    threshold: float = DEFAULT_THRESHOLD  # for when validation cannot choose one


def find_origin(request: Request) -> Origin:
    if request.start_from is None or request.start_from == SCRATCH:
        recipe = _asked_recipe(request.recipe or DEFAULT_RECIPE, request.settings)
        shipped = None if request.start_from else recipe.starting_weights()
        return Origin(recipe, read_inheritance(shipped) if shipped else None)

    path = model_path(Path(request.start_from))
    model = read_model(path)
    name, settings = model.description.recipe, model.description.settings
    earlier = make_recipe(name, settings)
    if request.recipe in (None, name):
        kept = {key: value for key, value in settings.items() if key not in earlier.planned_settings}
        recipe = _asked_recipe(name, kept | dict(request.settings))
        if recipe.downloads() == earlier.downloads():
            return Origin(recipe, read_inheritance(path), model.learnt, model.description.threshold)
    raise BoxwoodError(
        f"{path} is {name} on {earlier.backbone}, and can start only a run of the same. "
        "Leave out --model and --backbone, or leave out --from."
    )


def _asked_recipe(name: str, settings: Mapping[str, object]) -> Recipe:
    if "prefer" in settings and not hasattr(make_recipe(name, {}), "prefer"):
        raise BoxwoodError(
            f"--prefer chooses among {DEFAULT_RECIPE}'s networks, and {name} has only its published one. "
            "Leave it out. A smaller --size or a lighter --backbone makes any recipe faster."
        )
    return make_recipe(name, settings)
