"""Every recipe, by the name that `--model` takes."""

import re
from collections.abc import Mapping

import msgspec

from boxwood.errors import BoxwoodError
from boxwood.models.recipes.auto import Auto
from boxwood.models.recipes.fast_rcnn import FastRcnn
from boxwood.models.recipes.faster_rcnn import FasterRcnn
from boxwood.models.recipes.recipe import Recipe
from boxwood.models.recipes.retinanet import RetinaNet
from boxwood.models.recipes.ssd300 import Ssd300
from boxwood.models.recipes.ssd_grid import SsdGrid
from boxwood.models.recipes.ssd_multi import SsdMulti

RECIPES: tuple[type[Recipe], ...] = (
    Auto,
    FastRcnn,
    FasterRcnn,
    SsdGrid,
    SsdMulti,
    Ssd300,
    RetinaNet,
)


def make_recipe(name: str, settings: Mapping[str, object]) -> Recipe:
    """A recipe with some settings changed."""
    by_name = {recipe.name: recipe for recipe in RECIPES}
    if name not in by_name:
        raise BoxwoodError(f"There is no recipe {name!r}. Choose from: {', '.join(by_name)}.")
    known = by_name[name].__struct_fields__
    if unknown := [key for key in settings if key not in known]:
        raise BoxwoodError(f"{name} has no setting {unknown[0]!r}. Its settings are: {', '.join(known)}.")
    try:
        return msgspec.convert(settings, by_name[name], strict=False)
    except msgspec.ValidationError as error:
        key = next(iter(re.findall(r"\$\.(\w+)", str(error))), "")
        cause = str(error).partition(" - at ")[0]
        raise BoxwoodError(f"{name} cannot take {key}={settings.get(key)}. {cause}.") from error
