import pytest
import torch

from boxwood import BoxwoodError
from boxwood.models.backbones import TimmBackbone

PIXELS = torch.randint(256, (2, 96, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "mobilenetv3_large_100.ra_in1k"])
def test_maps_have_the_strides_asked_for_and_every_trained_weight_learns(name):
    backbone = TimmBackbone(name, [8, 16], trained_from=8).train()
    statistics = [each.clone() for each in backbone.buffers()]
    maps = backbone(PIXELS)
    assert [each.shape[1:] for each in maps] == [(backbone.channels[0], 12, 8), (backbone.channels[1], 6, 4)]
    maps[-1].sum().backward()
    assert {weight.grad is not None for weight in backbone.parameters() if weight.requires_grad} == {True}
    assert all(map(torch.equal, statistics, backbone.buffers()))


def test_early_stages_and_batch_norms_stay_fixed_and_late_ones_are_dropped():
    weights = dict(TimmBackbone("resnet18.a1_in1k", [16], trained_from=8).body.named_parameters())
    learning = [name for name, weight in weights.items() if weight.requires_grad]
    assert {name.split(".")[0] for name in learning} == {"layer2", "layer3"}
    assert all(weights[name].dim() == 4 for name in learning)
    assert not any(name.startswith(("layer4", "fc")) for name in weights)


def test_a_transformer_is_refused_with_names_to_try():
    with pytest.raises(BoxwoodError, match=r"stride 8, 16.*resnet18"):
        TimmBackbone("vit_small_patch14_dinov2.lvd142m", [8, 16])
