"""Kill a run with SIGKILL at random moments, resume it, and compare its weights with an unstopped run's.

python benchmarks/kill_and_resume.py auto fast-rcnn --kills 20

Each kill is of a fresh run with an empty cache. Checkpoints come several times a second, so that kills land
inside their writing too. Runs are forked, to import torch only once.
"""

import argparse
import multiprocessing
import os
import random
import runpy
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file

from boxwood.cli.main import app
from boxwood.training import checkpoints, run  # noqa: F401

LIGHT = ["--backbone", "mobilenetv3_large_100.ra_in1k", "--set", "frozen=true"]
draw_shapes = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "draw_shapes.py"))["draw_shapes"]


def train(recipe: str, data: Path, folder: Path) -> None:
    os.environ["BOXWOOD_CACHE"] = str(folder / "cache")
    checkpoints.SECONDS_BETWEEN_CHECKPOINTS = 0.4
    sys.stderr = (folder / "log").open("a")
    options = [
        "--model",
        recipe,
        "--size",
        "64",
        "--epochs",
        "3",
        "--seed",
        "1",
        "--set",
        "batch=4",
        "--resume",
    ]
    app(["train", str(data), "--out", str(folder / "run"), *options, *([] if recipe == "auto" else LIGHT)])


def attempt(recipe: str, data: Path, folder: Path, kill_after: float | None = None) -> float:
    """Moments are in CPU seconds since the run marked its folder. Returns the last one."""
    folder.mkdir(exist_ok=True)
    child = multiprocessing.get_context("fork").Process(target=train, args=(recipe, data, folder))
    child.start()
    watched, marked_at, moment = psutil.Process(child.pid), None, 0.0
    while child.is_alive():
        spent = sum(watched.cpu_times()[:2])
        if marked_at is None and (folder / "run" / "unfinished.json").exists():
            marked_at = spent
        moment = spent - (spent if marked_at is None else marked_at)
        if kill_after is not None and moment > kill_after:
            child.kill()
            child.join()
            return moment
        time.sleep(0.01)
    if child.exitcode:
        sys.exit((folder / "log").read_text())
    return moment


def stage_of(folder: Path) -> str:
    names = {path.name for path in (folder / "run").iterdir()}
    if "finished.json" in names:
        return "after finishing"
    if any(name.startswith(".") and name.endswith(".safetensors") for name in names):
        return "while writing"
    return "after a checkpoint" if "checkpoint.safetensors" in names else "before any checkpoint"


def weights(folder: Path) -> dict[str, np.ndarray]:
    return {
        key: each for key, each in load_file(folder / "run/model.safetensors").items() if key != "graph.onnx"
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--kills", type=int, default=20)
    arguments, chance, failed = parser.parse_args(), random.Random(0), False
    with tempfile.TemporaryDirectory() as scratch:
        data = draw_shapes(Path(scratch) / "shapes", 30)
        for recipe in arguments.recipes:
            whole, folder = Path(scratch) / recipe, Path(scratch) / "killed"
            length, stages, same = attempt(recipe, data, whole), Counter(), 0
            for kill in range(arguments.kills):  # one in each stretch, so that the short stages get theirs
                attempt(recipe, data, folder, length * (kill + chance.random()) / arguments.kills)
                stages[stage_of(folder)] += 1
                attempt(recipe, data, folder)
                ours, wanted = weights(folder), weights(whole)
                same += all(np.array_equal(ours[key], wanted[key]) for key in wanted)
                shutil.rmtree(folder)
            print(f"{recipe}: {same} of {arguments.kills} identical. Killed: {dict(stages)}", flush=True)
            failed |= same < arguments.kills
    sys.exit(failed)


if __name__ == "__main__":
    main()
