"""The rewriting, on a graph with a shared kernel, a ReLU, a dead channel and a fully connected layer."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from boxwood.exporting.int8 import Calibration
from boxwood.inference.model_file import SavedModel
from boxwood.inference.runtime import open_session, with_weights, without_weights

GRAPH = """
<ir_version: 9, opset_import: ["": 20]>
small (float[N, 32, 4, 4] maps) => (float[N, 128] result) {
    first = Conv<pads=[1, 1, 1, 1]>(maps, shared, bias)
    positive = Relu(first)
    second = Conv<pads=[1, 1, 1, 1]>(positive, shared, bias)
    third = Conv<pads=[1, 1, 1, 1], group=32>(second, depthwise)
    rows = Flatten(third)
    result = Gemm<transB=1>(rows, dense)
}
"""
RANDOM = np.random.default_rng(0)
SHAPES = {"shared": (32, 32, 3, 3), "bias": (32,), "depthwise": (32, 1, 3, 3), "dense": (128, 512)}
WEIGHTS = {name: RANDOM.normal(0, 0.1, shape).astype("f") for name, shape in SHAPES.items()}
WEIGHTS["shared"][0] = 0
MAPS = {"maps": RANDOM.normal(0.5, 1, (16, 32, 4, 4)).astype("f")}


def model(weights=WEIGHTS):
    whole = onnx.parser.parse_model(GRAPH)
    whole.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in weights.items())
    return SavedModel(None, *without_weights(whole))


def run(model, inputs=MAPS):
    return open_session(model.graph, model.weights, threads=1).run(None, inputs)[0]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("chosen", [[0], [1], [2], [0, 1, 2]])
def test_any_choice_of_layers_stays_close_to_floating_point(chosen):
    calibration = Calibration(model(), [MAPS])
    assert sorted(layer.result for layer in calibration.layers) == ["positive", "result", "second"]
    small = calibration.model_with([calibration.layers[index] for index in chosen])
    assert 0 < error(run(small), run(model())) < 0.04
    assert run(small, {"maps": MAPS["maps"][:0]}).shape == (0, 128)  # a picture may have no region


def test_it_is_standard_onnx_and_cannot_overflow_without_vnni():
    calibration = Calibration(model(), [MAPS])
    small = calibration.model_with(calibration.layers)
    whole = with_weights(small.graph, small.weights)
    onnx.checker.check_model(whole, full_check=True)
    assert error(run(small), ReferenceEvaluator(whole).run(None, MAPS)[0]) < 0.01
    assert not {"shared", "dense"} & small.weights.keys()
    largest = max(np.abs(each).max() for each in small.weights.values() if each.dtype == np.int8)
    assert 2 * 255 * int(largest) <= np.iinfo(np.int16).max


def test_layers_whose_range_one_channel_takes_are_ranked_last():
    bias = WEIGHTS["bias"].copy()
    bias[0] = -300  # the ReLU hides this from the first layer, but not from the second
    assert Calibration(model(WEIGHTS | {"bias": bias}), [MAPS]).layers[0].result == "positive"
