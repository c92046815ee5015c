"""What this machine's processor or GPU is good at."""

import time
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from torch.nn import functional


@cache
def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, and float16 on older GPUs. Emulating either is far slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    dtype = fastest_float(device)
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def measure_flops_per_second(device: torch.device) -> float:
    """What a device sustains on networks like ours, from a few hundredths of a second of convolutions."""
    on_cpu = device.type == "cpu"
    dtype = torch.float32 if on_cpu else fastest_float(device)
    maps, weight = (
        torch.ones(shape, device=device, dtype=dtype).contiguous(memory_format=torch.channels_last)
        for shape in ((4 if on_cpu else 64, 96, 32, 32), (96, 96, 3, 3))
    )
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        functional.conv2d(maps, weight, padding=1)[0, 0, 0, 0].item()  # reading a value waits for a GPU
        seconds.append(time.perf_counter() - start)
    rate = 2 * maps.numel() * weight[0].numel() / min(seconds)
    if not on_cpu:
        return rate
    # Processors with bfloat16 also have fast 8-bit products; both about double the rate.
    return rate * (2.0 if fastest_float(device) == torch.bfloat16 else 1.2)
