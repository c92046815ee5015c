"""What seams cost: scores on pictures laid side by side and searched in tiles, and on the same ones alone.

    python benchmarks/tile_merging.py runs/bccd ../shared/data/bccd --split val

Pictures of the split's commonest size make mosaics of 3 x 3. A tile has that size too, so tiles fall across
pictures and objects. The baseline pools the boxes of all views and suppresses them at IoU 0.5.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.ops import batched_nms

import boxwood
from boxwood import Detections
from boxwood.data.dataset import Sample
from boxwood.data.reading import read_dataset
from boxwood.evaluation.scores import score
from boxwood.images import open_image
from boxwood.inference.tiles import merge_tiles, tile_views

ACROSS = 3


def pooled(parts: list[Detections], corners: list[tuple[int, int]] | None = None) -> Detections:
    shifts = corners or [(0, 0)] * len(parts)
    return Detections(
        np.concatenate([part.boxes + shift * 2 for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.labels for part in parts]),
        parts[0].classes,
        None if parts[0].scores is None else np.concatenate([part.scores for part in parts]),
    )


def compare(detector: boxwood.Detector, samples: list[Sample]) -> tuple[Detections, dict, float]:
    """One mosaic's truth, each method's detections, and the CPU seconds that merging took."""
    tile = width, height = samples[0].width, samples[0].height
    corners = [(x * width, y * height) for y in range(ACROSS) for x in range(ACROSS)]
    mosaic = Image.new("RGB", (ACROSS * width, ACROSS * height))
    for sample, corner in zip(samples, corners, strict=True):
        mosaic.paste(open_image(sample.path), corner)
    views = tile_views(detector.description.preprocessing, mosaic.size, tile)
    windows = [tuple(map(int, view.window[:2])) for view in views[1:]]
    crops = [mosaic, *(mosaic.crop((x, y, x + width, y + height)) for x, y in windows)]
    founds = [
        pooled([detector.predict(crop, 0, tile=0)], [corner])
        for crop, corner in zip(crops, [(0, 0), *windows], strict=True)
    ]
    started = time.process_time()
    merged = merge_tiles(views, founds, mosaic.size)
    seconds = time.process_time() - started
    every = pooled(founds)
    kept = batched_nms(*map(torch.from_numpy, (every.boxes, every.scores, every.labels)), 0.5)
    methods = {
        "each picture alone": pooled([detector.predict(each.path, 0, tile=0) for each in samples], corners),
        "no tiles": founds[0],
        "tiles, suppressed": every[kept.numpy()],
        "tiles, merged": merged,
    }
    return pooled([sample.truth for sample in samples], corners), methods, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--mosaics", type=int, default=8)
    arguments = parser.parse_args()
    detector, samples = boxwood.load(arguments.model), read_dataset(arguments.data).splits[arguments.split]
    [(size, _)] = Counter((sample.width, sample.height) for sample in samples).most_common(1)
    samples = [sample for sample in samples if (sample.width, sample.height) == size]
    groups = [samples[at : at + ACROSS**2] for at in range(0, len(samples) - ACROSS**2 + 1, ACROSS**2)]
    truths, methods, seconds = zip(*(compare(detector, g) for g in groups[: arguments.mosaics]), strict=True)
    print(f"{len(truths)} mosaics, {sum(map(len, truths))} objects, {1000 * np.mean(seconds):.0f} ms a merge")
    for name in methods[0]:
        found = [each[name] for each in methods]
        scores, count = score(truths, found), sum(len(each.above(detector.threshold)) for each in found)
        print(f"{name}: AP {100 * scores.ap:.1f}, AP50 {100 * scores.ap50:.1f}, {count} above the threshold")


if __name__ == "__main__":
    main()
