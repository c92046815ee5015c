"""The region recipes on real backbones."""

import json

import msgspec
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import boxwood
from boxwood.errors import BoxwoodError
from boxwood.inference.batches import run_jobs
from boxwood.inference.outputs import Job
from boxwood.inference.runtime import PIXELS, PROPOSALS, open_session
from boxwood.models.graph import Graphs, weights_of
from boxwood.models.heads.head import Features, Target
from boxwood.models.pretrained import create_pretrained
from boxwood.models.recipes.fast_rcnn import FastRcnn
from boxwood.models.recipes.faster_rcnn import FasterRcnn

RESNET = "resnet18.a1_in1k"
TRANSFORMER = "vit_small_patch14_dinov2.lvd142m"
CLASSES = ("a", "b")


def pixels(height, width):
    return torch.randint(0, 256, (1, height, width, 3), dtype=torch.uint8)


def test_vgg_keeps_its_pretrained_fc6_and_fc7_and_learns_from_conv3_1():
    network = FastRcnn().network(CLASSES).eval()
    learning = [name for name, weight in network.backbone.named_parameters() if weight.requires_grad]
    assert learning[0] == "body.features.10.weight"
    assert len(learning) == 2 * 9
    # A region of 14 x 14 cells pools as VGG's own last layer does, so it must be described as VGG would.
    picture, vgg = pixels(224, 224), create_pretrained("vgg16.tv_in1k").eval()
    with torch.no_grad():
        [shared] = network.backbone(picture)
        described = network.head.describe(shared, [torch.tensor([[0.0, 0, 208, 208]])])
        expected = vgg.forward_head(
            vgg.forward_features(network.backbone.normalise(picture)), pre_logits=True
        )
    torch.testing.assert_close(described, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backbone", [RESNET, TRANSFORMER])
def test_the_loss_reaches_every_weight_that_should_learn(backbone):
    network = FasterRcnn(backbone=backbone, size=64).network(CLASSES).train()
    assert not network.frozen
    target = Target(torch.tensor([[8.0, 8, 50, 56]]), torch.tensor([1]))
    losses = network.head.losses(Features(network.backbone(pixels(64, 64)), (64, 64)), [target])
    sum(losses.values()).backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.trainable())


def test_a_backbone_of_one_size_that_is_no_plain_transformer_is_refused():
    with pytest.raises(BoxwoodError, match="one size only"):
        FastRcnn(backbone="swin_tiny_patch4_window7_224.ms_in1k").network(CLASSES)


def test_input_sizes():
    assert FastRcnn().resizing().view(500, 375).canvas == (800, 608)  # 600, padded to whole cells
    assert FastRcnn().resizing().view(2000, 500).canvas == (1008, 256)
    assert FastRcnn(size=None).resizing().view(1600, 1200).canvas == (1600, 1200)


@pytest.mark.parametrize(
    ("recipe", "cases"),
    [
        (FastRcnn(backbone=RESNET, size=64), [(64, 80, 300), (112, 48, 1), (16, 16, 5), (64, 64, 0)]),
        (FasterRcnn(backbone=RESNET, size=64), [(64, 80, 0), (112, 48, 0), (16, 16, 0)]),
        (FastRcnn(backbone=TRANSFORMER, size=64, frozen=True), [(64, 64, 50)]),
    ],
    ids=["fast", "faster", "transformer"],
)
def test_the_traced_graph_equals_torch(recipe, cases):
    torch.manual_seed(0)
    # Regions that round to the same cells tie, and either may suppress the other: so suppress none.
    network = msgspec.structs.replace(recipe, nms_iou=1, max_detections=1000).network(CLASSES).eval()
    takes_proposals = recipe.proposer() is not None
    graphs = Graphs(network, recipe.resizing(), takes_proposals=takes_proposals)
    for weight in network.head.parameters():  # as training does: a graph is traced before it
        weight.data += 0.03 * torch.randn_like(weight)
    session = open_session(graphs.whole, weights_of(network), threads=1)
    for height, width, count in cases:
        picture = pixels(height, width)
        proposals = (torch.rand(count, 2, 2).sort(dim=1).values * torch.tensor([width, height])).flatten(1)
        with torch.no_grad():
            expected = network.head.detect(Features(network.backbone(picture), (height, width), [proposals]))
        inputs = {PIXELS: picture.numpy()} | ({PROPOSALS: proposals.numpy()} if takes_proposals else {})
        found, expected = (np.column_stack(each) for each in (session.run(None, inputs), expected))
        assert found.shape == expected.shape
        distances = np.abs(found[:, None] - expected).max(axis=2)
        assert all((distances.min(axis=axis, initial=1) < 2e-3).all() for axis in (0, 1))


@pytest.fixture
def labels(tmp_path):
    """Four pictures, each of a red and a blue block."""
    folder, random = tmp_path / "blocks", np.random.default_rng(0)
    folder.mkdir()
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for index in range(4):
        image = Image.fromarray(random.integers(100, 140, (96, 128, 3), dtype=np.uint8))
        for colour, left in zip(random.permutation(["red", "blue"]), (4, 68), strict=True):
            x, y = left + random.integers(10), random.integers(40)
            box = [x, y, x + random.integers(32, 48), y + random.integers(32, 52)]
            ImageDraw.Draw(image).rectangle(box, fill=str(colour))
            rows.append(",".join(map(str, [f"{index}.png", colour, *box])))
        image.save(folder / f"{index}.png")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@pytest.mark.parametrize(
    ("model", "epochs", "settings"),
    [("fast-rcnn", 30, {}), ("faster-rcnn", 40, {"frozen": True, "regions": 32, "learning_rate": 0.003})],
)
def test_a_handful_of_pictures_is_learnt(tmp_path, labels, model, epochs, settings):
    detector = boxwood.train(
        labels, out=tmp_path / "run", model=model, backbone=RESNET, size=96, epochs=epochs, settings=settings
    )
    assert boxwood.evaluate(detector, labels).ap50 > 0.95


def test_own_proposals_serve_training_and_prediction_and_leave_no_path_in_the_model(tmp_path, labels):
    own = labels.with_name("own.json")
    own.write_text(json.dumps({f"{index}.png": [[10, 20, 50, 60 + index]] for index in range(4)}))
    settings = {"proposals": str(own), "size": None, "frozen": True, "refine": False}
    detector = boxwood.train(
        labels, out=tmp_path / "run", model="fast-rcnn", backbone=RESNET, epochs=1, settings=settings
    )
    assert tmp_path.name.encode() not in detector.path.read_bytes()
    picture = labels.with_name("3.png")
    [prediction] = run_jobs(detector, [Job(picture, None)], threshold=0, progress=False)
    assert prediction.found.boxes.tolist() == [[10, 20, 50, 63]] * 2
    assert detector.predict(picture, 0, proposals=[[1, 2, 30, 40]]).boxes.tolist() == [[1, 2, 30, 40]] * 2
    with pytest.raises(BoxwoodError, match="rows of four"):
        detector.predict(picture, proposals=[1, 2, 30, 40])
