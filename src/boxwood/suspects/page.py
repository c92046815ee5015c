"""The page of suspects: a crop around each, with its label and the head's opinion."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from PIL import Image

from boxwood.boxes import Floats, intersection, sides, to_xywh
from boxwood.data.bounds import in_data_set, refuse_inside
from boxwood.data.dataset import Dataset, Sample
from boxwood.errors import BoxwoodError
from boxwood.images import open_image
from boxwood.parallel import ordered_map
from boxwood.report.rendering import data_uri, may_replace, write_page
from boxwood.suspects.findings import SuspectFindings
from boxwood.suspects.ranking import Suspect
from boxwood.views import View

MOST_SHOWN = 300
MOST_NEIGHBOURS = 60
SIDE = 256  # of a crop
CONTEXT = 2.2  # a crop's side over its box's longer one
NARROWEST = 64  # picture pixels in a crop


@dataclass(frozen=True)
class Crop:
    uri: str
    box: list[int]  # left, top, width and height on the crop
    labels: list[list[int]]  # the picture's labels that reach into it


def page_path(out: Path | None, data: Path, dataset: Dataset) -> Path:
    """`out`, or else a file in the current folder or the nearest above it that is outside the data set."""
    if out is None:
        name = f"{data.resolve().name if data.is_dir() else data.stem}-suspects.html"
        places = [folder / name for folder in (Path(), *Path.cwd().parents)]
        out = next((place for place in places if not in_data_set(place, data, dataset)), places[0])
    refuse_inside(out, data, dataset)
    if out.suffix.lower() not in (".html", ".htm"):
        raise BoxwoodError(f"{out} is not a page's name. Give --out one that ends in .html.")
    if not may_replace(out):
        raise BoxwoodError(f"{out} exists, and Boxwood did not write it. Give --out another name.")
    folder = next(filter(os.path.lexists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise BoxwoodError(f"Cannot write {out}: {folder} is no writable folder. Give another --out.")
    return out


def write_suspects(findings: SuspectFindings, dataset: Dataset, in_time: Callable[[], bool]) -> None:
    """The first suspects, as far as there is time to decode their pictures."""
    shown, samples = findings.suspects[:MOST_SHOWN], {sample.path: sample for sample in dataset.samples}
    by_picture = defaultdict(list)
    for suspect in shown:
        by_picture[suspect.image].append(suspect)
    crops: dict[Suspect, Crop] = {}
    paths = takewhile(lambda _: in_time(), by_picture)
    for some in ordered_map(lambda path: _crops(samples[path], by_picture[path]), paths):
        crops |= some
    cards = [(suspect, crops[suspect]) for suspect in takewhile(crops.__contains__, shown)]
    write_page(
        findings.page, "suspects.html", findings=findings, cards=cards, title=dataset.root.name, side=SIDE
    )


def _crops(sample: Sample, suspects: Sequence[Suspect]) -> dict[Suspect, Crop]:
    size = sample.width, sample.height
    views = [_view(np.array(suspect.box), size) for suspect in suspects]
    image = open_image(sample.path, at_least=max(view.shorter_side(size) for view in views))
    crops = {}
    for suspect, view in zip(suspects, views, strict=True):
        labels = sample.truth.boxes[intersection(sample.truth.boxes, np.array([view.window]))[:, 0] > 0]
        box, *others = to_xywh(view.to_canvas(np.vstack([suspect.box, labels[:MOST_NEIGHBOURS]]))).round()
        pixels = Image.fromarray(view.render(image, size))
        crops[suspect] = Crop(data_uri(pixels), box.astype(int).tolist(), np.array(others, int).tolist())
    return crops


def _view(box: Floats, size: tuple[int, int]) -> View:
    """A square around the box, moved to lie on the picture as far as it can."""
    longer = float(sides(box).max())
    side = max(min(CONTEXT * longer, min(size)), longer, NARROWEST)
    slack = np.array(size) - side
    corner = np.where(slack < 0, slack / 2, ((box[:2] + box[2:] - side) / 2).clip(0, np.abs(slack)))
    left, top = corner.tolist()
    return View((left, top, left + side, top + side), (SIDE, SIDE))
