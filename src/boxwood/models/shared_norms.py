"""Batch norms that see every process's part of the batch. `SyncBatchNorm` would serve on GPUs only."""

from functools import partial

import torch
from torch import Tensor, nn

from boxwood.models import team


def share_batch_norms(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            vars(layer)["forward"] = partial(_normalised, layer)


def _normalised(layer: nn.BatchNorm2d, maps: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, maps)
    assert layer.running_mean is not None and layer.running_var is not None and layer.momentum is not None
    # Sums of squares lose digits unless they are taken near the mean.
    values = maps.float() - layer.running_mean[:, None, None]
    count = values.new_full(values.shape[1:2], values[:, 0].numel())
    count, sums, squares = team.total(
        torch.stack([count, values.sum((0, 2, 3)), values.square().sum((0, 2, 3))])
    )
    mean = sums / count
    variance = (squares / count - mean.square()).clamp(min=0)
    with torch.no_grad():
        layer.running_mean += layer.momentum * mean
        layer.running_var.lerp_(variance * count / (count - 1), layer.momentum)
        layer.get_buffer("num_batches_tracked").add_(1)
    scale: Tensor = layer.weight * (variance + layer.eps).rsqrt()
    shift: Tensor = layer.bias - mean * scale
    return (values * scale[:, None, None] + shift[:, None, None]).to(maps.dtype)
