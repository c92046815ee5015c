import onnx
import pytest
import torch

import boxwood
from boxwood.models.recipes.catalog import RECIPES, make_recipe
from boxwood.training.assembly import Assembly

SMALL = {"backbone": "resnet18.a1_in1k", "size": 96}
SETTINGS = {
    "auto": {"backbone": "mobilenetv3_large_100.ra_in1k", "meaning_size": 64, "detections": 20},
}


@pytest.mark.parametrize("name", [recipe.name for recipe in RECIPES])
def test_it_exports_as_standard_onnx(name, tmp_path):
    torch.manual_seed(0)
    assembly = Assembly(make_recipe(name, SMALL | SETTINGS.get(name, {})), ("a", "b"), None)
    for weight in assembly.network.head.parameters():  # an untrained head may find nothing to compare
        weight.data += 0.03 * torch.randn_like(weight)
    assembly.save(tmp_path / "model.safetensors", 0.5)

    outcome = boxwood.export(tmp_path, tmp_path / "model.onnx")
    assert outcome.checked_boxes > 0
    model = onnx.load(outcome.path)
    onnx.checker.check_model(model)
    assert [each.domain for each in model.opset_import] == [""]
    assert [each.name for each in model.graph.input] == ["pixels", "proposals"][: 1 + (name == "fast-rcnn")]
    assert [each.name for each in model.graph.output] == ["boxes", "scores", "labels"]
