"""Choosing what a run computes on."""

import os

import torch

from boxwood.errors import BoxwoodError
from boxwood.machine import core_quota, under_torchrun
from boxwood.parallel import usable_cores


def find_device(name: str | None) -> torch.device:
    """By default CUDA, if there is any. Under `torchrun` each process of a machine takes its own GPU."""
    if core_quota() < torch.get_num_threads():  # torch counts the host's cores, not a container's share
        torch.set_num_threads(usable_cores())
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and under_torchrun():
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.zeros(1, device=name).device
        torch.ones(1, device=device).sum().item()  # a GPU too old for this torch fails only when it computes
    except (RuntimeError, AssertionError, ImportError) as error:  # torch asserts if it was built without one
        cause = str(error).splitlines()[0][:120]
        raise BoxwoodError(f"The device {name!r} cannot be used ({cause}). Try --device cpu.") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
