"""The Fast R-CNN paper's three claims, measured against a working R-CNN on a small data set.

1. Sharing the backbone is far faster than running it on each proposal.
2. A softmax is as good as SVMs fitted afterwards on the same features.
3. Learning boxes beside classes helps the classes, even where boxes are not refined at test.

python benchmarks/rcnn_claims.py DATA [--backbone NAME] [--size PX] [--steps N] [--seeds N] ...

The backbone is frozen in both methods, so the two tasks of claim 3 share only the layers above it. R-CNN's
warp stands to the picture's size as in the papers, 224 to 600. Both run in eager torch at one precision.
"""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from msgspec import structs
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from boxwood.data.dataset import Sample
from boxwood.data.reading import read_dataset
from boxwood.data.splits import evaluation_split, training_split
from boxwood.detections import Detections
from boxwood.evaluation.scores import score
from boxwood.models.arithmetic import fastest_float
from boxwood.models.backbones import Backbone
from boxwood.models.coding import BoxCoder, centres_and_sides, corners
from boxwood.models.heads.head import Features, Found, Target
from boxwood.models.heads.regions import RegionHead
from boxwood.models.matching import Matcher, matched_labels
from boxwood.models.recipes.fast_rcnn import FastRcnn
from boxwood.models.sampling import Sampler
from boxwood.models.suppression import best_candidates, suppress
from boxwood.parallel import ordered_map
from boxwood.progress import say
from boxwood.training.examples import Example, Picture
from boxwood.views import View

CPU = torch.device("cpu")
autocast = partial(torch.autocast, "cpu", torch.bfloat16, enabled=fastest_float(CPU) == torch.bfloat16)

# R-CNN's published values (Girshick et al. 2014, and its released code for the SVMs').
CONTEXT = 227 / (227 - 2 * 16)
FEATURE_NORM = 20
SVM_C, SVM_POSITIVE_WEIGHT, SVM_BIAS_SCALE = 0.001, 2, 10
RIDGE_PENALTY = 1000
# Regions that overlap an object by 0.6 teach its box; those below 0.3 are the SVMs' negatives.
MATCHER = Matcher(positive=0.6, background=(0, 0.3))


@dataclass(frozen=True)
class Scene:
    """One picture on its canvas."""

    example: Example
    pixels: Tensor  # (H, W, 3)
    features: Features
    target: Target
    backbone_seconds: float


Describe = Callable[[Scene, Tensor], Tensor]  # (R, 4) regions -> (R, F) features


def scenes_of(samples: Sequence[Sample], recipe: FastRcnn, backbone: Backbone) -> list[Scene]:
    scenes = []
    for picture in list(ordered_map(partial(Picture.of, recipe=recipe), samples)):
        example = picture.plain(recipe)[0]
        pixels = torch.from_numpy(example.pixels())
        started = time.process_time()
        with autocast():
            features = Features(backbone(pixels[None]), pixels.shape[:2], [example.proposals(CPU)])
        scenes.append(Scene(example, pixels, features, example.target(CPU), time.process_time() - started))
    return scenes


def warped_features(backbone: Backbone, side: int, scene: Scene, regions: Tensor) -> Tensor:
    """R-CNN: stretch each region, with a little context, to a square, and run the backbone on it."""
    image = Image.fromarray(scene.pixels.numpy())
    centres, sides = centres_and_sides(regions)
    described = []
    for windows in corners(centres, sides * CONTEXT).split(64):
        warps = np.stack([View(tuple(window), (side, side)).render(image) for window in windows.tolist()])
        with autocast():
            last = backbone(torch.from_numpy(warps))[-1]
        # Four quarters, not one mean: the box regressors need to know where things are.
        described.append(functional.adaptive_avg_pool2d(last.float(), 2).flatten(1))
    return torch.cat(described)


def pooled_features(head: RegionHead, scene: Scene, regions: Tensor) -> Tensor:
    """Fast R-CNN's fc7."""
    with autocast():
        return head.describe(head.neck(scene.features.maps), [regions]).float()


class LinearStage:
    """What R-CNN fits after its network: for each class, a linear SVM and a ridge regressor for its box."""

    def __init__(self, scenes: list[Scene], describe: Describe, class_count: int, regions: int) -> None:
        columns = []
        for scene in scenes:
            boxes, labels = scene.target
            [proposals] = scene.features.proposals
            matches = MATCHER(box_iou(boxes, proposals))
            drawn = Sampler(regions, 0.25)(matches)
            chosen = torch.cat([boxes, proposals[drawn]])
            matches = torch.cat([torch.arange(len(boxes)), matches[drawn]])
            offsets = torch.zeros_like(chosen)
            offsets[matches >= 0] = BoxCoder().encode(boxes[matches[matches >= 0]], chosen[matches >= 0])
            is_true = torch.arange(len(chosen)) < len(boxes)
            columns.append((describe(scene, chosen), matched_labels(matches, labels), is_true, offsets))
        features, labels, is_true, offsets = (torch.cat(each).numpy() for each in zip(*columns, strict=True))

        scale = FEATURE_NORM / np.linalg.norm(features, axis=1).mean()
        self.classifier = torch.nn.Linear(features.shape[1], class_count).requires_grad_(False)
        self.regressor = torch.nn.Linear(features.shape[1], class_count * 4).requires_grad_(False)
        for label in range(class_count):
            own = labels == label
            if not own.any():
                raise SystemExit("A class has no object among the training pictures. Raise --train.")
            used = ~own | is_true  # only true boxes are positive
            svm = LinearSVC(
                loss="hinge",
                C=SVM_C,
                class_weight={True: SVM_POSITIVE_WEIGHT, False: 1},
                intercept_scaling=SVM_BIAS_SCALE,
                max_iter=10_000,
                random_state=0,
            ).fit(features[used] * scale, own[used])
            ridge = Ridge(RIDGE_PENALTY).fit(features[own] * scale, offsets[own])
            for layer, model, width in (self.classifier, svm, 1), (self.regressor, ridge, 4):
                rows = slice(label * width, (label + 1) * width)
                layer.weight[rows] = torch.from_numpy(model.coef_ * scale)
                layer.bias[rows] = torch.from_numpy(model.intercept_)

    def detect(self, scene: Scene, features: Tensor, *, refine: bool) -> Found:
        [boxes] = scene.features.proposals
        if refine:
            boxes = BoxCoder().decode(self.regressor(features).unflatten(1, (-1, 4)), boxes[:, None])
        candidates = best_candidates(boxes, self.classifier(features).sigmoid(), floor=-math.inf, limit=5000)
        return suppress(candidates, scene.features.size, iou=0.3, limit=100)


def trained_head(recipe: FastRcnn, classes: tuple[str, ...], scenes: list[Scene], seed: int) -> RegionHead:
    """Runs with one seed start alike and meet the same regions, whatever their loss."""
    torch.manual_seed(seed)
    network = recipe.network(classes).train()
    optimizer = recipe.optimizer(network)
    for step in range(recipe.steps):
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * recipe.rate_factor(step / recipe.steps)
        optimizer.zero_grad()
        for index in torch.randint(len(scenes), (recipe.batch,)):
            with autocast():
                losses = network.head.losses(scenes[index].features, [scenes[index].target])
            (sum(losses.values()) / recipe.batch).backward()
        optimizer.step()
    return network.head.eval().requires_grad_(False)


def fast_detections(head: RegionHead, scenes: list[Scene], *, refine: bool) -> list[Found]:
    head.rules = replace(head.rules, refine=refine)
    with autocast():
        return [head.detect(scene.features) for scene in scenes]


def mean_ap(scenes: list[Scene], found: list[Found]) -> float:
    truths = [scene.example.picture.sample.truth for scene in scenes]
    detections = [
        Detections(
            scene.example.view.to_picture(boxes.numpy()), labels.numpy(), truth.classes, scores.numpy()
        )
        for scene, truth, (boxes, scores, labels) in zip(scenes, truths, found, strict=True)
    ]
    return 100 * score(truths, detections, protocol="voc07").ap


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--train", type=int, help="use the first N training pictures")
    parser.add_argument("--test", type=int, help="use the first N test pictures")
    # These stand in for mining hard negatives from every proposal.
    parser.add_argument("--warps", type=int, default=48, help="regions a picture that R-CNN learns from")
    parser.add_argument("--pooled", type=int, default=256, help="the same for Fast R-CNN's SVMs")
    parser.add_argument("--no-rcnn", action="store_true", help="leave out R-CNN, and with it claim 1")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    dataset = read_dataset(options.data)
    classes = dataset.classes
    recipe = FastRcnn(backbone=options.backbone, size=options.size, frozen=True, steps=options.steps)
    backbone = recipe.network(classes).backbone.eval().to(memory_format=torch.channels_last)
    train = scenes_of(training_split(dataset, None, seed=0).train[: options.train], recipe, backbone)
    test = scenes_of(evaluation_split(dataset, None)[1][: options.test], recipe, backbone)
    proposals = [scene.features.proposals[0] for scene in test]

    warped = partial(warped_features, backbone, round(options.size * 224 / 600))
    if not options.no_rcnn:
        say("Running the backbone on every test proposal")
        started = time.process_time()
        test_features = list(map(warped, test, proposals))
        warping_seconds = time.process_time() - started

    results: dict[str, list[float]] = defaultdict(list)

    def note(name: str, value: float) -> float:
        say(f"  {name}: {value:.3g}")
        results[name].append(value)
        return value

    for seed in range(options.seeds):
        say(f"Seed {seed}")
        both = trained_head(recipe, classes, train, seed)
        started = time.process_time()
        found = fast_detections(both, test, refine=True)
        fast_seconds = time.process_time() - started + sum(scene.backbone_seconds for scene in test)
        note("Fast R-CNN, mAP", mean_ap(test, found))
        note("Fast R-CNN, CPU seconds a picture", fast_seconds / len(test))

        if not options.no_rcnn:
            rcnn = LinearStage(train, warped, len(classes), options.warps)
            started = time.process_time()
            found = list(map(partial(rcnn.detect, refine=True), test, test_features))
            slow_seconds = time.process_time() - started + warping_seconds
            note("R-CNN, mAP", mean_ap(test, found))
            note("R-CNN, CPU seconds a picture", slow_seconds / len(test))
            note("Claim 1: times as fast", slow_seconds / fast_seconds)

        softmax = note("Multi-task, unrefined, mAP", mean_ap(test, fast_detections(both, test, refine=False)))
        pooled = partial(pooled_features, both)
        svms = LinearStage(train, pooled, len(classes), options.pooled)
        found = list(map(partial(svms.detect, refine=False), test, map(pooled, test, proposals)))
        note("Claim 2: softmax less SVMs", softmax - note("Its SVMs, unrefined, mAP", mean_ap(test, found)))

        alone = trained_head(structs.replace(recipe, box_weight=0), classes, train, seed)
        single = note("Class loss alone, mAP", mean_ap(test, fast_detections(alone, test, refine=False)))
        note("Claim 3: multi-task less class loss alone", softmax - single)

    count = np.mean([len(boxes) for boxes in proposals])
    print(f"{len(train)} training and {len(test)} test pictures, {count:.0f} proposals each; 11-point mAP.\n")
    print("| Figure | Mean | Each seed |\n|---|---|---|")
    for name, values in results.items():
        print(f"| {name} | {np.mean(values):.3g} | {', '.join(f'{value:.3g}' for value in values)} |")


if __name__ == "__main__":
    main()
