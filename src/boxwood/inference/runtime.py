"""Running a graph and its weights on onnxruntime."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import onnx
from numpy.typing import NDArray

from boxwood.errors import BoxwoodError
from boxwood.parallel import usable_cores

# onnxruntime's own builds report to their maker, unless this is set before they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that had started it already

Weights = dict[str, NDArray[Any]]

PIXELS = "pixels"  # (1, H, W, 3) uint8 RGB
PROPOSALS = "proposals"  # (R, 4) float32 in canvas pixels, for a recipe that takes them
DETECTIONS = ("boxes", "scores", "labels")  # (D, 4) in canvas pixels, (D,), (D,); best first

# Of an int8 weight. One bit is left unused: processors without VNNI add pairs of products in 16 bits, which
# full-range weights overflow, so a model would otherwise score differently from one machine to the next.
LARGEST_WEIGHT = 63

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CROWDED_CALLS = 16  # a second session takes as long to open as several pictures, so a few do not get one
_raised = onnxruntime.capi.onnxruntime_pybind11_state  # its errors share no base class
GRAPH_ERRORS = (
    _raised.Fail,
    _raised.InvalidArgument,
    _raised.InvalidGraph,
    _raised.InvalidProtobuf,
    _raised.NotImplemented,
    _raised.RuntimeException,
)


def with_weights(graph: onnx.ModelProto, weights: Weights) -> onnx.ModelProto:
    """A complete ONNX model: each input that names a weight becomes that constant."""
    model = onnx.ModelProto()
    model.CopyFrom(graph)
    del model.graph.input[:]
    for value in graph.graph.input:
        if value.name in weights:
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights[value.name], value.name))
        else:
            model.graph.input.append(value)
    return model


def without_weights(model: onnx.ModelProto) -> tuple[onnx.ModelProto, Weights]:
    """The inverse of `with_weights`."""
    whole = model.graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in whole.initializer}
    inputs = [*whole.input, *map(onnx.helper.make_empty_tensor_value_info, weights)]
    return rebuilt(model, whole.node, inputs), weights


def rebuilt(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], inputs: Sequence[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    """A graph with the same outputs, made of other nodes and inputs."""
    graph = onnx.helper.make_graph(nodes, model.graph.name, inputs, model.graph.output)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def network_cores() -> int:
    return min(usable_cores(), 8)  # one picture's layers are too small to keep more busy


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures are raised; nothing need be logged
    # Idle threads would otherwise spin, and take the cores that decode the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(graph: onnx.ModelProto, weights: Weights, *, threads: int) -> onnxruntime.InferenceSession:
    return _session(with_weights(graph, weights).SerializeToString(), threads, [CPU])


def simplified(graph: onnx.ModelProto, weights: Weights) -> tuple[onnx.ModelProto, Weights]:
    """With constants worked out and batch norms folded into their convolutions, in standard operators."""
    options = _options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "simplified.onnx")
        onnxruntime.InferenceSession(with_weights(graph, weights).SerializeToString(), options, [CPU])
        model = onnx.load(options.optimized_model_filepath)
    del model.opset_import[:]  # it lists every domain that onnxruntime knows
    model.opset_import.extend(graph.opset_import)
    return without_weights(model)


class CpuNetwork:
    """A lone caller gets every core. When callers are many each gets one, which wastes none on waiting."""

    def __init__(self, graph: onnx.ModelProto, weights: Weights, cores: int) -> None:
        self._model = with_weights(graph, weights).SerializeToString()
        self._cores = cores
        self._sessions = {cores: _session(self._model, cores, [CPU])}
        self._lock = Lock()
        self._running = self._crowded_calls = 0

    def run(self, names: Sequence[str], inputs: Weights) -> list[NDArray[Any]]:
        with self._lock:
            crowded = 2 * self._running >= self._cores
            self._crowded_calls += crowded
            threads = 1 if crowded and self._crowded_calls > CROWDED_CALLS else self._cores
            if threads not in self._sessions:
                self._sessions[threads] = _session(self._model, threads, [CPU])
            self._running += 1
        try:
            return list(self._sessions[threads].run(names, inputs))
        finally:
            with self._lock:
                self._running -= 1


def cuda_session(
    graph: onnx.ModelProto, weights: Weights, device: str | None
) -> onnxruntime.InferenceSession | None:
    """A session on the GPU that `device` names. None for "cpu", or where it is None and no GPU works."""
    named = re.fullmatch(r"cpu|cuda(?::(\d+))?", device or "cuda")
    if not named:
        raise BoxwoodError(f"Prediction cannot run on {device!r}. Give cpu, cuda or a GPU such as cuda:1.")
    if device == "cpu":
        return None
    cause = "this onnxruntime has no CUDA. Install onnxruntime-gpu in its place"
    if CUDA in onnxruntime.get_available_providers():
        # TF32 would round to 10 bits and move boxes. The default search times every algorithm on each shape.
        options = {"device_id": int(named[1] or 0), "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        cause = "CUDA did not start. Check the driver, and that CUDA and cuDNN suit onnxruntime-gpu"
        try:
            with redirect_stdout(sys.stderr):  # it prints its troubles
                onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
                session = _session(
                    with_weights(graph, weights).SerializeToString(), 1, [(CUDA, options), CPU]
                )
            if CUDA in session.get_providers():
                return session
        except (RuntimeError, *GRAPH_ERRORS) as error:
            cause += f" ({error})"
    if device:
        raise BoxwoodError(f"Cannot predict on {device}: {cause}, or use the device cpu.")
    return None


def _session(model: bytes, threads: int, providers: list[Any]) -> onnxruntime.InferenceSession:
    # On any failure, the fallback would print to standard output and open the model again.
    return onnxruntime.InferenceSession(model, _options(threads), providers, enable_fallback=False)
