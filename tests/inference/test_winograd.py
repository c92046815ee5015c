import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

from boxwood.inference.runtime import PIXELS, open_session
from boxwood.inference.winograd import PLAIN, with_fast_convolutions
from boxwood.views import FixedCanvas

RANDOM = np.random.default_rng(0)
WEIGHTS = {"kernel": RANDOM.normal(0, 0.03, (256, 128, 3, 3)).astype("f"), "bias": RANDOM.random(256, "f")}


def convolution(inputs=("kernel", "bias"), **changes):
    node = onnx.helper.make_node("Conv", [PIXELS, *inputs], ["result"], **PLAIN | changes)
    *values, result = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in (*node.input, "result")
    )
    graph = onnx.helper.make_graph([node], "one convolution", values, [result])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=9)


@pytest.mark.parametrize("inputs", [("kernel",), ("kernel", "bias")])
def test_the_rewritten_graph_equals_torch_at_any_size(inputs):
    graph, weights = with_fast_convolutions(convolution(inputs), WEIGHTS, FixedCanvas(32, 32))
    assert "Conv" not in {node.op_type for node in graph.graph.node}
    session = open_session(graph, weights, threads=1)
    for count, height, width in (1, 1, 1), (1, 8, 12), (2, 5, 7), (1, 14, 3):
        maps = RANDOM.normal(size=(count, 128, height, width)).astype("f")
        expected = functional.conv2d(*map(torch.tensor, (maps, *map(WEIGHTS.get, inputs))), padding=1)
        np.testing.assert_allclose(session.run(None, {PIXELS: maps})[0], expected, atol=2e-4)


def test_other_convolutions_and_small_maps_are_left_alone():
    for graph, side in (
        (convolution(), 16),
        (convolution(strides=[2, 2]), 99),
        (convolution(dilations=[2, 2]), 99),
    ):
        assert with_fast_convolutions(graph, WEIGHTS, FixedCanvas(side, side))[0] is graph
