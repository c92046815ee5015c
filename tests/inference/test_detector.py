"""Opening models and sharing a detector, on the tiny saved model whose boxes are the halves of its canvas."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier
from unittest.mock import Mock

import msgspec
import numpy as np
import onnx
import pytest
from PIL import Image

import boxwood
from boxwood import BoxwoodError
from boxwood.inference import runtime
from boxwood.inference.model_file import as_onnx, read_model, write_model

TINY = Path(__file__).parents[1] / "saved_models" / "format-1.safetensors"


def red(level):
    return np.full((32, 64, 3), (level, 0, 0), np.uint8)


def level_of(found):
    return round(found.scores[0] / 0.9 * 255)


def changed(**fields):
    model = read_model(TINY)
    return replace(model, description=msgspec.structs.replace(model.description, **fields))


def test_either_kind_of_file_opens_under_any_name(tmp_path):
    (tmp_path / "a.bin").write_bytes(as_onnx(read_model(TINY)))
    (tmp_path / "b.onnx").write_bytes(TINY.read_bytes())
    assert [level_of(boxwood.load(file).predict(red(200))) for file in tmp_path.iterdir()] == [200, 200]


def test_a_file_cut_short_is_refused(tmp_path):
    file = tmp_path / "cut.onnx"
    whole = as_onnx(read_model(TINY))
    metadata = whole.index(b"learnt.sha256") - 12
    for length in *range(12), *range(12, metadata, 97), *range(metadata, len(whole)):
        file.write_bytes(whole[:length])
        with pytest.raises(BoxwoodError, match=r"cut\.onnx .* cut short"):
            boxwood.load(file)


def test_other_files_are_refused_for_what_they_are(tmp_path):
    foreign, unknown = (onnx.load_from_string(as_onnx(read_model(TINY))) for _ in range(2))
    foreign.producer_name = "pytorch"
    onnx.helper.set_model_props(foreign, {"names": "{0: 'person'}"})
    unknown.graph.node[0].op_type = "NotYetInvented"
    for content, message in [
        (b"\x08 is how ONNX starts", "not a Boxwood model"),
        (b"<html>404</html>", "not a Boxwood model"),
        (foreign.SerializeToString(), "Boxwood did not write"),
        (as_onnx(changed(format_version=99, preprocessing="new")), "Upgrade Boxwood"),
        (unknown.SerializeToString(), "onnxruntime cannot run"),
    ]:
        (tmp_path / "a.onnx").write_bytes(content)
        with pytest.raises(BoxwoodError, match=message):
            boxwood.load(tmp_path / "a.onnx")


def test_frames_come_in_order_from_an_endless_camera_that_reuses_its_array():
    def camera():
        frame = red(0)
        for level in itertools.count():
            frame[..., 0] = level % 256
            yield frame

    results = boxwood.load(TINY).predict_frames(camera(), threshold=0)
    assert [level_of(found) for found in itertools.islice(results, 100)] == list(range(100))


def test_every_frame_before_a_fault_gets_its_result():
    def cut_short():
        yield from map(red, range(5))
        raise BoxwoodError("cut short")

    levels = []
    with pytest.raises(BoxwoodError, match="cut short"):
        for found in boxwood.load(TINY).predict_frames(cut_short(), threshold=0):
            levels.append(level_of(found))
    assert levels == [0, 1, 2, 3, 4]


def test_one_file_or_picture_is_not_taken_for_frames():
    detector = boxwood.load(TINY)
    for one in "clip.mp4", Path("clip.mp4"), red(9), Image.fromarray(red(9)):
        with pytest.raises(BoxwoodError, match="read_video"):
            detector.predict_frames(one)
    assert list(map(level_of, detector.predict_frames(np.stack([red(7), red(9)]), 0))) == [7, 9]


def test_many_threads_each_get_their_own_answer(monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 2)
    monkeypatch.setattr(runtime, "CROWDED_CALLS", 0)
    detector = boxwood.load(TINY)
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda level: detector.predict(red(level), 0), range(256))
    assert list(map(level_of, found)) == list(range(256))


def test_callers_that_keep_overlapping_get_a_core_each(monkeypatch):
    together = Barrier(2)

    def session(model, threads, providers):
        return Mock(run=lambda names, meets: [threads, meets and together.wait(10)])

    monkeypatch.setattr(runtime, "_session", session)
    model = read_model(TINY)
    network = runtime.CpuNetwork(model.graph, model.weights, cores=2)
    with ThreadPoolExecutor(2) as pool:
        threads = [
            {result[0] for result in pool.map(network.run, [(), ()], [True, True])}
            for _ in range(runtime.CROWDED_CALLS + 1)
        ]
    assert (threads[0], threads[-1], network.run((), False)[0]) == ({2}, {1, 2}, 2)


def test_tiles_are_the_models_own_unless_replaced(tmp_path):
    write_model(changed(tile=(64, 32)), tmp_path / "model.safetensors")
    tiled, plain = boxwood.load(tmp_path), boxwood.load(TINY)
    picture = np.zeros((320, 640, 3), np.uint8)
    picture[:32, :32, 0] = 255  # fills half of the first tile, and next to nothing of the whole picture
    assert tiled.predict(picture).boxes.tolist() == [[4, 4, 28, 28]]
    assert len(tiled.predict(picture, tile=0)) == len(plain.predict(picture)) == 0
    assert len(plain.predict(picture, tile=32)) > 0
    for bad in -1, 8, 100.5, True, "640":
        with pytest.raises(BoxwoodError, match="A tile cannot be"):
            plain.predict_frames([], tile=bad)


@pytest.mark.parametrize("failure", [None, "falls back", "raises"])
def test_cuda_is_used_where_it_starts(monkeypatch, capsys, failure):
    asked, real = [], runtime._session

    def session(model, threads, providers):
        asked.append(providers[0])
        if failure == "raises" and providers != [runtime.CPU]:
            raise RuntimeError("no driver")
        started = [runtime.CPU] if failure else [runtime.CUDA, runtime.CPU]
        return Mock(run=real(model, threads, [runtime.CPU]).run, get_providers=lambda: started)

    monkeypatch.setattr(runtime, "_session", session)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CUDA, runtime.CPU])
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: print("Failed to load a library"))
    detector = boxwood.load(TINY)
    assert (detector.device, level_of(detector.predict(red(200)))) == ("cpu" if failure else "cuda", 200)
    assert boxwood.load(TINY, device="cpu").device == "cpu"
    if failure:
        with pytest.raises(BoxwoodError, match="CUDA did not start"):
            boxwood.load(TINY, device="cuda:1")
    else:
        boxwood.load(TINY, device="cuda:1")
    assert asked[-1][1]["device_id"] == 1
    assert not capsys.readouterr().out


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CPU])
    for device, message in ("cuda", "onnxruntime-gpu"), ("tpu", "Give cpu, cuda"):
        with pytest.raises(BoxwoodError, match=message):
            boxwood.load(TINY, device=device)


@pytest.mark.skipif(sys.platform != "linux", reason="looks where onnxruntime keeps its identifier on Linux")
def test_onnxruntimes_telemetry_is_off(tmp_path):
    own = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    program = [sys.executable, "-c", f"import boxwood; boxwood.load({str(TINY)!r})"]
    subprocess.run(program, env=own | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
