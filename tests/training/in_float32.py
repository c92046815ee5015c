"""Trains each request in turn, alone or under torchrun: in_float32.py DATA OUT REQUESTS.

Only the first process's OUT exists, and each has its own cache, as if on machines of their own.
"""

import json
import os
import sys
from pathlib import Path

import torch
from training.runs import train

from boxwood.training.features import CachedFeatures

torch.cpu._is_avx512_bf16_supported = lambda: False  # bfloat16's rounding would hide small mistakes
data, out, rank = Path(sys.argv[1]), Path(sys.argv[2]), os.environ.get("RANK", "0")
os.environ["BOXWOOD_CACHE"] = str(out / f"cache-{rank}")

computed, compute = [], CachedFeatures._compute
CachedFeatures._compute = lambda self, examples: computed.extend(examples) or compute(self, examples)
for name, request in json.loads(sys.argv[3]).items():
    train(data, out / rank / name, **request)
(out / f"computed-{rank}").write_text(str(len(computed)))
