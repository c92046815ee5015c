"""Draw a small labelled data set of circles, squares and triangles, in COCO format.

python examples/draw_shapes.py demo/shapes
"""

import argparse
import colorsys
import json
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw

CORNERS = {"circle": 72, "square": 4, "triangle": 3}  # each is a regular polygon
WIDTH, HEIGHT = 320, 240
SMOOTHING = 2  # drawn this much larger and then reduced, for soft edges


def draw_shapes(out: Path, count: int = 120, seed: int = 0) -> Path:
    """Write `count` pictures under `out`, a fifth of them in the split `test` and the rest in `train`."""
    chance = random.Random(seed)
    for split, pictures in {"train": count - count // 5, "test": count // 5}.items():
        folder = out / split
        folder.mkdir(parents=True)
        images, annotations = [], []
        for number in range(1, pictures + 1):
            image, objects = draw_picture(chance, 0 if number % 12 == 0 else chance.randint(1, 5))
            name = f"{split}-{number:03}.jpg"
            image.save(folder / name, quality=92)
            images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
            for category, box in objects:
                ids = {"id": len(annotations) + 1, "image_id": number, "category_id": category}
                annotations.append(ids | {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0})
        categories = [{"id": category, "name": name} for category, name in enumerate(CORNERS, 1)]
        labels = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "_annotations.coco.json").write_text(json.dumps(labels), encoding="utf-8")
    return out


def draw_picture(chance: random.Random, shapes: int) -> tuple[Image.Image, list[tuple[int, list[float]]]]:
    """A picture, and each shape's category id and [left, top, width, height]."""
    image = draw_background(chance)
    pen = ImageDraw.Draw(image, "RGBA")
    discs: list[tuple[float, float, float]] = []
    objects = []
    while len(objects) < shapes:
        radius = chance.uniform(18, 48)
        x, y = (chance.uniform(radius, side - radius) for side in (WIDTH, HEIGHT))
        if any(math.dist((x, y), other[:2]) < radius + other[2] for other in discs):
            continue
        discs.append((x, y, radius))
        category, corners = chance.choice(list(enumerate(CORNERS.values(), 1)))
        turn = chance.uniform(0, math.tau)
        angles = [turn + math.tau * corner / corners for corner in range(corners)]
        xs = [x + radius * math.cos(angle) for angle in angles]
        ys = [y + radius * math.sin(angle) for angle in angles]
        outline = [(SMOOTHING * across, SMOOTHING * down) for across, down in zip(xs, ys, strict=True)]
        hue = chance.random()  # colour says nothing of the class, so only shape can be learnt
        pen.polygon([(across + 4, down + 6) for across, down in outline], fill=(0, 0, 0, 30))
        pen.polygon(outline, fill=colour(hue, 0.65, 0.92), outline=colour(hue, 0.75, 0.62), width=4)
        box = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
        objects.append((category, [round(value, 2) for value in box]))
    return image.reduce(SMOOTHING), objects


def draw_background(chance: random.Random) -> Image.Image:
    """A pale wash with a few strokes on it, which a detector has to learn to pass over."""
    size = (SMOOTHING * WIDTH, SMOOTHING * HEIGHT)
    hue = chance.random()
    wash = Image.new("RGB", (2, 2))
    wash.putdata([colour(hue + chance.uniform(0, 0.25), chance.uniform(0.04, 0.2), 0.97) for _ in range(4)])
    image = wash.resize(size, Image.Resampling.BILINEAR)
    for _ in range(chance.randint(3, 7)):
        x, y, reach = chance.uniform(0, size[0]), chance.uniform(0, size[1]), chance.uniform(80, 300)
        start = chance.uniform(0, 360)
        bounds = (x - reach, y - reach, x + reach, y + reach)
        ImageDraw.Draw(image).arc(bounds, start, start + 70, colour(chance.random(), 0.25, 0.85), width=4)
    return image


def colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw a small labelled data set of shapes.")
    parser.add_argument("out", type=Path, help="a new or empty folder")
    folder = parser.parse_args().out
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is in use. Give a new or empty folder.")
    print(f"Drew the shapes in {draw_shapes(folder)}")
