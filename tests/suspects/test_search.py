"""`check --suspects` end to end, on drawn pictures with spoilt labels."""

import json
import re
import runpy
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from data.folders import CAT, make, read, scene, voc
from PIL import Image, ImageOps

import boxwood
from boxwood import BoxwoodError
from boxwood.boxes import from_xywh, iou
from boxwood.data.splits import screened
from boxwood.suspects import judging
from boxwood.suspects.folds import make_folds
from boxwood.suspects.page import page_path

MARKUP = "<img src=x onerror='alert(1)'>"
draw_shapes = runpy.run_path(Path(__file__).parents[2] / "examples" / "draw_shapes.py")["draw_shapes"]


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    """The data set, and the picture, box and true class of each kind of fault."""
    data, faults = draw_shapes(tmp_path_factory.mktemp("data") / "shapes", 45), {}
    for split, kind in [("train", "missing"), ("test", "wrong_class")]:
        file = data / split / "_annotations.coco.json"
        labels = json.loads(file.read_text())
        labels["categories"][0]["name"] = MARKUP
        label = next(each for each in labels["annotations"] if each["category_id"] == 1)
        name = labels["images"][label["image_id"] - 1]["file_name"]
        faults[kind] = data / split / name, from_xywh(np.array([label["bbox"]]))
        label["category_id"] = 3
        if kind == "missing":
            labels["annotations"].remove(label)
        file.write_text(json.dumps(labels))
    return data, faults


@pytest.fixture(scope="module")
def searched(spoilt, tmp_path_factory):
    """The findings, and in order: each head's first weights, what it learnt and what it judged."""
    events, learn, detect = [], judging.Learner.learn, judging.detect

    def learning(learner, pools, *arguments):
        head = learner.network.head
        weights = sum(float(each.detach().double().sum()) for each in (*head.parameters(), *head.buffers()))
        events.append((weights, {pool.picture.sample.path for pool in pools}, set()))
        return learn(learner, pools, *arguments)

    def detecting(network, source, tiles):
        events[-1][2].add(tiles[0].picture.sample.path)
        return detect(network, source, tiles)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("work"))
        patch.setattr(judging.Learner, "learn", learning)
        patch.setattr(judging, "detect", detecting)
        before = set(spoilt[0].rglob("*"))
        findings = boxwood.check(spoilt[0], suspects=True, epochs=7, settings={"size": 128, "views": 1})
        assert set(spoilt[0].rglob("*")) == before
        assert list(Path().iterdir()) == [findings.page] == [Path("shapes-suspects.html")]
        yield findings, events


def test_spoilt_labels_of_any_split_come_first(spoilt, searched):
    for kind, (path, box) in spoilt[1].items():
        first = next(each for each in searched[0].suspects if each.kind == kind)
        assert (first.image, first.suggested) == (path, MARKUP)
        assert iou(np.array([first.box]), box) > 0.5


def test_each_picture_is_judged_by_a_fresh_head_that_did_not_learn_it(searched):
    findings, events = searched
    assert len(events) == 3 and len({weights for weights, _, _ in events}) == 1
    assert all(len(learnt | judged) == len(learnt) + len(judged) == 45 for _, learnt, judged in events)
    assert len(set().union(*(judged for _, _, judged in events))) == findings.judged == 45


def test_the_result_as_text_and_json(searched):
    findings = searched[0]
    content = json.loads(json.dumps(findings.to_dict()))
    assert (content["images"], content["judged"], content["page"]) == (45, 45, "shapes-suspects.html")
    assert content["suspects"][0].keys() == {"image", "kind", "box", "label", "suggested", "score"}
    assert re.search(
        rf"test/test-\d+.jpg \[.*\]: labelled triangle, looks like {re.escape(MARKUP)}", str(findings)
    )


def test_the_page_shows_each_suspect_and_keeps_markup_as_text(searched):
    findings, parser, tags, texts = searched[0], HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(findings.page.read_text(encoding="utf-8"))
    sources = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(sources) == len(findings.suspects) and all(each.startswith("data:") for each in sources)
    assert MARKUP in texts


def folds_of(root, pictures):
    """From each picture's name, pixels and one box."""
    files = {f"{name}.png": image for name, (image, _) in pictures.items()}
    dataset = read(root, files | {f"{name}.xml": voc(box) for name, (_, box) in pictures.items()})
    folds = make_folds(*screened(dataset, dataset.samples))
    return [{sample.path.stem for sample in fold.judged} for fold in folds]


def test_near_copies_share_a_fold_and_a_rare_class_is_spread(tmp_path):
    pictures = {f"a{seed}": (scene(seed), ("hen", *CAT[1:]) if seed < 3 else CAT) for seed in range(15)}
    pictures |= {f"b{seed}": (ImageOps.mirror(scene(seed)), CAT) for seed in range(15)}
    for fold in folds_of(tmp_path, pictures):
        assert len(fold) == 10 and len({name[1:] for name in fold}) == 5
        assert len(fold & {"a0", "a1", "a2"}) == 1


def test_a_fixed_cameras_pictures_are_divided(tmp_path):
    pictures = {str(seed): (Image.blend(scene(99), scene(seed), 0.15), CAT) for seed in range(18)}
    assert [len(fold) for fold in folds_of(tmp_path, pictures)] == [6, 6, 6]


def test_copies_of_one_picture_cannot_judge_each_other(tmp_path):
    with pytest.raises(BoxwoodError, match="too few distinct pictures"):
        folds_of(tmp_path, {str(number): (scene(0), CAT) for number in range(20)})


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("data/new.html", "inside the data set"),
        ("mine.html", "did not write it"),
        ("new", "ends in .html"),
        ("mine.html/new.html", "no writable folder"),
    ],
)
def test_a_bad_place_for_the_page_is_refused(tmp_path, out, message):
    make(tmp_path, {"data/a.jpg": None, "data/a.xml": voc(CAT), "mine.html": "<p>"})
    with pytest.raises(BoxwoodError, match=message):
        boxwood.check(tmp_path / "data", suspects=True, out=tmp_path / out)


def test_from_inside_the_data_set_the_page_goes_beside_it(tmp_path, monkeypatch):
    dataset = read(tmp_path / "cells", {"a.jpg": None, "a.xml": voc(CAT)})
    monkeypatch.chdir(dataset.root)
    assert page_path(None, Path(), dataset) == tmp_path / "cells-suspects.html"


def test_options_of_the_search_need_it(tmp_path):
    with pytest.raises(BoxwoodError, match="need --suspects"):
        boxwood.check(tmp_path, time="1m")


@pytest.mark.parametrize(("option", "status"), [("--json", 0), ("--suspects", 2)])
def test_a_plain_check_and_a_refusal_load_no_torch(tmp_path, option, status):
    data = make(tmp_path / "data", {"a.jpg": None, "a.xml": voc(CAT)})
    program = "import sys; sys.modules['torch'] = None; from boxwood.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "check", data, option], capture_output=True, cwd=tmp_path
    )
    assert done.returncode == status, done.stderr
