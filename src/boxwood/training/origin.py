"""What a run starts from: its recipe, and an earlier model's weights or the recipe's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import torch

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.evaluation.threshold import DEFAULT_THRESHOLD
from boxwood.inference.model_file import SavedModel, is_onnx, model_path, read_model
from boxwood.models import team
from boxwood.models.inheritance import Inheritance, read_inheritance
from boxwood.models.recipes.catalog import make_recipe
from boxwood.models.recipes.recipe import Recipe
from boxwood.training.request import SCRATCH, Request

DEFAULT_RECIPE = "auto"


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    inheritance: Inheritance | None
    learnt: frozenset[bytes] = frozenset()  # digests of pictures that can no longer validate
    threshold: float = DEFAULT_THRESHOLD  # for when validation cannot choose one

    def as_planned(self, settings: Mapping[str, object], samples: Sequence[Sample]) -> dict[str, Any]:
        """Those settings in the form that a plan would give them, to compare with one."""
        changed = _asked_recipe(self.recipe.name, msgspec.to_builtins(self.recipe) | dict(settings))
        planned = msgspec.to_builtins(changed.planned(samples, None))
        return {key: planned[key] for key in settings}


def find_origin(request: Request) -> Origin:
    if request.start_from is None or request.start_from == SCRATCH:
        recipe = _asked_recipe(request.recipe or DEFAULT_RECIPE, request.settings)
        shipped = None if request.start_from else recipe.starting_weights()
        return Origin(recipe, read_inheritance(shipped) if shipped else None)

    model = _read_for_all(Path(request.start_from))
    description = model.description
    name, settings = description.recipe, description.settings
    earlier = make_recipe(name, settings)
    if request.recipe in (None, name):
        kept = {key: value for key, value in settings.items() if key not in earlier.planned_settings}
        recipe = _asked_recipe(name, kept | dict(request.settings))
        if recipe.downloads() == earlier.downloads():
            weights = {key: torch.from_numpy(weight) for key, weight in model.weights.items()}
            inheritance = Inheritance(weights, list(description.classes))
            return Origin(recipe, inheritance, model.learnt, description.threshold)
    raise BoxwoodError(
        f"{request.start_from} is {name} on {earlier.backbone}, and can start only a run of the same. "
        "Leave out --model and --backbone, or leave out --from."
    )


def _read_for_all(model: Path) -> SavedModel:
    """Only the first process's machine need have the file."""
    if team.rank() > 0:
        with TemporaryDirectory() as folder:
            copy = Path(folder) / "model"
            copy.write_bytes(team.told(None, bytes))
            return read_model(copy)
    path = model_path(model)
    saved = read_model(path)
    if is_onnx(path):
        raise BoxwoodError(f"{path} is an export, which cannot learn. Give --from the run that it came from.")
    if team.size() > 1:
        team.told(path.read_bytes(), bytes)
    return saved


def _asked_recipe(name: str, settings: Mapping[str, object]) -> Recipe:
    if "prefer" in settings and not hasattr(make_recipe(name, {}), "prefer"):
        raise BoxwoodError(
            f"--prefer chooses among {DEFAULT_RECIPE}'s networks, and {name} has only its published one. "
            "Leave it out. A smaller --size or a lighter --backbone makes any recipe faster."
        )
    return make_recipe(name, settings)
