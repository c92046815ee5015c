"""Tracing a network into an ONNX graph, from pixels to suppressed detections."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from boxwood.inference.runtime import DETECTIONS, PIXELS, PROPOSALS, Weights
from boxwood.models.heads.head import Features
from boxwood.models.network import Network
from boxwood.views import FixedCanvas, Resizing

OPSET = 20


class _PixelsToDetections(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.backbone = network.backbone
        self.head = network.head

    def forward(self, pixels: Tensor, *proposals: Tensor) -> tuple[Tensor, ...]:
        maps = self.backbone(pixels)
        found = self.head.detect(Features(maps, (pixels.shape[1], pixels.shape[2]), list(proposals) or None))
        return *found, *maps


class Graphs:
    """A network's structure, without its weights, so it can be traced once before training starts.

    Each weight is an input, named as in the network's state.
    """

    def __init__(self, network: Network, resizing: Resizing, *, takes_proposals: bool) -> None:
        width, height = resizing.view(320, 256).canvas
        inputs = {PIXELS: torch.zeros(1, height, width, 3, dtype=torch.uint8)}
        varying = {name: {0: "detections"} for name in DETECTIONS}
        maps = [f"map{level}" for level in range(len(network.backbone.strides))]
        if not isinstance(resizing, FixedCanvas):
            varying[PIXELS] = {1: "height", 2: "width"}
            varying |= {name: {2: f"{name}_height", 3: f"{name}_width"} for name in maps}
        if takes_proposals:
            inputs[PROPOSALS] = torch.tensor([[0, 0, width, height], [0, 0, width / 2, height / 2]])
            varying[PROPOSALS] = {0: "proposals"}

        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # The tracing exporter: it takes a second where the newer one takes ten, and it knows `roi_pool`.
            torch.onnx.export(
                _PixelsToDetections(network).eval(),
                tuple(inputs.values()),
                file,  # type: ignore[arg-type]
                dynamo=False,
                export_params=False,
                keep_initializers_as_inputs=True,  # else weights that are equal now are merged for good
                do_constant_folding=False,
                opset_version=OPSET,
                input_names=list(inputs),
                output_names=[*DETECTIONS, *maps],
                dynamic_axes=varying,
            )
        traced = onnx.load_from_string(file.getvalue())
        self.whole = _part(traced, list(DETECTIONS))
        self.backbone = _part(traced, maps)


def weights_of(network: Network) -> Weights:
    return {name: weight.cpu().contiguous().numpy() for name, weight in network.state_dict().items()}


def _part(model: onnx.ModelProto, outputs: list[str]) -> onnx.ModelProto:
    """What `outputs` need of a graph, whose nodes ONNX keeps in running order."""
    needed = set(outputs)
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(_inputs(node))
    graph = onnx.helper.make_graph(
        nodes[::-1],
        "boxwood",
        [value for value in model.graph.input if value.name in needed],
        [value for value in model.graph.output if value.name in outputs],
    )
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _inputs(node: onnx.NodeProto) -> list[str]:
    """Including those that the branches of an `If` read from the graph around them."""
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in _inputs(child)]
    return [*node.input, *inner]
