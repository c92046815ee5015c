"""Damaged files give a sound data set or a clear error. BOXWOOD_FUZZ sets how many are tried."""

import json
import os
import random
import re

import pytest
from data.folders import CAT, YOLO_CAT, coco, make, voc

from boxwood.data.checks import check_dataset
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError

ROUNDS = int(os.environ.get("BOXWOOD_FUZZ", "120"))
SHAPE = {"x": 1, "y": 2, "width": 30, "height": 40, "rotation": 5, "rectanglelabels": ["cat"]}
SIZE = {"original_width": 200, "original_height": 100}
SEEDS = {
    "a.xml": voc(CAT, ("dog", 1, 2, 30, 40), filename="a.jpg"),
    "cvat.xml": '<annotations><image name="a.jpg" width="200" height="100"><box label="c" xtl="1" '
    'ytl="2" xbr="30" '
    'ybr="40" rotation="5"/><ellipse label="c" cx="9" cy="9" rx="3" ry="4"/><polygon '
    'label="d" points="1,2;30,4;5,60"/>'
    '</image><track label="c"><box frame="1" xtl="1" ytl="2" xbr="3" ybr="4"/></track></annotations>',
    "coco.json": json.dumps(coco({"a.jpg": [CAT], "b.jpg": [CAT]})).replace(
        '"bbox"', '"area": 9, "iscrowd": 0, "bbox"'
    ),
    "a.json": '{"shapes": [{"label": "c", "group_id": 1, "shape_type": "circle", "points": [[9, 9], '
    "[12, 13]]}], "
    '"imagePath": "a.jpg", "imageWidth": 200, "imageHeight": 100}',
    "studio.json": json.dumps(
        [
            {"annotations": [{"result": [{"id": "r", "value": SHAPE, **SIZE}]}], "data": {"image": "a.jpg"}},
            {"image": "b.jpg", "label": [SHAPE | SIZE]},
        ]
    ),
    "a.csv": "filename,width,height,class,xmin,ymin,xmax,ymax,split\n"
    'a.jpg,200,100,"c",1,2,30,40,train\nb.jpg,,,,,,,,val\n',
    "cell.csv": 'image,bbox\na.jpg,"[150, 60, 40, 30]"\n',
    "open.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,c,0.1,0.3,0.1,0.5,1\n",
    "a.txt": YOLO_CAT + "1 0.1 0.3 0.2 0.1 0.3 0.3\n",
    "data.yaml": "path: .\ntrain: [train.txt]\nval: images/val\nnames:\n  0: cat\n  1: dog\n",
    "obj.data": "train = data/train.txt\nnames = obj.names\n",
    "train.txt": "a.jpg\n./b.jpg\n",
    "splits.csv": "image,partition\na.jpg,train\nb.jpg,test\n",
    "sized.csv": "name,x,y,w,h\na.jpg,1,2,30,40\n",
    "a.jpg": None,
}
ODDITIES = [
    *b"nan inf -inf 1e308 -1e308 1e-320 0 -1 0.5 null true [] {} [[]] , ; : < & | .. /".split(),
    *rb""""" "nan" "inf" "x" " ' \u0000 \ud800""".split(),
    *(b"", b"\0", b"\xff", b"\n", b"\r", b"\t", b"9" * 5000, "²".encode()),
]


def damaged(data, chance):
    parts = re.findall(rb'"[\w.]*"|[\w.]+|.', data, re.DOTALL)
    for _ in range(chance.randint(1, 3)):
        values = [at for at, part in enumerate(parts[:400]) if len(part) > 1 or part.isalnum()]
        at = chance.choice(values) if values and chance.random() < 0.8 else chance.randrange(len(parts) + 1)
        parts[at : at + chance.choice([0, 1, 1, 1, 1, 1, 5, 10**6])] = [
            chance.choice(chance.choice([ODDITIES, parts]))
        ]
    return b"".join(parts)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SEEDS)
def test_damage(tmp_path, name):
    folder = make(tmp_path / "a/b/c", {"a.jpg": None, "b.jpg": None, name: SEEDS[name]})
    if name in ("data.yaml", "obj.data", "train.txt", "splits.csv", "a.jpg"):
        make(folder, {"a.txt": YOLO_CAT, "train.txt": SEEDS["train.txt"]})
    assert read_dataset(folder).samples
    clean, chance = (folder / name).read_bytes(), random.Random(name)
    for round in range(ROUNDS):
        (folder / name).write_bytes(damaged(clean, chance))
        try:
            dataset = read_dataset(folder, need_images=round % 2 == 0)
            findings = check_dataset(dataset)
        except BoxwoodError as error:
            assert str(folder) in str(error)
            continue
        json.dumps(findings.to_dict(), allow_nan=False)
        for sample in dataset.samples:
            x1, y1, x2, y2 = sample.truth.boxes.T
            assert (
                (x1 >= 0) & (x1 < x2) & (x2 <= sample.width) & (y1 >= 0) & (y1 < y2) & (y2 <= sample.height)
            ).all()
