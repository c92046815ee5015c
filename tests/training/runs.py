"""What the tests of whole runs share."""

import json
import runpy
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from boxwood.training.loop import Learner
from boxwood.training.request import Request
from boxwood.training.start import start

draw_shapes = runpy.run_path(Path(__file__).parents[2] / "examples" / "draw_shapes.py")["draw_shapes"]

# The quickest network to build, for tests of what all recipes share.
LIGHT = {"backbone": "mobilenetv3_large_100.ra_in1k", "size": 64, "frozen": True, "batch": 4, "width": 16}


class Killed(BaseException):
    """Nothing in a run catches this, as nothing catches kill -9."""


def train(data, out, *, resume=False, overwrite=False, classes=None, started=0, **request):
    """As the command does, which does not open the model afterwards."""
    options = {"format": None, "classes": classes, "overwrite": overwrite, "resume": resume}
    return start(Request(**request), data, out, started=started, reopens=False, **options)


def train_light(data, out, settings=None, **options):
    return train(data, out, **{"recipe": "ssd-multi", "settings": LIGHT | (settings or {})} | options)


def before_steps(monkeypatch, act):
    """Call `act(learner, batch)` before every step."""
    step = Learner._step
    monkeypatch.setattr(Learner, "_step", lambda self, batch: (act(self, batch), step(self, batch)))


def weights_in(run, name="model.safetensors"):
    return {key: value for key, value in load_file(run / name).items() if key != "graph.onnx"}


def assert_same_model(run, other):
    np.testing.assert_equal(weights_in(run), weights_in(other))
    first, second = (json.loads((each / "metrics.json").read_text()) for each in (run, other))
    for key in ("losses", "validation", "threshold", "steps", "views"):
        assert first[key] == second[key]
