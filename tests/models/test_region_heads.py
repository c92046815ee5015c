"""The region heads on made-up feature maps, against the papers and torchvision."""

from collections import OrderedDict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import box_iou, roi_pool

from boxwood.models.backbones import Backbone
from boxwood.models.heads.head import Features, Target
from boxwood.models.heads.regions import OffsetScale
from boxwood.models.matching import BACKGROUND, IGNORED
from boxwood.models.recipes.fast_rcnn import FastRcnn
from boxwood.models.recipes.faster_rcnn import FasterRcnn
from boxwood.models.sampling import Sampler
from boxwood.models.trunks import FinestMap, Trunk

CLASSES, CHANNELS, WIDTH = 3, 4, 16
SIZE = (160, 240)
NOTHING = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64))
TARGETS = [
    Target(torch.tensor([[20.0, 30, 90, 100], [100, 10, 230, 150]]), torch.tensor([2, 0])),
    Target(torch.tensor([[60.0, 50, 110, 140]]), torch.tensor([1])),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def make_head(recipe):
    backbone = Backbone()
    backbone.strides = [16]
    layers = nn.Sequential(nn.Flatten(), nn.Linear(CHANNELS * 49, WIDTH), nn.ReLU())
    return recipe.head(Trunk(backbone, FinestMap(), CHANNELS, layers, WIDTH), CLASSES)


def random_boxes(count):
    return (torch.rand(count, 2, 2).sort(dim=1).values * torch.tensor(SIZE[::-1])).flatten(1)


def make_features(batch, proposals=2000):
    feature_map = torch.randn(batch, CHANNELS, SIZE[0] // 16, SIZE[1] // 16, requires_grad=True)
    return Features([feature_map], SIZE, [random_boxes(proposals) for _ in range(batch)])


@given(st.lists(st.sampled_from([0, 1, BACKGROUND, IGNORED]), max_size=40))
def test_the_sampler_fills_up_with_background(values):
    matches = torch.tensor(values, dtype=torch.int64)
    drawn = Sampler(8, 0.25)(matches)
    positives = min(2, sum(value >= 0 for value in values))
    assert (matches[drawn[:positives]] >= 0).all()
    assert matches[drawn[positives:]].tolist() == [BACKGROUND] * min(8 - positives, values.count(BACKGROUND))
    assert len(drawn.unique()) == len(drawn)


def test_a_step_of_fast_rcnn_pools_2_times_64_regions_a_quarter_of_them_objects():
    recipe = FastRcnn()
    head, pooled = make_head(recipe), []
    pooling = head.pooling
    head.pooling = lambda shared, regions: pooled.extend(regions) or pooling(shared, regions)
    head.losses(make_features(recipe.batch, proposals=5000), TARGETS)
    assert [len(regions) for regions in pooled] == [64, 64]
    for regions, target in zip(pooled, TARGETS, strict=True):
        overlap = box_iou(target.boxes, regions).amax(dim=0)
        assert (overlap >= 0.5).sum() == 16
        assert overlap.min() >= 0.1


def test_true_boxes_join_the_proposals_in_training_and_never_in_testing():
    head = make_head(FastRcnn(refine=False))
    features = make_features(1)._replace(proposals=[torch.tensor([[0.0, 0, 9, 9]])])
    assert torch.equal(head.explain(features, TARGETS[1]).sampled, TARGETS[1].boxes)
    assert head.detect(features).boxes.tolist() == [[0, 0, 9, 9]] * CLASSES


def test_the_multi_task_loss_by_hand():
    head = make_head(FastRcnn(measure_offsets=False, box_weight=2))
    for layer in head.class_layer, head.box_layer:
        nn.init.zeros_(layer.weight)
    head.class_layer.bias.data = torch.tensor([4.0, 1, 2, 1]).log()
    head.box_layer.bias.data = torch.tensor([9.0] * 4 + [0.5, 0, 0, 0] + [9] * 4)
    target = Target(torch.tensor([[20.0, 0, 120, 100]]), torch.tensor([1]))
    # IoU 0.67, a positive; 0.25, background; 0.05, left out. The true box is the third RoI.
    proposals = torch.tensor([[0.0, 0, 100, 100], [20, 0, 70, 50], [20, 0, 25, 100]])
    losses = head.losses(make_features(1)._replace(proposals=[proposals]), [target])
    assert losses["class"].item() == pytest.approx(-torch.tensor([2 / 8, 2 / 8, 4 / 8]).log().mean().item())
    # A shift of 0.2 widths is 2 spreads: errors of 1.5, past smooth L1's knee, and 0.5, before it.
    assert losses["box"].item() == pytest.approx(2 * (1.0 + 0.125) / 3)


def test_offsets_come_to_zero_mean_and_unit_variance():
    scale = OffsetScale()
    offsets = torch.randn(16_000, 4) * torch.tensor([0.05, 0.3, 0.1, 0.4]) + torch.tensor([0, 0.1, -0.2, 0.3])
    for step in (*offsets.split(32), offsets[:0]):
        scale.measure(step)
    normalised = scale.normalise(offsets)
    torch.testing.assert_close(normalised.mean(dim=0), torch.zeros(4), atol=0.01, rtol=0)
    torch.testing.assert_close(normalised.std(dim=0), torch.ones(4), atol=0.01, rtol=0)
    torch.testing.assert_close(scale.restore(normalised), offsets)


@pytest.mark.parametrize("recipe", [FastRcnn(), FasterRcnn(size=160), FasterRcnn()])
@pytest.mark.parametrize("proposals", [0, 100])
@pytest.mark.parametrize("targets", [[NOTHING, NOTHING], [NOTHING, TARGETS[0]]])
def test_batches_without_objects_or_proposals_train(recipe, proposals, targets):
    head, features = make_head(recipe), make_features(2, proposals)
    with torch.autocast("cpu", torch.bfloat16):
        losses = head.losses(features, targets)
    sum(losses.values()).backward()
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert all(weight.grad.isfinite().all() for weight in head.parameters())
    if not len(targets[1].boxes):
        assert losses["box"] == 0
    if proposals:
        assert losses["class"] > 0


def test_anchors_across_the_edge_are_left_out_of_the_loss():
    head = make_head(FasterRcnn(size=160))
    told = head.explain(make_features(1), TARGETS[0])
    outside = (told.candidates[:, :2] < 0).any(dim=1) | (
        told.candidates[:, 2:] > torch.tensor([240, 160])
    ).any(dim=1)
    assert (told.matches[outside] == IGNORED).all()
    assert (told.candidates_per_object(2) > 0).all()
    assert told.bins.shape == (49, 4)


class TorchvisionPooling(nn.Module):
    def forward(self, maps, boxes, sizes):
        return roi_pool(maps["map"], boxes, 7, 1 / 16)


@pytest.fixture
def twins():
    """Our head and torchvision's, with the same weights. Both draw every candidate, so chance has no part."""
    everything = 10_000
    # torchvision departs from the paper in these two.
    recipe = FasterRcnn(size=150, inside_only=False, box_beta=1 / 9, anchors=everything, regions=everything)
    ours = make_head(recipe)
    for weight in ours.parameters():
        nn.init.normal_(weight, std=0.1)

    rpn_head = RPNHead(CHANNELS, 9)
    rpn_head.conv = nn.Sequential(ours.proposal_network.window, nn.ReLU())
    rpn_head.cls_logits, rpn_head.bbox_pred = (
        ours.proposal_network.object_layer,
        ours.proposal_network.box_layer,
    )
    anchors = AnchorGenerator(((32, 64, 128),), ((0.5, 1, 2),))
    before, after = {"training": 6000, "testing": 6000}, {"training": 2000, "testing": 300}
    rpn = RegionProposalNetwork(anchors, rpn_head, 0.7, 0.3, everything, 0.5, before, after, 0.7)

    siblings = FastRCNNPredictor(WIDTH, CLASSES + 1)
    siblings.cls_score = ours.class_layer
    # torchvision also keeps a box for the background, which nothing reads.
    siblings.bbox_pred.weight.data[4:] = ours.box_layer.weight
    siblings.bbox_pred.bias.data[4:] = ours.box_layer.bias
    rois = RoIHeads(
        TorchvisionPooling(), ours.region_layers, siblings, 0.5, 0.5, everything, 0.25, None, 0, 0.3, 100
    )
    return ours, rpn, rois


def for_torchvision(features):
    batch = len(features.maps[0])
    images = ImageList(torch.zeros(batch, 3, *SIZE), [SIZE] * batch)
    targets = [{"boxes": target.boxes, "labels": target.labels + 1} for target in TARGETS]
    return images, OrderedDict(map=features.maps[0]), targets


def test_anchors_and_matches_equal_torchvisions(twins):
    ours, rpn, _ = twins
    features = make_features(1)
    images, maps, _ = for_torchvision(features)
    [anchors] = rpn.anchor_generator(images, list(maps.values()))
    told = ours.explain(features, TARGETS[0])
    assert torch.equal(told.candidates, anchors)
    assert torch.equal(told.matches, rpn.proposal_matcher(box_iou(TARGETS[0].boxes, anchors)))

    # The trap: for an object that overlaps no anchor, torchvision makes every anchor positive.
    astray = Target(torch.tensor([[900.0, 900, 910, 910]]), torch.tensor([0]))
    assert (rpn.proposal_matcher(box_iou(astray.boxes, anchors)) == 0).all()
    assert (ours.explain(features, astray).matches == BACKGROUND).all()


def test_losses_equal_torchvisions(twins):
    ours, rpn, rois = twins
    features = make_features(2)
    images, maps, targets = for_torchvision(features)
    proposals, first = rpn(images, maps, targets)
    _, second = rois(maps, proposals, images.image_sizes, targets)
    expected = {
        "objectness": first["loss_objectness"],
        "proposal box": first["loss_rpn_box_reg"],
        "class": second["loss_classifier"],
        "box": second["loss_box_reg"],
    }
    torch.testing.assert_close(ours.losses(features, TARGETS), expected)


def test_detections_equal_torchvisions(twins):
    ours, rpn, rois = (each.eval() for each in twins)
    features = make_features(1)
    images, maps, _ = for_torchvision(features)
    [expected], _ = rois(maps, rpn(images, maps)[0], images.image_sizes)
    found = ours.detect(features)
    assert len(found.boxes) > 50
    torch.testing.assert_close(found.boxes, expected["boxes"], atol=1e-3, rtol=0)
    torch.testing.assert_close(found.scores, expected["scores"])
    assert torch.equal(found.labels + 1, expected["labels"])
