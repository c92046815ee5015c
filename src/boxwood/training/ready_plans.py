"""Earlier runs' plans, noted in the cache, so that a run can choose sizes whose features it already has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from boxwood.cache import open_cache
from boxwood.data.dataset import Sample
from boxwood.models.recipes.recipe import Recipe
from boxwood.training.examples import Picture
from boxwood.training.features import CachedFeatures, place_of

PLANS_TRIED = 16  # the latest
PICTURES_TRIED = 20
MOST = 0.7


class Note(msgspec.Struct):
    recipe: str
    settings: dict[str, Any]
    device: str
    identity: bytes


def note_plan(recipe: Recipe, source: CachedFeatures) -> None:
    if recipe.planned_settings:
        note = Note(recipe.name, msgspec.to_builtins(recipe), source.device.type, source.identity)
        content = msgspec.json.encode(note)
        source.cache.put(source.cache.place("plans", content), content)


def ready_plans(recipe: Recipe, samples: Sequence[Sample], device: torch.device) -> list[Recipe]:
    """This recipe's plans under which most of the samples' first views are cached, latest first."""
    cache, ready = open_cache(), []
    tried = [samples[index * len(samples) // PICTURES_TRIED] for index in range(PICTURES_TRIED)]
    pictures: list[Picture] = []
    for entry in sorted(cache.entries("plans"), reverse=True)[:PLANS_TRIED]:
        try:
            note = msgspec.json.decode(cache.get(Path(entry.path)) or b"", type=Note)
            earlier = msgspec.convert(note.settings, type(recipe))
        except msgspec.DecodeError:  # another recipe's, or another release's
            continue
        if (note.recipe, note.device, earlier.downloads()) == (recipe.name, device.type, recipe.downloads()):
            pictures = pictures or [Picture.of(sample, earlier) for sample in tried]
            places = [place_of(picture.augmented(earlier, 0), note.identity, cache) for picture in pictures]
            if sum(place.exists() for place in places) >= MOST * len(places):
                ready.append(earlier)
    return ready
