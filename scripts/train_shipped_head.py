"""Train the head that `auto` starts from, on VOC2007's trainval split and scenes made from it.

python scripts/train_shipped_head.py VOCdevkit/VOC2007 SCRATCH_FOLDER

The shipped one had one core: 30 minutes on the photographs, and about 9 more with the scenes.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from head_scenes import BLOB, HEIGHT, WIDTH, blobs, collage
from safetensors.numpy import save

import boxwood
from boxwood.boxes import to_xywh
from boxwood.data.reading import read_dataset
from boxwood.inference.model_file import read_model

SCENES = {collage: 1500, blobs: 1000}
FIRST_TIME = "30m"
# A smaller canvas for the transformer than for the rest, as most plans have.
SETTINGS = {"size": 320, "meaning_size": 224, "crop": 256, "views": 1, "batch": 16, "learning_rate": 0.001}
EPOCHS = 3
SHIPPED = Path(__file__).parents[1] / "src/boxwood/models/recipes/auto_head.safetensors"


def write_corpus(voc, folder):
    """The photographs and the scenes, as one COCO data set."""
    dataset = read_dataset(voc)
    samples, classes = dataset.splits["trainval"], [*dataset.classes, BLOB]
    folder.mkdir(parents=True)
    pictures = []
    for sample in samples:
        shutil.copy(sample.path, folder)
        objects = list(zip(sample.truth.names, sample.truth.boxes, strict=True))
        pictures.append((sample.path.name, sample.width, sample.height, objects))
    random = np.random.default_rng(0)
    for make, count in SCENES.items():
        for number in range(count):
            scene, objects = make(samples, random)
            pictures.append((f"{make.__name__}-{number}.jpg", WIDTH, HEIGHT, objects))
            scene.save(folder / pictures[-1][0], quality=90)

    images, annotations = [], []
    for number, (name, width, height, objects) in enumerate(pictures):
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for label, box in objects:
            ids = {"id": len(annotations), "image_id": number, "category_id": classes.index(label)}
            annotations.append(ids | {"bbox": to_xywh(box).tolist()})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(labels))


def ship(model_path):
    """The head alone, in half precision."""
    model = read_model(model_path)
    head = {
        name: weight.astype(np.float16) if weight.dtype == np.float32 else weight
        for name, weight in model.weights.items()
        if name.startswith("head.")
    }
    SHIPPED.write_bytes(save(head, {"classes": json.dumps(model.description.classes)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("scratch", type=Path)
    arguments = parser.parse_args()
    corpus = arguments.scratch / "corpus"
    if not (corpus / "labels.json").exists():
        write_corpus(arguments.voc, corpus)
    first, second = arguments.scratch / "photographs", arguments.scratch / "scenes"
    if not (first / "model.safetensors").exists():
        boxwood.train(arguments.voc, out=first, train_split="trainval", time=FIRST_TIME, start_from="scratch")
    ship(
        boxwood.train(
            corpus, out=second, epochs=EPOCHS, settings=SETTINGS, start_from=first, overwrite=True
        ).path
    )
