"""Rewriting a graph's heavy layers in 8-bit integers, with ranges measured on real pictures.

The result is in ONNX's standard form: each such layer stays as it is, between `DequantizeLinear` and
`QuantizeLinear` nodes, and a runtime fuses the three. K is a layer's output channels, C its input channels.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from boxwood.boxes import Floats
from boxwood.inference.model_file import SavedModel
from boxwood.inference.runtime import (
    LARGEST_WEIGHT,
    Weights,
    network_cores,
    open_session,
    rebuilt,
    simplified,
)

# A layer gains less than converting costs, unless it multiplies this often for each value in and out,
LEAST_WORK = 48
LEAST_SHARE = 0.001  # and does this share of all such layers' work


@dataclass(frozen=True)
class Layer:
    """A convolution or a fully connected layer."""

    node: onnx.NodeProto
    result: str  # its output, after any ReLU, which integers then do for free

    @property
    def source(self) -> str:
        return str(self.node.input[0])


class Spread:
    """A tensor's extremes, and each channel's mean and variance, over all that it is shown."""

    def __init__(self) -> None:
        self.low = self.high = 0.0  # zero must be exact, for padding
        self.places = 0  # values of each channel
        self._sums: Any = 0.0  # (2, C) of values and of their squares

    def add(self, values: Floats) -> None:
        """(N, C, ...)."""
        if values.size:
            self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
            values = values.reshape(*values.shape[:2], -1)
            self.places += values.size // values.shape[1]
            self._sums += np.array([values.sum(axis=(0, 2)), np.einsum("ncp,ncp->c", values, values)], float)

    @property
    def step(self) -> float:
        return (self.high - self.low) / 255

    @property
    def mean(self) -> Floats:
        return np.asarray(self._sums[0] / self.places)

    @property
    def variance(self) -> Floats:
        return np.asarray(self._sums[1] / self.places - self.mean**2).clip(min=0)


class Calibration:
    """What a model's heavy layers see of some pictures."""

    def __init__(self, model: SavedModel, inputs: Iterable[Weights]) -> None:
        graph, weights = simplified(model.graph, model.weights)
        self._model = replace(model, graph=graph, weights=weights)
        layers = _heavy_layers(graph, weights)
        self._spreads = {name: Spread() for layer in layers for name in (layer.source, layer.result)}
        if layers:
            probe = rebuilt(graph, graph.graph.node, graph.graph.input)
            probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self._spreads))
            session = open_session(probe, weights, threads=network_cores())
            for each in inputs:
                tensors = session.run(list(self._spreads), each)
                for spread, values in zip(self._spreads.values(), tensors, strict=True):
                    spread.add(values)
        work = [weights[each.node.input[1]].size * self._spreads[each.result].places for each in layers]
        seen = [
            layer
            for layer, own in zip(layers, work, strict=True)
            if own > LEAST_SHARE * sum(work)
            and self._spreads[layer.source].step
            and self._spreads[layer.result].step
        ]
        self.layers = sorted(seen, key=self._noise)  # those that rounding harms least come first

    def model_with(self, layers: Sequence[Layer]) -> SavedModel:
        """The model with these layers in integers."""
        graph, weights = self._model.graph, dict(self._model.weights)
        chosen = {layer.node.output[0]: layer for layer in layers}
        rounded = {name for layer in layers for name in (layer.source, layer.result)}
        nodes = []
        for original in graph.graph.node:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            if layer := chosen.get(node.output[0]):
                nodes += self._integer_weights(layer, node, weights)
            nodes.append(node)
            for index, name in enumerate(original.output):
                if name in rounded:
                    node.output[index] = f"{name}/float"
                    nodes += self._rounding(name, weights)
        replaced = {name for layer in layers for name in layer.node.input[1:]}
        replaced -= {name for node in nodes for name in node.input}
        weights = {name: weight for name, weight in weights.items() if name not in replaced}
        inputs = [value for value in graph.graph.input if value.name not in self._model.weights]
        inputs += map(onnx.helper.make_empty_tensor_value_info, weights)
        return replace(self._model, graph=rebuilt(graph, nodes, inputs), weights=weights)

    def _rounding(self, name: str, weights: Weights) -> list[onnx.NodeProto]:
        spread, grid = self._spreads[name], [f"{name}/step", f"{name}/zero"]
        weights[grid[0]] = np.array(spread.step, np.float32)
        weights[grid[1]] = np.array(round(-spread.low / spread.step), np.uint8)
        return [
            onnx.helper.make_node("QuantizeLinear", [f"{name}/float", *grid], [f"{name}/integer"]),
            onnx.helper.make_node("DequantizeLinear", [f"{name}/integer", *grid], [name]),
        ]

    def _integer_weights(self, layer: Layer, node: onnx.NodeProto, weights: Weights) -> list[onnx.NodeProto]:
        """Point `node` at rounded weights, and give the nodes that supply them."""
        kernel_name, *bias_name = layer.node.input[1:]
        source = self._spreads[layer.source]
        kernel = weights[kernel_name]
        integers, steps, error = _rounded(kernel)
        # Rounding errors times the mean input shift every output alike, so the bias can take them back.
        bias = (weights[bias_name[0]] if bias_name else 0) - error.sum(axis=2) @ source.mean
        bias_steps = steps * np.float32(source.step)
        bias = (bias / bias_steps).round().clip(-(2**30), 2**30).astype(np.int32)
        del node.input[1:]
        nodes = []
        # A pyramid's levels share their kernel, but each has its own range, and so its own bias.
        for name, values, scale in (kernel_name, integers, steps), (f"{layer.result}/bias", bias, bias_steps):
            parts = {f"{name}/integer": values, f"{name}/step": scale}
            parts[f"{name}/zero"] = np.zeros(len(scale), values.dtype)
            if not parts.keys() <= weights.keys():
                nodes.append(onnx.helper.make_node("DequantizeLinear", [*parts], [f"{name}/rounded"], axis=0))
            weights |= parts
            node.input.append(f"{name}/rounded")
        return nodes

    def _noise(self, layer: Layer) -> float:
        """The variance that rounding adds to a layer's output, as a share of the output's own."""
        source, result = self._spreads[layer.source], self._spreads[layer.result]
        kernel = self._model.weights[layer.node.input[1]]
        error = _rounded(kernel)[2]
        # Rounding to a step errs evenly over that step, with a variance of step² / 12.
        noise = (kernel**2).sum() / len(kernel) * source.step**2 / 12 + result.step**2 / 12
        noise += ((error**2).sum(axis=2) @ source.variance).mean()
        return float(noise / max(result.variance.mean(), 1e-20))


def _rounded(kernel: Floats) -> tuple[NDArray[np.int8], Floats, Floats]:
    """(K, C, ...) -> its integers, (K,) their steps, and (K, C, taps) their errors."""
    taps = kernel.reshape(*kernel.shape[:2], -1)
    largest = np.abs(taps).max(axis=(1, 2), keepdims=True)
    # A dead channel's step is kept coarse enough for its bias to fit 32 bits.
    steps = largest.clip(min=1e-3 * largest.max()) / LARGEST_WEIGHT
    integers = (taps / steps).round()
    return integers.astype(np.int8).reshape(kernel.shape), steps.ravel(), integers * steps - taps


def _heavy_layers(graph: onnx.ModelProto, weights: Weights) -> list[Layer]:
    readers = defaultdict(list)
    for node in graph.graph.node:
        for name in node.input:
            readers[name].append(node)
    layers = []
    for node in graph.graph.node:
        if node.op_type not in ("Conv", "Gemm") or not weights.keys() >= set(node.input[1:]):
            continue
        # Kernels must be (K, C, ...), over all channels. Depthwise ones do too little work to gain.
        attributes = {"group": 1, "transB": 0} | {each.name: each.i for each in node.attribute}
        if attributes["group" if node.op_type == "Conv" else "transB"] != 1:
            continue
        kernel = weights[node.input[1]]
        if kernel.size >= LEAST_WORK * sum(kernel.shape[:2]):
            following = readers[node.output[0]]
            last = following[0] if [each.op_type for each in following] == ["Relu"] else node
            layers.append(Layer(node, last.output[0]))
    return layers
