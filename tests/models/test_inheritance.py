import pytest
import torch

from boxwood.models.heads.head import Features
from boxwood.models.inheritance import ClassRows, Inheritance
from boxwood.models.recipes.catalog import RECIPES

PLANNED = {"meaning_size": 64, "detections": 100}


def test_rows_follow_their_classes_for_every_anchor_and_new_classes_start_afresh():
    network = torch.nn.ModuleDict({"scores": torch.nn.Linear(1, 8)})  # two anchors: background, three classes
    torch.nn.init.zeros_(network["scores"].bias)
    ClassRows(before=1).mark(network["scores"])
    earlier = Inheritance({"scores.bias": torch.tensor([1.0, 2, 3, 4, 5, 6])}, ["cat", "dog"])
    earlier.pass_to(network, ["Dog", "fish", "cat"])
    assert network["scores"].bias.tolist() == [1, 3, 0, 2, 4, 6, 0, 5]


@pytest.mark.parametrize("kind", RECIPES, ids=lambda kind: kind.name)
@torch.no_grad()
def test_reordering_the_classes_changes_no_detection(kind):
    torch.manual_seed(0)
    planned = {key: value for key, value in PLANNED.items() if key in kind.planned_settings}
    recipe = kind(backbone="resnet18.a1_in1k", size=64, **planned)
    first, second = recipe.network("abc").eval(), recipe.network("cab").eval()
    for weight in first.head.parameters():
        weight += 0.02 * torch.randn_like(weight)
    Inheritance(first.state_dict(), list("abc")).pass_to(second, "cab")

    maps = first.backbone(torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8))
    features = Features(maps, (64, 64), [torch.tensor([[0.0, 0, 40, 40], [20, 10, 60, 64]])])
    before, after = first.head.detect(features), second.head.detect(features)
    assert ["abc"[label] for label in before.labels[:3]] == ["cab"[label] for label in after.labels[:3]] != []
    torch.testing.assert_close(after.boxes[:3], before.boxes[:3], atol=0.01, rtol=0)
