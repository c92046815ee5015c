import copy
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.models.graph import weights_of
from boxwood.models.pretrained import create_pretrained
from boxwood.models.recipes.auto import Auto
from boxwood.training.assembly import Assembly
from boxwood.training.examples import Example, Picture
from boxwood.training.feature_cache import FeatureCache
from boxwood.training.features import CachedFeatures, LiveFeatures
from boxwood.views import View

CPU = torch.device("cpu")
RECIPE = Auto(size=128, meaning_size=96, aspect=1.5, detections=10)


@pytest.fixture(scope="module")
def assembly():
    return Assembly(RECIPE, ["cat"], None)


@pytest.fixture
def source(assembly, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "cache"))
    return CachedFeatures(assembly.graphs.backbone, weights_of(assembly.network), CPU)


@pytest.fixture
def cat(tmp_path):
    Image.fromarray(data.chelsea()).save(tmp_path / "cat.png")
    boxes = np.array([[10.0, 10, 110, 60], [180, 0, 260, 100], [150, 50, 230, 90], [20, 20, 60, 60]])
    crowd = np.array([False, False, False, True])
    return Sample(
        tmp_path / "cat.png", 451, 300, Detections(boxes, np.zeros(4, np.int64), ("cat",), crowd=crowd)
    )


def maps_of(source, sample):
    return source.features(Picture.of(sample, RECIPE).plain(RECIPE), torch.float32).maps


def test_cached_integer_features_are_close_to_the_published_networks(source, assembly, cat):
    backbone, published = copy.deepcopy(assembly.network.backbone), create_pretrained(RECIPE.backbone).eval()
    published.set_input_size(img_size=backbone.meaning.body.patch_embed.img_size)
    backbone.meaning.body = published
    exact = maps_of(LiveFeatures(backbone, CPU), cat)
    for cached, live in zip(maps_of(source, cat), exact, strict=True):
        assert torch.cosine_similarity(cached, live).mean() > 0.98


def test_features_are_found_by_content(source, cat, tmp_path):
    maps_of(source, cat)
    renamed = replace(cat, path=shutil.copy(cat.path, tmp_path / "other.png"), truth=cat.truth[:1])
    maps_of(source, renamed)
    assert len(list(source.cache.folder.iterdir())) == 1
    Image.fromarray(255 - data.chelsea()).save(cat.path)
    assert not torch.equal(maps_of(source, cat)[0], maps_of(source, renamed)[0])


def test_an_entry_that_is_cut_short_is_computed_again(source, cat):
    before = maps_of(source, cat)
    (entry,) = source.cache.folder.iterdir()
    os.truncate(entry, 5000)
    torch.testing.assert_close(maps_of(source, cat), before, rtol=0, atol=0)


def test_eviction_spares_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path))
    cache = FeatureCache()
    for age, key in enumerate("abcd"):
        cache.put(key, [torch.zeros(250)])
        os.utime(cache.folder / f"{key}.safetensors", (100 - age, 100 - age))
    assert cache.claim("d")
    cache.cap = 1500
    cache.evict()
    assert [key for key in "abcd" if cache.get(key)] == ["a", "d"]


def test_a_crop_keeps_the_objects_whose_centres_it_shows(cat):
    example = Example(Picture.of(cat, RECIPE), View((0, 0, 200, 100), (100, 100), mirrored=True))
    assert example.target(CPU).boxes.tolist() == [[45, 10, 95, 60], [0, 50, 25, 90]]
