"""The published recipes' speed on a CPU, each against a peer in the same run, on every usable core.

    python benchmarks/published_speed.py [ssd300 retinanet faster-rcnn ssd-grid ...] [--repeats N]

The first three predict one 500 × 375 picture, at their published size and with 20 classes, beside
torchvision's model of the same shape. Heads are untrained, so the peer's score floor is raised until it has
nothing to suppress, which favours it. `ssd-grid` times an epoch from cached features against one that runs
the backbone, in bfloat16 where the processor has it; `ssd-grid-float32` runs it in float32, as the blog post
does. Figures are medians of runs that take turns.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from torchvision.models import detection, vgg16
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

import boxwood
from boxwood.data.dataset import Sample
from boxwood.models.recipes.catalog import make_recipe
from boxwood.parallel import usable_cores
from boxwood.training.assembly import Assembly
from boxwood.training.examples import Picture
from boxwood.training.features import LiveFeatures, feature_source
from boxwood.training.loop import Learner
from boxwood.training.preparation import Pool

CLASSES = tuple(f"class {number}" for number in range(20))
EPOCH_PICTURES = 64
CPU = torch.device("cpu")
Job = Callable[[], object]


def vgg_faster_rcnn() -> torch.nn.Module:
    backbone = vgg16().features[:-1]
    backbone.out_channels = 512
    return detection.FasterRCNN(
        backbone,
        min_size=600,
        max_size=1000,
        rpn_anchor_generator=detection.anchor_utils.AnchorGenerator(((128, 256, 512),), ((0.5, 1, 2),)),
        rpn_pre_nms_top_n_test=6000,
        rpn_post_nms_top_n_test=300,
        box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
        box_head=TwoMLPHead(512 * 7 * 7, 4096),
        box_predictor=FastRCNNPredictor(4096, 21),
        box_score_thresh=1,
    )


PEERS = {
    "ssd300": lambda: detection.ssd300_vgg16(weights_backbone=None, num_classes=21, score_thresh=1),
    "retinanet": lambda: detection.retinanet_resnet50_fpn(
        weights_backbone=None, num_classes=20, score_thresh=1
    ),
    "faster-rcnn": vgg_faster_rcnn,
}


def picture(seed: int) -> Image.Image:
    blotches = np.random.default_rng(seed).integers(256, size=(30, 40, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize((500, 375))


def predictions(name: str, folder: Path) -> tuple[Job, Job]:
    Assembly(make_recipe(name, {}), CLASSES, None).save(folder / "model.safetensors", threshold=0.5)
    ours, peer, image = boxwood.load(folder), PEERS[name]().eval(), picture(0)
    return lambda: ours.predict(image), torch.inference_mode()(lambda: peer([to_tensor(image)]))


def epochs(name: str, folder: Path) -> tuple[Job, Job]:
    recipe = make_recipe("ssd-grid", {})
    truth = boxwood.Detections(np.array([[100.0, 80, 260, 220]]), np.array([0]), CLASSES)
    pools = []
    for number in range(EPOCH_PICTURES):
        picture(number).save(folder / f"{number}.jpg")
        pools.append(Pool(Picture.of(Sample(folder / f"{number}.jpg", 500, 375, truth), recipe), range(1)))
    assembly = Assembly(recipe, CLASSES, None)
    assembly.move_to(CPU)
    network = assembly.network
    if name.endswith("float32"):
        network.backbone.forward = torch.autocast("cpu", enabled=False)(network.backbone.forward)
    cached = Learner(recipe, network, feature_source(assembly, CPU), 0)
    live = Learner(recipe, network, LiveFeatures(network.backbone, CPU), 0)

    def epoch(learner: Learner) -> Job:
        return lambda: learner.learn(pools, iter([0.0] * (EPOCH_PICTURES // recipe.batch)), lambda *_: None)

    return epoch(cached), epoch(live)


def race(jobs: tuple[Job, Job], repeats: int) -> list[float]:
    seconds: list[list[float]] = [[], []]
    for _ in range(repeats + 1):
        for job, record in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            record.append(time.perf_counter() - start)
    return [median(record[1:]) for record in seconds]  # the first run prepares kernels and fills the cache


def main() -> None:
    cases = {**dict.fromkeys(PEERS, predictions), "ssd-grid": epochs, "ssd-grid-float32": epochs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=list(cases))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if not cases.keys() >= set(arguments.recipes):
        parser.error(f"choose from {', '.join(cases)}")
    torch.set_num_threads(usable_cores())
    print(f"{usable_cores()} cores", file=sys.stderr)
    print("| Recipe | Boxwood, ms | Peer, ms | Ratio |\n|---|---|---|---|")
    for name in arguments.recipes:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BOXWOOD_CACHE"] = folder
            ours, peer = race(cases[name](name, Path(folder)), arguments.repeats)
        print(f"| {name} | {1000 * ours:.0f} | {1000 * peer:.0f} | {peer / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
