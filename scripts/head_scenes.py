"""Scenes that teach the shipped head what VOC hardly shows: small, crowded and nameless things."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from boxwood.boxes import area
from boxwood.images import open_image

WIDTH, HEIGHT = 512, 384
BLOB = "blob"  # the class of the pasted shapes


def collage(samples, random):
    """Four or nine photographs side by side. Returns the picture, and (name, box) pairs."""
    across = random.choice([2, 3], p=[0.8, 0.2])
    cuts = [(np.arange(across + 1) + np.pad(random.uniform(-0.2, 0.2, across - 1), 1)) / across for _ in "xy"]
    xs, ys = (cuts[0] * WIDTH).astype(int), (cuts[1] * HEIGHT).astype(int)
    scene, objects = Image.new("RGB", (WIDTH, HEIGHT)), []
    for row, column in np.ndindex(across, across):
        sample = samples[random.integers(len(samples))]
        left, top, right, bottom = xs[column], ys[row], xs[column + 1], ys[row + 1]
        tile = open_image(sample.path).resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        scene.paste(ImageOps.grayscale(tile) if random.random() < 0.15 else tile, (left, top))
        scale = np.tile([tile.width / sample.width, tile.height / sample.height], 2)
        boxes = sample.truth.boxes * scale + [left, top, left, top]
        objects += [pair for pair in zip(sample.truth.names, boxes, strict=True) if area(pair[1]) > 36]
    return scene, objects


def blobs(samples, random):
    """Up to 40 similar shapes, cut from one photograph and laid on a patch of another."""
    scene = _texture(samples, random)
    fill = _texture(samples, random)
    radius, stretch = np.exp(random.uniform(np.log(5), np.log(50))), random.uniform(0, 0.6)
    roughness, softness = random.uniform(0, 0.3), random.uniform(0.3, 1.5)
    objects = []
    for _ in range(random.integers(2, min(40, 4 + WIDTH * HEIGHT / (8 * radius**2)))):
        outline = _outline(radius * np.exp(random.normal(0, 0.3)), stretch, roughness, random)
        outline += random.uniform(0, [WIDTH, HEIGHT])
        mask = Image.new("L", scene.size)
        ImageDraw.Draw(mask).polygon(outline.flatten().tolist(), fill=int(random.uniform(170, 255)))
        if box := mask.getbbox():
            # Turning the texture about makes shapes that overlap differ, so that their edges show.
            patch = fill.rotate(180) if random.random() < 0.5 else fill
            shaded = Image.blend(patch, Image.new("RGB", scene.size), random.uniform(0, 0.3))
            scene.paste(shaded, mask=mask.filter(ImageFilter.GaussianBlur(softness)))
            objects.append((BLOB, np.array(box, dtype=float)))
    return ImageOps.grayscale(scene) if random.random() < 0.25 else scene, objects


def _outline(radius, stretch, roughness, random):
    """(corners, 2) points of a wobbly ellipse or a rectangle, turned any way."""
    corners = random.choice([4, 32], p=[0.25, 0.75])
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    wobble = sum(
        random.normal(0, roughness / wave) * np.cos(wave * angles + random.uniform(0, 7))
        for wave in (2, 3, 5)
    )
    points = np.exp(wobble + 1j * angles) * radius
    squeeze = np.exp(random.uniform(0, stretch))
    points = (points.real * squeeze + 1j * points.imag / squeeze) * np.exp(1j * random.uniform(0, np.pi))
    return np.stack([points.real, points.imag], axis=1)


def _texture(samples, random):
    """A patch of a photograph that is too small to hold a recognisable object, enlarged."""
    image = open_image(samples[random.integers(len(samples))].path)
    side = min(image.size) * random.uniform(0.05, 0.3)
    left, top = random.uniform(0, np.array(image.size) - side)
    patch = image.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    grain = random.normal(0, random.uniform(0, 8), (HEIGHT, WIDTH, 1))
    return Image.fromarray((np.asarray(patch) + grain).clip(0, 255).astype(np.uint8))
