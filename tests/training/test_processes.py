"""Two processes under torchrun against one. benchmarks/several_machines.py adds a network and a kill."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from training.runs import LIGHT, draw_shapes, weights_in

HERE = Path(__file__).parent
GENTLE = {"solver": "sgd", "batch": 3}  # Adam's first steps would magnify rounding in gradients near zero
REQUESTS = {
    "auto": {"settings": {"size": 96, "batch": 11}},
    "faster-rcnn": {
        "settings": GENTLE
        | {"backbone": LIGHT["backbone"], "size": 64, "frozen": True, "measure_offsets": True}
    },
    "ssd-grid": {"settings": LIGHT | GENTLE | {"size": 96}},
    "retinanet": {"settings": LIGHT | GENTLE | {"depth": 1}},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    data = draw_shapes(folder / "shapes", 41)  # 33 to train on, of which 3 are held out
    requests = {name: request | {"recipe": name, "epochs": 1} for name, request in REQUESTS.items()}
    path = os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    for name, launcher in {"one": [], "two": torchrun}.items():
        command = [
            sys.executable,
            *launcher,
            HERE / "in_float32.py",
            data,
            folder / name,
            json.dumps(requests),
        ]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}, check=True)
    return folder


@pytest.mark.parametrize("recipe", REQUESTS)
def test_two_processes_learn_and_score_as_one_does(runs, recipe):
    one, two = (runs / name / "0" / recipe for name in ("one", "two"))
    alone, together = (json.loads((run / "metrics.json").read_text()) for run in (one, two))
    assert together["losses"] == pytest.approx(alone["losses"], rel=1e-3)
    assert together["validation"]["pictures"] == alone["validation"]["pictures"] == 3
    assert together["validation"]["scores"]["ap"] == pytest.approx(
        alone["validation"]["scores"]["ap"], abs=1e-3
    )
    for (name, weight), other in zip(weights_in(one).items(), weights_in(two).values(), strict=True):
        # The median, since rounding can switch one ReLU, and so move a whole channel.
        assert np.median(np.abs(weight - other.astype(float)) / (1.0 + np.abs(weight))) < 3e-5, name


def test_they_share_the_features_and_one_writes(runs):
    alone, first, second = (
        int((runs / name).read_text()) for name in ("one/computed-0", "two/computed-0", "two/computed-1")
    )
    assert first + second == alone and abs(first - second) <= 2 * len(REQUESTS)
    assert not (runs / "two" / "1").exists()
