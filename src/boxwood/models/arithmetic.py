"""What this machine's processor is good at."""

import time
from functools import cache

import torch
from torch.nn import functional


@cache
def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Elsewhere it is emulated, many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def measure_flops_per_second() -> float:
    """What this CPU sustains on networks like ours, from a few hundredths of a second of convolutions."""
    maps = torch.ones(4, 96, 32, 32).contiguous(memory_format=torch.channels_last)
    weight = torch.ones(96, 96, 3, 3).contiguous(memory_format=torch.channels_last)
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        functional.conv2d(maps, weight, padding=1)
        seconds.append(time.perf_counter() - start)
    float32_rate = 2 * maps.numel() * weight[0].numel() / min(seconds)
    # Processors with bfloat16 also have fast 8-bit products; both about double the rate.
    return float32_rate * (2.0 if fastest_float(maps.device) == torch.bfloat16 else 1.2)
