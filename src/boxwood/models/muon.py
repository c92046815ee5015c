"""Muon (Jordan et al. 2024) for a head's inner matrices, and AdamW for the rest.

`torch.optim.Muon` takes only two-dimensional weights, and computes in bfloat16 even on processors that
must emulate it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from boxwood.models.arithmetic import fastest_float

MOMENTUM = 0.9
# The quintic whose repeated use takes every singular value to about 1.
POLYNOMIAL = (3.4445, -4.7750, 2.0315)
ITERATIONS = 4


class Muon(torch.optim.AdamW):
    """The inner matrices are its last group, and keep their momenta in `state` as any other weights do."""

    def __init__(self, inner: Iterable[Tensor], other: ParamsT, *, rate: float, decay: float) -> None:
        super().__init__(other, lr=rate, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self.add_param_group({"params": list(inner), "weight_decay": decay})
        self._step_supports_amp_scaling = False  # so that a GradScaler skips a step that overflowed

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        inner = self.param_groups.pop()
        try:
            super().step()
        finally:
            self.param_groups.append(inner)
        rate = inner["lr"]
        for weight in inner["params"]:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            # A convolution's weights lie in memory as (outputs, kernel rows, kernel columns, inputs).
            ahead = weight.grad.lerp(momentum, MOMENTUM).movedim(1, -1)
            update = _orthogonalised(ahead.flatten(1))
            size = 0.2 * max(update.shape) ** 0.5  # as large as AdamW's steps, so that one rate serves both
            weight.mul_(1 - rate * inner["weight_decay"])
            weight.sub_(update.reshape(ahead.shape).movedim(-1, 1), alpha=rate * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = POLYNOMIAL
    matrix = (matrix / (matrix.norm() + 1e-12)).to(fastest_float(matrix.device))
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
