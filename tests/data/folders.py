"""Small labelled folders for the tests to build and read."""

import json
import zlib
from collections import Counter

import numpy as np
from PIL import Image

from boxwood.data.reading import read_dataset

SIZE = (200, 100)
CAT = ("cat", 20, 10, 60, 50)  # the box that most fixtures state, each in its own way
YOLO_CAT = "0 0.2 0.3 0.2 0.4\n"


def scene(seed, size=SIZE):
    """Smooth blotches, unlike those of any other seed."""
    blotches = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def make(root, files):
    """Write text, bytes, JSON, a picture or, for None, a picture of its own."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = scene(zlib.crc32(name.encode())) if content is None else content
        if isinstance(content, Image.Image):
            content.save(path, exif=content.getexif())
        else:
            content = json.dumps(content, indent=1) if isinstance(content, dict | list) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def read(root, files, **options):
    return read_dataset(make(root, files), **options)


def voc(*boxes, size=SIZE, filename="stale.jpg"):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, x1, y1, x2, y2 in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{sides}\n{objects}</annotation>"


def coco(pictures, ids=None, size=SIZE):
    """From each picture's name and boxes."""
    ids = ids or {"cat": 1}
    return {
        "images": [
            {"id": id, "file_name": name, "width": size[0], "height": size[1]}
            for id, name in enumerate(pictures)
        ],
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
        "annotations": [
            {"image_id": id, "category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for id, boxes in enumerate(pictures.values())
            for name, x1, y1, x2, y2 in boxes
        ],
    }


def boxes(dataset):
    """Each picture's boxes by its path in the folder."""
    return {
        sample.path.relative_to(dataset.root).as_posix(): [
            (name, *box)
            for name, box in zip(
                sample.truth.names.tolist(), sample.truth.boxes.round(3).tolist(), strict=True
            )
        ]
        for sample in dataset.samples
    }


def kinds(result):
    return dict(Counter(problem.kind.name for problem in result.problems))


def splits(dataset):
    return {name: sorted(sample.path.stem for sample in split) for name, split in dataset.splits.items()}
