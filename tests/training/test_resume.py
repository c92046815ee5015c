"""Stopping, failing and going on. benchmarks/kill_and_resume.py does the same with real kills."""

import copy
import errno
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from training.runs import Killed, assert_same_model, before_steps, draw_shapes, train, train_light, weights_in

import boxwood
from boxwood import BoxwoodError
from boxwood.models import team
from boxwood.models.graph import weights_of
from boxwood.training import checkpoints, rounds
from boxwood.training.loop import Learner


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return draw_shapes(
        tmp_path_factory.mktemp("data") / "shapes", 30
    )  # 24 to train on, of which 2 are held out


@pytest.fixture(scope="module")
def whole(shapes, tmp_path_factory):
    """A run of 12 steps that nothing stopped."""
    return Path(train_light(shapes, tmp_path_factory.mktemp("whole"), epochs=2).run)


@pytest.fixture
def finished(whole, tmp_path):
    return Path(shutil.copytree(whole, tmp_path / "finished"))


def kill_before(monkeypatch, *steps):
    """Once at each of those steps, with a checkpoint just saved."""
    left, pause = set(steps), checkpoints.Keeper.pause

    def pause_then_die(keeper):
        pause(keeper)
        if (step := len(keeper.learner.losses)) in left:
            left.remove(step)
            keeper.save()
            raise Killed

    monkeypatch.setattr(checkpoints.Keeper, "pause", pause_then_die)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("auto", {"size": 64, "batch": 4}),
        (
            "faster-rcnn",
            {"backbone": "resnet18.a1_in1k", "size": 64, "batch": 4, "regions": 8, "trained_from": 32},
        ),
    ],
)
def test_a_run_killed_before_and_after_validation_ends_with_the_same_weights(
    shapes, tmp_path, monkeypatch, recipe, settings
):
    request = {"recipe": recipe, "settings": settings, "epochs": 3, "seed": 5}
    train(shapes, tmp_path / "whole", **request)
    kill_before(monkeypatch, 7, 17)
    with pytest.raises(Killed):
        train(shapes, tmp_path / "run", **request)
    assert boxwood.load(tmp_path / "run" / "checkpoint.safetensors").description.recipe == recipe
    with pytest.raises(Killed):
        train(shapes, tmp_path / "run", resume=True, **request)
    train(shapes, tmp_path / "run", resume=True)  # what is not given again is remembered
    assert_same_model(tmp_path / "run", tmp_path / "whole")
    assert {path.name for path in (tmp_path / "run").iterdir()} == {
        "model.safetensors",
        "metrics.json",
        "report.html",
        "finished.json",
    }


def test_rounds_give_the_same_weights_whatever_the_cache_and_wherever_they_stop(
    shapes, tmp_path, monkeypatch
):
    monkeypatch.setattr(rounds, "ROUND_BYTES", 1)  # rounds of 16 views
    learnt = []
    before_steps(
        monkeypatch, lambda _, batch: learnt.append({each.picture.sample.path.name for each in batch})
    )
    record = train_light(shapes, tmp_path / "whole", epochs=6)
    assert record.views == 48 and record.steps == 36
    assert len(set().union(*learnt[:12])) <= 16 and len(set().union(*learnt)) == 24

    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BOXWOOD_CACHE_GB", "0.00005")
    kill_before(monkeypatch, 12, 17)
    for _ in range(2):
        with pytest.raises(Killed):
            train_light(shapes, tmp_path / "run", epochs=6, resume=True)
    train_light(shapes, tmp_path / "run", epochs=6, resume=True)
    assert_same_model(tmp_path / "run", tmp_path / "whole")
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache" / "features").iterdir()) <= 50_000


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_leaves_a_model_and_loses_no_step(shapes, whole, tmp_path, monkeypatch, number, ending):
    steps, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(learner, _):
        steps.append(len(learner.losses))
        if len(steps) == 5:
            signal.raise_signal(number)

    before_steps(monkeypatch, interrupt)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ending):
        train_light(shapes, None, epochs=2)
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert len(boxwood.load("runs/shapes").predict(shapes / "test" / "test-001.jpg", 0)) > 0
    with pytest.raises(BoxwoodError, match="--resume to continue"):
        train_light(shapes, Path("runs/shapes"), epochs=2)
    with pytest.raises(BoxwoodError, match="Let it finish"):
        train_light(shapes, None, epochs=3, resume=True)
    train(shapes, None, resume=True)
    assert steps == list(range(12))
    assert_same_model(tmp_path / "runs" / "shapes", whole)


def test_a_checkpoint_is_not_overwritten_by_a_run_that_starts_from_it(shapes, whole, tmp_path):
    checkpoint = shutil.copy(whole / "model.safetensors", tmp_path / "checkpoint.safetensors")
    with pytest.raises(BoxwoodError, match="would delete"):
        train(shapes, tmp_path, start_from=str(checkpoint), overwrite=True, epochs=1)
    assert checkpoint.exists()


def test_a_process_lost_after_the_end_is_one_message(shapes, tmp_path, monkeypatch):
    def lost():
        raise BoxwoodError("Another process has ended.")

    monkeypatch.setattr(team, "wait_for_all", lost)
    with pytest.raises(BoxwoodError, match="has ended"):
        train_light(shapes, tmp_path, epochs=1)
    assert (tmp_path / "finished.json").exists()


def test_a_finished_run_is_extended_to_a_new_total_once(shapes, whole, finished, monkeypatch):
    starts = []
    before_steps(
        monkeypatch, lambda learner, _: starts.append(copy.deepcopy(weights_of(learner.network.head)))
    )
    assert train(shapes, finished, resume=True, epochs=2).steps == 12 and not starts
    for _ in range(2):
        assert train(shapes, finished, resume=True, epochs=3).steps == len(starts) == 6
    earlier = weights_in(whole)
    np.testing.assert_equal(starts[0], {name: earlier[f"head.{name}"] for name in starts[0]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "with --seed 0, not with 1"),
        ({"recipe": "auto"}, "with --model ssd-multi"),
        ({"settings": {"size": 96}}, "size=64, not 96"),
        ({"classes": "circle"}, "without --classes"),
        ({"epochs": 1}, "give the new total"),
        ({"overwrite": True}, "only one"),
    ],
)
def test_changed_settings_are_named(shapes, finished, change, message):
    with pytest.raises(BoxwoodError, match=message):
        train(shapes, finished, resume=True, **change)


def test_changed_data_is_named_and_moved_data_is_not(shapes, finished, tmp_path):
    data = Path(shutil.copytree(shapes, tmp_path / "moved"))
    assert train(data, finished, resume=True).steps == 12
    Image.new("RGB", (320, 240)).save(data / "train" / "train-002.jpg")
    file = data / "train" / "_annotations.coco.json"
    labels = json.loads(file.read_text())
    labels["annotations"][0]["bbox"][0] += 1
    file.write_text(json.dumps(labels))
    with pytest.raises(
        BoxwoodError, match=r"pixels \(train/train-002.jpg\); 1 with other labels.*train-001.jpg"
    ):
        train(data, finished, resume=True, epochs=4)


def test_a_loss_that_is_not_finite_names_its_pictures_and_leaves_the_last_good_model(
    shapes, tmp_path, monkeypatch
):
    seen, loss = [], Learner.loss

    def spoilt(learner, batch):
        if len(learner.losses) == 6:
            with torch.no_grad():
                next(learner.network.head.parameters()).fill_(torch.nan)
        return loss(learner, batch)

    def note(learner, batch):
        seen.append((batch, next(learner.network.head.parameters()).detach().clone()))

    monkeypatch.setattr(Learner, "loss", spoilt)
    before_steps(monkeypatch, note)
    with pytest.raises(BoxwoodError, match="last good model, of 5 steps") as failure:
        train_light(shapes, tmp_path, epochs=2)
    assert all(example.picture.sample.path.name in str(failure.value) for example in seen[6][0])
    weights = weights_in(tmp_path).values()
    assert all(np.isfinite(each).all() for each in weights)
    assert any(np.array_equal(each, seen[5][1].numpy()) for each in weights)


def test_bad_gradients_in_the_last_step_are_not_saved(shapes, whole, finished, monkeypatch):
    def spoil(learner, _):
        if len(learner.losses) == 5:
            learner.network.trainable()[0].register_hook(lambda gradient: gradient * torch.nan)

    before_steps(monkeypatch, spoil)
    with pytest.raises(BoxwoodError, match=r"earlier model .* is as it was"):
        train_light(shapes, finished, epochs=1, overwrite=True)
    assert_same_model(finished, whole)


def test_a_full_disk_is_named_and_leaves_the_earlier_run_whole(shapes, whole, finished, monkeypatch):
    write = Path.write_bytes

    def write_a_little(path, content):
        write(path, content[:50_000])
        if len(content) > 50_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_a_little)
    with pytest.raises(BoxwoodError, match=r"model\.safetensors: No space left on device"):
        train_light(shapes, finished, epochs=1, overwrite=True)
    assert_same_model(finished, whole)
    assert sorted(path.name for path in finished.iterdir()) == sorted(path.name for path in whole.iterdir())
