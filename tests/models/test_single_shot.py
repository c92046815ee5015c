"""The single-shot recipes against their published definitions, and against torchvision."""

import io
import math

import numpy as np
import onnxruntime
import pytest
import torch
from msgspec import structs
from torch import nn
from torch.testing import assert_close
from torchvision.models import detection as peer
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_iou

from boxwood.models.anchors import cell_centres
from boxwood.models.heads.head import Features, Target
from boxwood.models.heads.single_shot import Halving, OutputConvs, joined
from boxwood.models.losses import hardest_negatives
from boxwood.models.recipes.retinanet import RetinaNet
from boxwood.models.recipes.ssd300 import Ssd300
from boxwood.models.recipes.ssd_grid import SsdGrid
from boxwood.models.recipes.ssd_multi import SsdMulti

SMALL = "resnet18.a1_in1k"
CLASSES = ["aeroplane", "person", "cat"]
RECIPES = [
    SsdGrid(backbone=SMALL, size=100, width=16),
    SsdMulti(backbone=SMALL, size=100, width=16),
    Ssd300(backbone=SMALL, size=100),
    RetinaNet(backbone=SMALL, size=100, width=16),
]
# VOC2007's picture 000032 at 224 × 224.
EXAMPLE = Target(
    torch.tensor([[46.0, 61, 168, 145], [59, 69, 88, 97], [87, 143, 95, 182], [11, 150, 19, 189]]),
    torch.tensor([0, 0, 1, 1]),
)
NOTHING = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module", params=RECIPES, ids=lambda recipe: recipe.name)
def network(request):
    torch.manual_seed(0)
    return request.param.network(CLASSES)


def noise(count, height, width):
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8)


def seen(network, pixels):
    return Features(network.backbone(pixels), pixels.shape[1:3])


def test_the_worked_example():
    network = SsdGrid(backbone=SMALL).network(CLASSES)
    explanation = network.head.explain(seen(network, noise(1, 224, 224)), EXAMPLE)
    overlaps = box_iou(EXAMPLE.boxes, explanation.candidates).amax(dim=0).where(explanation.matches < 0, 1.99)
    table = [
        [0, 0, 0, 0],
        [0.039615, 1.99, 0.271277, 0],
        [0.043584, 1.99, 0.160194, 0],
        [1.99, 0.033573, 0, 0],
    ]
    assert overlaps.double().view(4, 4).round(decimals=6).tolist() == table
    matched = {
        divmod(cell, 4): index for cell, index in enumerate(explanation.matches.tolist()) if index >= 0
    }
    assert matched == {(1, 1): 1, (2, 1): 2, (3, 0): 3}
    assert explanation.candidates_per_object(4).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("recipe", [SsdGrid(), SsdGrid(loss="focal"), SsdMulti()], ids=repr)
def test_grid_losses_equal_their_definition_written_out(recipe):
    head = structs.replace(recipe, backbone=SMALL, width=16).network(CLASSES).head
    features = Features([torch.randn(2, 512, 7, 7)], (224, 224))
    targets = [EXAMPLE, NOTHING]
    anchors, logits, outputs = (each.tolist() for each in joined(head.outputs(features)))
    cells = [0.25] * 16 if recipe.grids == 1 else [0.25] * 144 + [0.5] * 36 + [1] * 9
    class_loss = box_loss = 0
    for picture, target in enumerate(targets):
        matches = head.explain(features, target).matches.tolist()
        for anchor, (match, cell) in enumerate(zip(matches, cells, strict=True)):
            for label, logit in enumerate(logits[picture][anchor]):
                on = label == (target.labels[match] if match >= 0 else 3)
                right = 1 / (1 + math.exp(-logit if on else logit))
                weight = (0.25 if on else 0.75) * (1 - right) if recipe.loss == "focal" else 1
                class_loss -= weight * math.log(right) / 4
            if match >= 0:
                start, end = np.reshape(anchors[anchor], (2, 2)) / 224
                shift, growth = np.tanh(outputs[picture][anchor]).reshape(2, 2) / 2
                centre, sides = (start + end) / 2 + shift * cell, (end - start) * (1 + growth)
                box = np.concatenate([centre - sides / 2, centre + sides / 2])
                box_loss += 100 * abs(box - target.boxes[match].numpy() / 224).sum() / (2 * len(cells) * 4)
    losses = {name: loss.item() for name, loss in head.losses(features, targets).items()}
    assert losses == pytest.approx({"class": class_loss, "box": box_loss}, rel=1e-5)


def test_output_i_sits_over_anchor_i(network):
    """Each cell is made to answer with its own place, and each of its anchors with its own number."""

    def place(convolution, inputs, output):
        _, channels, rows, columns = output.shape
        cells = cell_centres(output).t().view(1, 2, rows, columns).expand(channels // 4, -1, -1, -1)
        numbers = torch.arange(channels // 4).view(-1, 1, 1, 1).expand_as(cells)
        assert cells[0, :, -1, 0].tolist() == [0.5, rows - 0.5]
        return torch.cat([cells, numbers], dim=1).reshape(output.shape)

    readers = [layer for layer in network.head.modules() if isinstance(layer, OutputConvs)]
    hooks = [reader.boxes.register_forward_hook(place) for reader in readers]
    anchors, _, answers = network.head.outputs(seen(network, noise(1, 128, 320)))[0]
    for hook in hooks:
        hook.remove()
    cells, numbers = answers[0, :, :2], answers[0, :, 2].long()
    cell_sides = torch.tensor([320, 128]) / (cells.amax(dim=0) + 0.5)
    centres, sides = (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
    assert torch.equal((centres / cell_sides + 0.01).floor() + 0.5, cells)
    assert_close(sides, sides[numbers], atol=1e-3, rtol=0)


def test_a_batch_with_no_objects_gives_finite_losses_and_gradients(network):
    for count in (1, 2):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            losses = network.train().head.losses(seen(network, noise(count, 64, 64)), [NOTHING] * count)
        assert losses["box"] == 0 and losses["class"].isfinite()
        sum(losses.values()).backward()
        assert all(weight.grad.isfinite().all() for weight in network.trainable())


def test_halving_a_map_one_cell_wide_has_the_right_gradient_in_bfloat16():
    halve, narrow = Halving(16, 16), torch.randn(2, 16, 3, 1)
    expected = torch.autograd.grad(nn.Conv2d.forward(halve, narrow).sum(), halve.weight)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(torch.autograd.grad(halve(narrow).sum(), halve.weight), expected, atol=0.05, rtol=0)


def test_negatives_are_the_hardest_and_capped_at_those_there_are():
    losses = torch.tensor([[9.0, 1, 5, 2, 4], [9, 9, 9, 1, 0]])
    positive = torch.tensor([[1, 0, 0, 0, 0], [1, 1, 1, 0, 0]]).bool()
    assert hardest_negatives(losses, positive, 3).int().tolist() == [[0, 0, 1, 1, 1], [0, 0, 0, 1, 1]]


def test_ssd300_has_the_published_maps():
    network = Ssd300().network(CLASSES)
    with torch.no_grad():
        counts = [len(level.anchors) for level in network.head.outputs(seen(network, noise(1, 300, 300)))]
    assert counts == [38 * 38 * 4, 19 * 19 * 6, 10 * 10 * 6, 5 * 5 * 6, 3 * 3 * 4, 4]
    assert sum(counts) == 8732
    first_learning = next(name for name, weight in network.named_parameters() if weight.requires_grad)
    assert first_learning == "backbone.body.features.5.weight"


def as_torchvision(targets, first_label):
    return [{"boxes": each.boxes, "labels": each.labels + first_label} for each in targets]


def assert_same_detections(ours, theirs, first_label):
    assert len(ours.scores) == len(theirs["scores"]) >= 200
    assert_close(ours.scores, theirs["scores"])
    assert_close(ours.boxes, theirs["boxes"], atol=1e-2, rtol=0)
    assert torch.equal(ours.labels + first_label, theirs["labels"])


@torch.no_grad()
def test_ssd300_equals_torchvision():
    head = Ssd300(backbone=SMALL).network(CLASSES).head
    maps = [torch.randn(3, channels, side, side) for channels, side in ((128, 38), (256, 19), (512, 10))]
    anchors, logits, offsets = joined(head.outputs(Features(maps, (300, 300))))
    generator = DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[size / 300 for size in (30, 60, 111, 162, 213, 264, 315)],
        steps=[8, 16, 32, 64, 100, 300],
    )
    model = peer.ssd.SSD(nn.Identity(), generator, (300, 300), 4, head=nn.Identity())
    their_anchors = generator(
        ImageList(torch.zeros(3, 3, 300, 300), [(300, 300)] * 3),
        [torch.zeros(side, side) for side in (38, 19, 10, 5, 3, 1)],
    )
    assert_close(anchors, their_anchors[0], atol=1e-4, rtol=0)

    # Rounding decides among anchors that tie, so from here both sides use the same ones.
    targets = [EXAMPLE, Target(EXAMPLE.boxes[:2] * 1.7, torch.tensor([2, 1])), NOTHING]
    matches = [model.proposal_matcher(box_iou(each.boxes, anchors)) for each in targets[:2]]
    matches.append(torch.full((8732,), -1))
    one = Features([each[:1] for each in maps], (300, 300))
    assert all(torch.equal(head.explain(one, each).matches, matches[row]) for row, each in enumerate(targets))
    outputs = {"cls_logits": logits, "bbox_regression": offsets}
    theirs = model.compute_loss(as_torchvision(targets, 1), outputs, [anchors] * 3, matches)
    ours = head.losses(Features(maps, (300, 300)), targets)
    assert_close(ours, {"class": theirs["classification"], "box": theirs["bbox_regression"]})
    assert_same_detections(
        head.detect(one), model.postprocess_detections(outputs, [anchors], [(300, 300)])[0], 1
    )


@torch.no_grad()
def test_retinanet_equals_torchvision():
    size = (224, 288)
    head = RetinaNet(backbone=SMALL, width=16, depth=1).network(CLASSES).head
    assert_close(head.reader.classes.bias, torch.full((27,), -math.log(99)))
    for layer in (head.class_tower[0], head.box_tower[0], head.reader.classes):
        nn.init.normal_(layer.weight, std=0.1)  # enough spread that many scores pass torchvision's floor
    maps = [torch.randn(3, 16 * stride, size[0] // stride, size[1] // stride) for stride in (8, 16, 32)]
    levels = head.outputs(Features(maps, size))
    anchors, logits, offsets = joined(levels)
    backbone = nn.Identity()
    backbone.out_channels = 16
    model = peer.RetinaNet(backbone, 3)
    grids = [torch.zeros(-(-size[0] // stride), -(-size[1] // stride)) for stride in (8, 16, 32, 64, 128)]
    assert torch.equal(anchors, model.anchor_generator(ImageList(torch.zeros(1, 3, *size), [size]), grids)[0])

    one = Features([each[:1] for each in maps], size)
    assert torch.equal(
        head.explain(one, EXAMPLE).matches, model.proposal_matcher(box_iou(EXAMPLE.boxes, anchors))
    )
    targets = [EXAMPLE, Target(EXAMPLE.boxes[:2] * 1.5, torch.tensor([2, 1])), NOTHING]
    outputs = {"cls_logits": logits, "bbox_regression": offsets}
    theirs = model.compute_loss(as_torchvision(targets, 0), outputs, [anchors] * 3)
    ours = head.losses(Features(maps, size), targets)
    assert_close(ours, {"class": theirs["classification"], "box": theirs["bbox_regression"]})
    by_level = {name: [level[column] for level in levels] for column, name in enumerate(outputs, start=1)}
    detections = model.postprocess_detections(by_level, [[level.anchors for level in levels]], [size])
    assert_same_detections(head.detect(one), detections[0], 0)


class Whole(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels):
        return tuple(self.network.head.detect(seen(self.network, pixels)))


@pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::UserWarning"
)
@torch.no_grad()
def test_the_traced_graph_equals_torch_at_another_size(network):
    whole = Whole(network).eval()
    for weight in network.head.parameters():
        if weight.dim() == 4:  # a new head's scores are too close to have one order
            nn.init.kaiming_normal_(weight, nonlinearity="linear")
    graph = io.BytesIO()
    axes = {"pixels": {1: "height", 2: "width"}}
    options = {"dynamo": False, "opset_version": 20, "input_names": ["pixels"], "dynamic_axes": axes}
    torch.onnx.export(whole, (noise(1, 64, 64),), graph, do_constant_folding=False, **options)
    pixels = noise(1, 96, 160)
    traced = onnxruntime.InferenceSession(graph.getvalue()).run(None, {"pixels": pixels.numpy()})
    ours, theirs = (np.column_stack(found) * [1, 1, 1, 1, 100, 1] for found in (whole(pixels), traced))
    # Rounding may swap two that score nearly the same, so each of the best looks for its twin.
    assert abs(ours[:10, None] - theirs[:20]).max(axis=2).min(axis=1).max() < 0.01
