"""Prediction's speed against a YOLO's, both under onnxruntime on every usable core, in one run.

    python benchmarks/prediction_speed.py PICTURES --models A.onnx ... --peers YOLO640.onnx YOLO320.onnx
                                          [--yolo COMMAND] [--pictures N] [--repeats N]

One picture: the median from file to boxes, with the models taking turns. A peer gets its usual treatment,
with OpenCV: a letterbox, a score floor of 0.25 and suppression at IoU 0.7. With random weights it has
nothing to suppress, which favours it.

A folder: `predict_frames` over the same files. The time outside the network is that of the same with the
network's answers made beforehand. "Shared threads" is the folder with one session whose threads all callers
share, in place of a core each.

First answer: the whole `boxwood predict` command on one picture, against `yolo predict` with the first peer.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from unittest.mock import patch

import cv2
import numpy as np
import onnx

import boxwood
from boxwood.images import find_images
from boxwood.inference import runtime

CORES = runtime.network_cores()


def peer(file: Path) -> Callable[[Path], np.ndarray]:
    """A YOLO that takes (1, 3, S, S) and gives (1, 4 + classes, anchors), with boxes as centre and sides."""
    options = runtime.onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next in turn
    session = runtime.onnxruntime.InferenceSession(file, options, [runtime.CPU])
    [pixels] = session.get_inputs()
    side = pixels.shape[-1]

    def predict(picture: Path) -> np.ndarray:
        image = cv2.imread(str(picture))
        scale = side / max(image.shape[:2])
        height, width = (round(each * scale) for each in image.shape[:2])
        top, left = (side - height) // 2, (side - width) // 2
        canvas = np.full((side, side, 3), 114, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
        batch = np.ascontiguousarray(canvas.transpose(2, 0, 1)[None, ::-1]) * np.float32(1 / 255)
        [[columns]] = session.run(None, {pixels.name: batch})
        rows = columns[:, columns[4:].max(axis=0) > 0.25].T
        corners, sides, scores = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4], rows[:, 4:]
        boxes = np.hstack([corners, sides])
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores.max(axis=1), scores.argmax(axis=1), 0.25, 0.7)
        return (np.hstack([corners, corners + sides])[list(kept)[:300]] - [left, top] * 2) / scale

    return predict


def in_turns(jobs: Sequence[Callable], arguments: Sequence) -> list[float]:
    """Each job's median seconds, after one call to warm it."""
    seconds = [[] for _ in jobs]
    for argument in (arguments[0], *arguments):
        for job, times in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job(argument)
            times.append(time.perf_counter() - start)
    return [median(times[1:]) for times in seconds]


def one_picture(detectors: list, peers: list[Path], pictures: list[Path]) -> None:
    seconds = in_turns([*(each.predict for each in detectors), *map(peer, peers)], pictures)
    print("One picture:")
    for path, own in zip([*(each.path for each in detectors), *peers], seconds, strict=True):
        theirs = zip(peers, seconds[len(detectors) :], strict=True)
        ratios = "".join(
            f", {other / own:.2f}× as fast as {file.name}" for file, other in theirs if file != path
        )
        print(f"  {path}: {1000 * own:.1f} ms{ratios}")


def folder(detector: boxwood.Detector, pictures: list[Path], repeats: int) -> None:
    network = detector._network
    answers = cycle(
        [
            network.run(runtime.DETECTIONS, each)
            for picture in pictures
            for each in detector.network_inputs(picture)
        ]
    )

    def whole(_: int) -> None:
        list(detector.predict_frames(pictures))

    def without_network(_: int) -> None:
        with patch.object(network, "run", lambda *_: next(answers)):
            whole(_)

    def shared_threads(_: int) -> None:
        with patch.object(runtime, "CROWDED_CALLS", np.inf):
            whole(_)

    total, outside, shared = in_turns([whole, without_network, shared_threads], range(repeats))
    print(
        f"  {detector.path}: {1000 * total / len(pictures):.1f} ms a picture, {outside / total:.0%} of it "
        f"outside the network; {1000 * shared / len(pictures):.1f} ms with shared threads"
    )


def first_answer(models: list[Path], yolo: str, peer_file: Path, picture: Path, repeats: int) -> None:
    program = Path(sys.executable).with_name("boxwood")
    commands = [[program, "predict", "--model", model, picture] for model in models]
    side = onnx.load(peer_file).graph.input[0].type.tensor_type.shape.dim[-1].dim_value
    commands.append(
        [yolo, "predict", f"model={peer_file}", f"source={picture}", f"imgsz={side}", "save=False"]
    )

    def run(command: list, _: int) -> None:
        subprocess.run(command, check=True, capture_output=True)

    *seconds, theirs = in_turns([partial(run, command) for command in commands], range(repeats))
    print(f"First answer, against yolo's {theirs:.2f} s:")
    for model, own in zip(models, seconds, strict=True):
        print(f"  {model}: {own:.2f} s, {own / theirs:.0%} of that")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, metavar="PICTURES")
    parser.add_argument("--models", type=Path, nargs="+", required=True)
    parser.add_argument("--peers", type=Path, nargs="+", required=True)
    parser.add_argument("--yolo", help="the peer's own command")
    parser.add_argument("--pictures", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    pictures = find_images(options.folder)[: options.pictures]
    print(f"{len(pictures)} pictures, {CORES} cores, onnxruntime {runtime.onnxruntime.__version__}")
    detectors = [boxwood.load(model, device="cpu") for model in options.models]
    one_picture(detectors, options.peers, pictures)
    print("A folder:")
    for detector in detectors:
        folder(detector, pictures, options.repeats)
    if options.yolo:
        first_answer(options.models, options.yolo, options.peers[0], pictures[0], options.repeats)


if __name__ == "__main__":
    main()
