import copy
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.models.pretrained import create_pretrained
from boxwood.models.recipes.auto import Auto
from boxwood.training.assembly import Assembly
from boxwood.training.examples import Example, Picture
from boxwood.training.extractors import ModuleExtractor
from boxwood.training.features import LiveFeatures, feature_source
from boxwood.training.ready_plans import note_plan, ready_plans
from boxwood.views import View

CPU = torch.device("cpu")
RECIPE = Auto(size=128, meaning_size=96, aspect=1.5, detections=10)


@pytest.fixture(scope="module")
def assembly():
    return Assembly(RECIPE, ["cat"], None)


@pytest.fixture
def source(assembly, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "cache"))
    return feature_source(assembly, CPU)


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
    assert len(source.cache.entries("features")) == 1
    Image.fromarray(255 - data.chelsea()).save(cat.path)
    assert not torch.equal(maps_of(source, cat)[0], maps_of(source, renamed)[0])


def test_a_damaged_entry_is_computed_again_and_mended(source, cat):
    before = maps_of(source, cat)
    (entry,) = (source.cache.folder / "features").iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(sound[:5000] + bytes(4096) + sound[9096:])
    torch.testing.assert_close(maps_of(source, cat), before, rtol=0, atol=0)
    assert entry.read_bytes() == sound


def test_the_way_that_gpus_compute_features_agrees_with_the_graph(source, assembly, cat):
    examples = [Picture.of(cat, RECIPE).augmented(RECIPE, view) for view in range(3)]
    by_module = ModuleExtractor(assembly.network.backbone.eval(), CPU)(examples)
    for ours, graphs in zip(by_module, source.extractor(examples), strict=True):
        for level, other in zip(ours, graphs, strict=True):
            assert level.dtype == torch.float16 and level.is_contiguous()
            assert torch.cosine_similarity(level.float(), other.float(), dim=-1).mean() > 0.98


def test_a_plan_is_ready_only_for_pictures_whose_features_it_left(source, cat):
    note_plan(RECIPE, source)
    assert ready_plans(Auto(), [cat], CPU) == []
    source.prepare([Picture.of(cat, RECIPE).augmented(RECIPE, 0)])
    assert ready_plans(Auto(), [cat], CPU) == [RECIPE]
    assert ready_plans(Auto(backbone="resnet18.a1_in1k"), [cat], CPU) == []
    assert ready_plans(Auto(), [cat], torch.device("cuda")) == []


def test_a_crop_keeps_the_objects_whose_centres_it_shows(cat):
    example = Example(Picture.of(cat, RECIPE), View((0, 0, 200, 100), (100, 100), mirrored=True))
    assert example.target(CPU).boxes.tolist() == [[45, 10, 95, 60], [0, 50, 25, 90]]
