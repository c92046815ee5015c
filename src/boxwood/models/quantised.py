"""A frozen linear layer in 8-bit integers: a quarter of the bytes, and about twice the speed on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

# One bit is left unused. Processors without VNNI add pairs of products in 16 bits, which full-range
# weights overflow, so a model would otherwise score differently from one machine to the next.
LARGEST_WEIGHT = 63


class Int8Linear(nn.Module):
    """In a graph, inputs are quantised as they come. Torch itself multiplies in floating point."""

    weight: Tensor  # (inputs, outputs) int8
    scale: Tensor  # (outputs,)
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        scale = weight.abs().amax(dim=1).clamp(min=1e-12) / LARGEST_WEIGHT
        self.register_buffer("weight", (weight / scale[:, None]).round_().to(torch.int8).T.contiguous())
        self.register_buffer("scale", scale)
        self.register_buffer("bias", torch.zeros_like(scale) if linear.bias is None else linear.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        product: Tensor = _IntegerProduct.apply(inputs, self.weight, self.scale)
        return product + self.bias


class _IntegerProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
        return inputs @ weight.to(inputs.dtype) * scale

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weight: Any, scale: Any) -> Any:
        """Standard ONNX operators, in the pattern that onnxruntime fuses into one."""
        integers, input_scale, zero = graph.op("DynamicQuantizeLinear", inputs, outputs=3)
        product = graph.op("Cast", graph.op("MatMulInteger", integers, weight, zero), to_i=1)
        return graph.op("Mul", product, graph.op("Mul", input_scale, scale))


def quantise_linear_layers(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantise_linear_layers(child)
