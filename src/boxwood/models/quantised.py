"""A frozen linear layer in 8-bit integers: a quarter of the bytes, and about twice the speed on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.inference.runtime import LARGEST_WEIGHT


class Int8Linear(nn.Module):
    """In a graph, inputs are quantised as they come. Torch itself multiplies in floating point.

    The integers never change. With a `rank`, a thin pair of layers beside them learns (LoRA, Hu et al. 2021).
    """

    weight: Tensor  # (inputs, outputs) int8
    scale: Tensor  # (outputs,)
    bias: Tensor

    def __init__(self, linear: nn.Linear, rank: int = 0) -> None:
        super().__init__()
        weight = linear.weight.detach()
        scale = weight.abs().amax(dim=1).clamp(min=1e-12) / LARGEST_WEIGHT
        self.register_buffer("weight", (weight / scale[:, None]).round_().to(torch.int8).T.contiguous())
        self.register_buffer("scale", scale)
        self.register_buffer("bias", torch.zeros_like(scale) if linear.bias is None else linear.bias.detach())
        self.adapter = _adapter(linear.in_features, rank, linear.out_features) if rank else None

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            outputs: Tensor = _IntegerProduct.apply(inputs, self.weight, self.scale) + self.bias
        else:
            outputs = functional.linear(inputs, (self.weight * self.scale).T, self.bias)
        return outputs if self.adapter is None else outputs + self.adapter(inputs)


def _adapter(inputs: int, rank: int, outputs: int) -> nn.Module:
    down, up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
    nn.init.zeros_(up.weight)
    return nn.Sequential(down, up)


class _IntegerProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
        return inputs @ (weight * scale)

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weight: Any, scale: Any) -> Any:
        """Standard ONNX operators, in the pattern that onnxruntime fuses into one."""
        integers, input_scale, zero = graph.op("DynamicQuantizeLinear", inputs, outputs=3)
        product = graph.op("Cast", graph.op("MatMulInteger", integers, weight, zero), to_i=1)
        return graph.op("Mul", product, graph.op("Mul", input_scale, scale))


def quantise_linear_layers(module: nn.Module, rank: int = 0) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child, rank))
        else:
            quantise_linear_layers(child, rank)
