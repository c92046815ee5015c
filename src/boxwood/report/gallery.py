"""The pictures that a report shows, worst first, as the data that its script draws."""

import json
import time
from contextlib import closing
from itertools import takewhile
from typing import Any

import numpy as np
from PIL import Image

from boxwood.boxes import Floats, clip, to_xywh
from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.evaluation.matching import Indices
from boxwood.evaluation.mistakes import Kind
from boxwood.images import open_image
from boxwood.parallel import ordered_map
from boxwood.report.rendering import data_uri
from boxwood.report.sweep import Sweep

MOST_PICTURES = 300
FEWEST_PICTURES = 12  # listed even when time is up, as their boxes alone
MOST_BYTES = 6_500_000  # leaves room under 10 MB for the figures of a thousand classes
SHORTEST, LONGEST = 500, 720  # a thumbnail's long side: within this range a JPEG often needs no resizing


def gallery(diagnosis: Diagnosis, sweep: Sweep, deadline: float) -> list[dict[str, Any]]:
    """As many as fit the page, and can be decoded before the deadline, a `time.monotonic`."""
    worst_first, wanted = _choose(diagnosis)
    samples = diagnosis.samples
    names = dict(zip(wanted, _short_names([samples[index] for index in wanted]), strict=True))

    def thumbnail(index: int) -> tuple[bool, str | None]:
        in_time = time.monotonic() + _seconds_to_decode(samples[index]) < deadline
        return in_time, _thumbnail(samples[index]) if in_time else None

    entries: dict[int, dict[str, Any]] = {}
    room = MOST_BYTES
    with closing(ordered_map(thumbnail, wanted)) as images:
        for index, (in_time, image) in zip(wanted, images, strict=True):
            if not in_time and len(entries) >= FEWEST_PICTURES:
                break
            entry = {"name": names[index], **_boxes(diagnosis, sweep.cuts, index)}
            room -= len(json.dumps(entry)) + len(image or "")
            if room < 0:
                break
            entries[index] = entry | {"image": image}
    return [entries[index] for index in worst_first if index in entries]


def _choose(diagnosis: Diagnosis) -> tuple[list[int], list[int]]:
    """All pictures by their count of mistakes, and those to show by how much they are wanted.

    After the very worst comes an example of each class's each kind, so that every filter finds something.
    """
    mistakes, comparison = diagnosis.mistakes, diagnosis.mistakes.comparison
    wrong = mistakes.wrong & (comparison.scores >= diagnosis.threshold)
    missed = mistakes.missed(diagnosis.threshold)
    pictures = np.concatenate([comparison.found_pictures[wrong], comparison.truth_pictures[missed]])
    sorts = np.concatenate(
        [
            comparison.found.labels[wrong] * len(Kind) + mistakes.kinds[wrong],
            comparison.truth.labels[missed] * len(Kind) + Kind.MISSED,
        ]
    )
    counts = np.bincount(pictures, minlength=comparison.picture_count)
    worst_first: list[int] = np.argsort(-counts, kind="stable").tolist()
    order = np.lexsort((pictures, -counts[pictures]))
    examples = pictures[order[np.sort(np.unique(sorts[order], return_index=True)[1])]].tolist()
    wanted = dict.fromkeys([*worst_first[:FEWEST_PICTURES], *examples, *worst_first[:MOST_PICTURES]])
    return worst_first, list(wanted)[:MOST_PICTURES]


def _boxes(diagnosis: Diagnosis, cuts: Floats, index: int) -> dict[str, Any]:
    """Rows for report.js, which names their columns. A level is the last of `cuts` that a score reaches."""
    sample, mistakes, comparison = diagnosis.samples[index], diagnosis.mistakes, diagnosis.mistakes.comparison
    truth = np.arange(*np.searchsorted(comparison.truth_pictures, [index, index + 1]))
    found = np.arange(*np.searchsorted(comparison.found_pictures, [index, index + 1]))
    found = found[comparison.scores[found] >= cuts[0]]
    size = max(sample.width, 1), max(sample.height, 1)

    def level(scores: Floats) -> Indices:
        return np.searchsorted(cuts, scores, side="right") - 1

    def rows(boxes: Floats, *columns: Any) -> Any:
        places = to_xywh(clip(boxes, *size)) * 10_000 / np.tile(size, 2)
        return np.column_stack([places, *columns]).round().astype(int).tolist()

    return {
        "size": size,
        "truth": rows(
            comparison.truth.boxes[truth],
            comparison.truth.labels[truth],
            mistakes.counted[truth],
            level(mistakes.seen_until[truth]),
        ),
        "found": rows(
            comparison.found.boxes[found],
            comparison.found.labels[found],
            mistakes.kinds[found],
            level(comparison.scores[found]),
            100 * comparison.scores[found],
            np.append(comparison.truth.labels, -1)[mistakes.targets[found]],
        ),
    }


def _seconds_to_decode(sample: Sample) -> float:
    """Roughly, so that one huge picture cannot overrun the deadline. Only a JPEG is decoded reduced."""
    is_jpeg = sample.path.suffix.lower() in (".jpg", ".jpeg")
    return sample.width * sample.height * (3e-9 if is_jpeg else 2e-8)


def _thumbnail(sample: Sample) -> str | None:
    """None for a picture that is absent, as when a file of detections is scored against labels alone."""
    short, long = sorted((sample.width, sample.height))
    try:
        image = open_image(sample.path, at_least=max(1, SHORTEST * short // max(long, 1)))
    except BoxwoodError:
        return None
    image.thumbnail((LONGEST, LONGEST), Image.Resampling.BILINEAR)
    return data_uri(image)


def _short_names(samples: list[Sample]) -> list[str]:
    """Without the folders that all share, which say nothing and may be private."""
    folders = zip(*(sample.path.parent.parts for sample in samples), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return ["/".join(sample.path.parts[shared:]) for sample in samples]
