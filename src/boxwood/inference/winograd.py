"""Faster 3 × 3 convolutions on a CPU, by Winograd's method (Lavin and Gray 2015, arXiv 1509.09308).

A 4 × 4 tile of outputs takes 144 multiplications for each pair of channels. In the right basis it takes 36,
and changing basis costs little where channels are many. onnxruntime does not do this itself, so a graph is
rewritten in plain operators just before it runs. Results agree to rounding; saved graphs stay as they are.
"""

import math

import numpy as np
import onnx
from numpy.typing import ArrayLike

from boxwood.inference.runtime import PIXELS, Weights, rebuilt
from boxwood.views import Resizing

FEWEST_CHANNEL_PAIRS = 128 * 256
FEWEST_CELLS = 600  # on a smaller map, reading four times the weights costs about what is saved
PLAIN = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [1, 1, 1, 1], "group": 1}

# The paper's B^T, G and A^T for F(4, 3), which act along one axis.
PATCH_BASIS = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
KERNEL_BASIS = np.divide([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], 24)
TILE_BASIS = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def with_fast_convolutions(
    graph: onnx.ModelProto, weights: Weights, resizing: Resizing
) -> tuple[onnx.ModelProto, Weights]:
    """The graph and its weights, rewritten wherever that pays on an ordinary picture."""
    canvas_area = math.prod(resizing.view(640, 480).canvas)
    writer = _Writer()
    strides = {PIXELS: 1}
    for node in graph.graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        stride = min((strides[name] for name in node.input if name in strides), default=math.inf)
        strides |= dict.fromkeys(node.output, stride * attributes.get("strides", [1])[0])
        if (
            node.op_type == "Conv"
            and attributes == PLAIN
            and node.input[1] in weights
            and math.prod(weights[node.input[1]].shape[:2]) >= FEWEST_CHANNEL_PAIRS
            and canvas_area / stride**2 >= FEWEST_CELLS
        ):
            writer.convolution(node, weights)
        else:
            writer.nodes.append(node)
    if not writer.weights:
        return graph, weights
    used = {name for node in writer.nodes for name in node.input}
    inputs = [value for value in graph.graph.input if value.name in used or value.name not in weights]
    inputs += map(onnx.helper.make_empty_tensor_value_info, writer.weights)
    return rebuilt(graph, writer.nodes, inputs), weights | writer.weights


class _Writer:
    """Gathers a graph's nodes, and the new weights that they read. B maps, T tiles, C channels in, K out."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: Weights = {}

    def convolution(self, node: onnx.NodeProto, weights: Weights) -> None:
        op = self._op
        source, kernel, *bias = node.input
        outputs, inputs = weights[kernel].shape[:2]
        kernels = f"{kernel}/winograd"  # a pyramid's levels share theirs
        if kernels not in self.weights:
            taps = weights[kernel].transpose(2, 3, 1, 0).reshape(9, -1)
            self.weights[kernels] = (_on_both_axes(KERNEL_BASIS) @ taps).reshape(36, inputs, outputs)

        # onnxruntime cancels these transposes between one convolution and the next.
        cells = op("Transpose", source, perm=[0, 2, 3, 1])
        size = op("Shape", cells, start=1, end=3)
        tiles = op("Div", op("Add", size, 3), 4)
        margins = op("Concat", [1, 1], op("Sub", op("Add", op("Mul", tiles, 4), 1), size), axis=0)
        cells = op("Reshape", op("Pad", cells, margins, "", [1, 2]), [0, -1, inputs])

        patches = op("Gather", cells, self._patch_cells(tiles), axis=1)  # (B, 6, 6, rows, columns, C)
        patches = op("MatMul", _on_both_axes(PATCH_BASIS), op("Reshape", patches, [0, 36, -1]))
        products = op("MatMul", op("Reshape", patches, [0, 36, -1, inputs]), kernels)  # (B, 36, T, K)
        tiled = op(
            "MatMul", _on_both_axes(TILE_BASIS), op("Reshape", products, [0, 36, -1])
        )  # (B, 16, T * K)
        result = op("Gather", op("Reshape", tiled, [0, -1, outputs]), self._places(size, tiles), axis=1)
        result = op("Add", result, *bias) if bias else result
        self.nodes.append(onnx.helper.make_node("Transpose", [result], node.output, perm=[0, 3, 1, 2]))

    def _patch_cells(self, tiles: str) -> str:
        """(6, 6, rows, columns) where the 6 × 6 cells under each tile lie in the flattened, padded map."""
        op = self._op
        height, width = (op("Mul", op("Gather", tiles, axis), 4) for axis in (0, 1))
        y = op("Add", op("Unsqueeze", op("Range", 0, height, 4), [1]), np.arange(6).reshape(6, 1, 1, 1))
        x = op("Add", op("Range", 0, width, 4), np.arange(6).reshape(6, 1, 1))
        return op("Add", op("Mul", y, op("Add", width, 2)), x)

    def _places(self, size: str, tiles: str) -> str:
        """(H, W) where each output cell lies among the flattened (4, 4, rows, columns) of the tiles."""
        op = self._op
        y, x = (op("Range", 0, op("Gather", size, axis), 1) for axis in (0, 1))
        y = op("Unsqueeze", y, [1])
        within = op("Add", op("Mul", op("Mod", y, 4), 4), op("Mod", x, 4))
        tile = op("Add", op("Mul", op("Div", y, 4), op("Gather", tiles, 1)), op("Div", x, 4))
        return op("Add", op("Mul", within, op("ReduceProd", tiles)), tile)

    def _op(self, kind: str, *inputs: str | ArrayLike, **attributes: int | list[int]) -> str:
        """Add a node, and give its output's name. An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        node = onnx.helper.make_node(kind, names, [f"winograd/{len(self.nodes)}"])
        node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return str(node.output[0])

    def _constant(self, value: ArrayLike) -> str:
        name = f"winograd/constant{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name


def _on_both_axes(basis: ArrayLike) -> np.ndarray:
    return np.kron(np.asarray(basis), np.asarray(basis)).astype(np.float32)
