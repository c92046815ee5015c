"""Running a graph and its weights on onnxruntime."""

from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray

Weights = dict[str, NDArray[Any]]

PIXELS = "pixels"  # (1, H, W, 3) uint8 RGB
PROPOSALS = "proposals"  # (R, 4) float32 in canvas pixels, for a recipe that takes them
DETECTIONS = ("boxes", "scores", "labels")  # (D, 4) in canvas pixels, (D,), (D,); best first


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


def open_session(graph: onnx.ModelProto, weights: Weights, *, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures are raised; nothing need be logged
    # Idle threads would otherwise spin, and take the cores that decode the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = with_weights(graph, weights).SerializeToString()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
