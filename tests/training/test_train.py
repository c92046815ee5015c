"""The main job, end to end, on drawn pictures."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from training.runs import LIGHT, assert_same_model, before_steps, draw_shapes, train_light

import boxwood
from boxwood import BoxwoodError
from boxwood.data.reading import read_dataset
from boxwood.models.pretrained import fetch_weights
from boxwood.training import phases
from boxwood.training.run_folder import run_folder

QUICK = {"epochs": 1, "size": 64}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return draw_shapes(tmp_path_factory.mktemp("data") / "shapes", 60)


@pytest.fixture(scope="module")
def detector(shapes, tmp_path_factory):
    return boxwood.train(shapes, out=tmp_path_factory.mktemp("run"), epochs=12, size=160)


def metrics_of(detector):
    return json.loads(detector.path.with_name("metrics.json").read_text())


def command(*arguments, **options):
    program = [sys.executable, "-c", "from boxwood.cli.main import main; main()"]
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, **options)


def test_it_learns(detector, shapes):
    assert boxwood.evaluate(detector, shapes, split="test").ap50 > 0.9


def test_held_out_pictures_are_scored_and_then_learnt(detector):
    metrics = metrics_of(detector)
    assert metrics["pictures"] == 48
    assert metrics["validation"]["before_learning_them"]
    assert 0 < metrics["validation"]["pictures"] < 10
    assert "missed" in metrics["validation"]["errors"] and detector.path.with_name("report.html").is_file()


def test_which_pictures_are_learnt_and_when(shapes, tmp_path, monkeypatch):
    events, detect_on = [], phases.detect_on

    def validate(samples, *others):
        events.extend([None, {sample.path.name for sample in samples}])
        return detect_on(samples, *others)

    before_steps(
        monkeypatch, lambda _, batch: events.append({each.picture.sample.path.name for each in batch})
    )
    monkeypatch.setattr(phases, "detect_on", validate)
    boxwood.train(shapes, out=tmp_path, epochs=8, size=64)
    moment = events.index(None)
    before, held, after = (
        set().union(*events[:moment]),
        events[moment + 1],
        set().union(*events[moment + 2 :]),
    )
    assert held and not held & before and held <= after
    assert before | after == {path.name for path in (shapes / "train").glob("*.jpg")}  # background ones too


def test_a_path_an_image_and_an_array_give_the_same(detector, shapes):
    path = shapes / "test" / "test-001.jpg"
    first = detector.predict(path)
    assert len(first) > 0
    with Image.open(path) as image:
        for source in (str(path), image, np.asarray(image)):
            found = detector.predict(source)
            np.testing.assert_array_equal(found.boxes, first.boxes)
            np.testing.assert_array_equal(found.scores, first.scores)


@pytest.mark.parametrize("size", [(1, 1), (4000, 30), (30, 4000)])
def test_boxes_stay_on_pictures_of_any_shape(detector, size):
    boxes = detector.predict(Image.effect_noise(size, 60), threshold=0).boxes
    assert ((boxes >= 0) & (boxes <= size * 2)).all()


def test_the_saved_model_scores_what_validation_reported(shapes, tmp_path):
    shutil.copytree(shapes / "train", tmp_path / "data" / "train")
    shutil.copytree(shapes / "test", tmp_path / "data" / "valid")
    detector = boxwood.train(tmp_path / "data", out=tmp_path / "run", epochs=4, size=128)
    validation = metrics_of(detector)["validation"]
    assert not validation["before_learning_them"]
    assert boxwood.evaluate(detector, tmp_path / "data").ap == pytest.approx(
        validation["scores"]["ap"], abs=0.005
    )


def test_epochs_and_a_seed_repeat_exactly_with_or_without_the_cache(shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "cache"))
    first, second = (
        load_file(boxwood.train(shapes, out=tmp_path / run, seed=3, **QUICK).path) for run in "ab"
    )
    assert all(np.array_equal(first[name], second[name]) for name in first if name != "graph.onnx")


def test_the_one_file_predicts_in_a_new_process_without_torch_or_any_cache(detector, shapes, tmp_path):
    picture = shapes / "test" / "test-001.jpg"
    script = (
        "import sys; sys.modules['torch'] = sys.modules['huggingface_hub'] = None\n"
        "import boxwood; print(boxwood.load(sys.argv[1]).predict(sys.argv[2]).scores.tolist())"
    )
    alone = shutil.copy(detector.path, tmp_path / "renamed.safetensors")
    empty = os.environ | {"HF_HOME": str(tmp_path / "none"), "BOXWOOD_CACHE": str(tmp_path / "none")}
    output = subprocess.check_output([sys.executable, "-c", script, alone, picture], env=empty)
    assert json.loads(output) == detector.predict(picture).scores.tolist()


def test_a_run_continues_from_an_earlier_one_with_other_classes(detector, shapes, tmp_path):
    choice = {"triangle": "triangle", "circle": "circle"}
    later = boxwood.train(shapes, out=tmp_path, start_from=detector.path, classes=choice, epochs=1, size=160)
    assert set(later.classes) == set(choice)
    assert boxwood.evaluate(later, shapes, classes=choice).ap50 > 0.85


def test_one_picture_is_enough_to_train(shapes, tmp_path):
    (tmp_path / "one").mkdir()
    shutil.copy(shapes / "train" / "train-001.jpg", tmp_path / "one" / "a.jpg")
    (tmp_path / "one" / "labels.csv").write_text(
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,thing,10,10,90,90\n"
    )
    detector = boxwood.train(tmp_path / "one", out=tmp_path / "run", **QUICK)
    assert detector.classes == ("thing",)
    assert metrics_of(detector)["validation"] is None


def test_the_command_inside_a_data_set_writes_beside_it_and_prints_only_json(shapes):
    before = sorted(shapes.rglob("*"))
    done = command("train", ".", "--epochs", 1, "--size", 64, "--set", "batch=4", "--json", cwd=shapes)
    assert json.loads(done.stdout)["settings"]["batch"] == 4
    assert "Validation: AP" in done.stderr and "Next: boxwood predict" in done.stderr
    assert (shapes.parent / "runs" / "shapes" / "model.safetensors").is_file()
    assert sorted(shapes.rglob("*")) == before


def test_with_no_model_it_finds_everyday_objects():
    from skimage import data

    everyday = boxwood.load()
    assert everyday.predict(data.chelsea()).names[0] == "cat"
    assert everyday.predict(data.astronaut()).names[0] == "person"
    assert len(everyday.classes) == 20


def test_a_run_is_replaced_only_on_request(detector, shapes, tmp_path):
    shutil.copy(detector.path, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BoxwoodError, match="--overwrite"):
        boxwood.train(shapes, out=tmp_path, **QUICK)
    assert boxwood.train(shapes, out=tmp_path, overwrite=True, **QUICK).description.settings["size"] == 64
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "1s"}, "too short"),
        ({"time": "1m", "epochs": 2}, "only one"),
        ({"epochs": 0}, "1 or more"),
        ({"seed": -1}, "seed"),
        ({"model": "yolo"}, "Choose from: auto"),
        ({"backbone": "resnet19"}, "no pretrained backbone"),
        ({"settings": {"colour": 1}}, "no setting 'colour'"),
        ({"settings": {"batch": "many"}}, "batch=many"),
        ({"size": 5}, "size=5"),
        ({"train_split": "test"}, "never sees"),
        ({"device": "abacus"}, "--device cpu"),
        ({"start_from": "nowhere"}, "no model at"),
        ({"model": "ssd300", "prefer": "speed"}, "--prefer chooses among auto"),
        ({"backbone": "resnet18.safetensors"}, "no file resnet18"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(shapes, tmp_path, options, message):
    with pytest.raises(BoxwoodError, match=message):
        boxwood.train(shapes, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_it_will_not_write_into_the_data_set(shapes):
    with pytest.raises(BoxwoodError, match="inside the data set"):
        boxwood.train(shapes, out=shapes / "run", **QUICK)


def test_a_missing_backbone_while_offline_is_one_message(shapes, tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    done = command("train", shapes, "--out", tmp_path / "run", env=offline)
    assert done.returncode == 2
    assert "needs a network" in done.stderr and "Traceback" not in done.stderr


def test_a_backbone_from_a_file_gives_the_same_model_and_needs_no_hub(shapes, tmp_path, monkeypatch):
    train_light(shapes, tmp_path / "by name", epochs=1)
    file = shutil.copy(fetch_weights(LIGHT["backbone"]), tmp_path / f"{LIGHT['backbone']}.safetensors")
    monkeypatch.delattr("boxwood.models.pretrained.try_to_load_from_cache")
    train_light(shapes, tmp_path / "by file", {"backbone": file}, epochs=1)
    assert_same_model(tmp_path / "by file", tmp_path / "by name")
    for name, message in ("mine", "which network it holds"), ("resnet18.a1_in1k", "Cannot read the weights"):
        misnamed = shutil.copy(file, tmp_path / f"{name}.safetensors")
        with pytest.raises(BoxwoodError, match=message):
            train_light(shapes, tmp_path / "run", {"backbone": misnamed}, epochs=1)


def test_files_that_are_no_model_are_refused(detector, tmp_path):
    content = detector.path.read_bytes()
    (tmp_path / "short").write_bytes(content[: len(content) // 2])
    (tmp_path / "text").write_text("hello")
    save_file({"weight": np.zeros(1)}, tmp_path / "foreign")
    for name in ("short", "text", "foreign"):
        with pytest.raises(BoxwoodError, match="not a Boxwood model"):
            boxwood.load(tmp_path / name)
    with safe_open(detector.path, "numpy") as file:
        save_file({"weight": np.zeros(1)}, tmp_path / "newer", file.metadata() | {"format_version": "2"})
    with pytest.raises(BoxwoodError, match="Upgrade"):
        boxwood.load(tmp_path / "newer")


def test_pictures_that_an_earlier_model_learnt_are_not_scored(detector, shapes, tmp_path):
    later = boxwood.train(shapes, out=tmp_path, start_from=detector.path, **QUICK)
    assert metrics_of(later)["validation"] is None
    assert later.threshold == detector.threshold


def test_a_later_run_keeps_the_users_settings_and_plans_the_rest_again(shapes, tmp_path):
    first = boxwood.train(shapes, out=tmp_path / "a", settings={"gradient_limit": np.int64(7)}, **QUICK)
    later = boxwood.train(
        shapes, out=tmp_path / "b", start_from=first.path, epochs=1, settings={"meaning_size": 64}
    )
    assert later.description.settings["gradient_limit"] == 7
    assert later.description.settings["size"] > QUICK["size"]


def test_a_folder_that_another_run_is_writing_is_refused(shapes, tmp_path):
    with (
        run_folder(tmp_path / "run", shapes, read_dataset(shapes), overwrite=False),
        pytest.raises(BoxwoodError, match="Another run"),
    ):
        boxwood.train(shapes, out=tmp_path / "run", overwrite=True, **QUICK)


def test_a_batch_beyond_the_memory_is_refused(shapes, tmp_path):
    with pytest.raises(BoxwoodError, match="--set batch="):
        boxwood.train(shapes, out=tmp_path, settings={"batch": 10**7}, **QUICK)
