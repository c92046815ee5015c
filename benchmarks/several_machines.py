"""Train across two network namespaces, as if on two machines; then kill one, and resume. Linux, as root.

python benchmarks/several_machines.py

The namespaces are joined by a veth pair and reach nothing else. Each has its own cache and its own --out.
Arithmetic is float32, since bfloat16's rounding would hide small mistakes.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file

NAMES = [f"boxwood-{os.getpid()}-{node}" for node in (0, 1)]
ADDRESSES = ["192.0.2.1", "192.0.2.2"]  # reserved for examples
OPTIONS = ["--size", "96", "--epochs", "3", "--resume"]
PROGRAM = """
import torch
from boxwood.cli.main import main
from boxwood.training import checkpoints
torch.cpu._is_avx512_bf16_supported = lambda: False
checkpoints.SECONDS_BETWEEN_CHECKPOINTS = 1
main()
"""
draw_shapes = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "draw_shapes.py"))["draw_shapes"]


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def two_namespaces() -> Iterator[None]:
    try:
        for name in NAMES:
            ip(f"netns add {name}")
        ip(f"-n {NAMES[0]} link add wire type veth peer name wire netns {NAMES[1]}")
        for name, address in zip(NAMES, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield
    finally:
        for name in NAMES:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def launch(folder: Path, name: str, nodes: int) -> list[subprocess.Popen[bytes]]:
    started = []
    for node in range(nodes):
        torchrun = (
            f"-m torch.distributed.run --nnodes 2 --node-rank {node} --master-addr {ADDRESSES[0]}".split()
        )
        command = ["ip", "netns", "exec", NAMES[node], sys.executable, *(torchrun if nodes > 1 else [])]
        command += [folder / "program.py", "train", folder / "shapes", "--out", folder / f"{name}-{node}"]
        settings = {"GLOO_SOCKET_IFNAME": "wire", "OMP_NUM_THREADS": "1"}
        settings["BOXWOOD_CACHE"] = str(folder / f"cache-{name}-{node}")
        with (folder / f"{name}-{node}.log").open("a") as log:
            started.append(subprocess.Popen([*command, *OPTIONS], env=os.environ | settings, stderr=log))
    return started


def finish(folder: Path, name: str, nodes: int) -> tuple[dict[str, np.ndarray], dict]:
    if any([process.wait() for process in launch(folder, name, nodes)]):  # noqa: C419 (wait for all)
        sys.exit("".join(log.read_text() for log in folder.glob(f"{name}-*.log")))
    run = folder / f"{name}-0"
    head = {
        key: each for key, each in load_file(run / "model.safetensors").items() if key.startswith("head.")
    }
    return head, json.loads((run / "metrics.json").read_text())


def kill_the_second(folder: Path) -> None:
    first, second = launch(folder, "killed", 2)
    while not (folder / "killed-0" / "checkpoint.safetensors").exists() and first.poll() is None:
        time.sleep(0.02)
    for process in [*psutil.Process(second.pid).children(), second]:
        process.kill()
    killed_at = time.monotonic()
    second.wait()
    status = first.wait()
    print(f"The first ended with {status}, {time.monotonic() - killed_at:.1f} s after the second was killed:")
    print(*(line for line in (folder / "killed-0.log").read_text().splitlines() if line.startswith("Error")))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, two_namespaces():
        folder = Path(scratch)
        (folder / "program.py").write_text(PROGRAM)
        draw_shapes(folder / "shapes", 63)  # 5 pictures are held out
        (one, alone), (two, together) = finish(folder, "one", 1), finish(folder, "two", 2)
        gaps = np.abs(np.divide(together["losses"], alone["losses"]) - 1)
        print(
            f"Over {alone['steps']} steps, losses differ by {gaps[0]:.1e} at first, {gaps.max():.1e} at most."
        )
        gaps = np.concatenate([np.abs(one[key] - two[key]).ravel() for key in one])
        print(f"The head's weights differ by {gaps.mean():.1e} on average.")
        for name, validation in ("One", alone["validation"]), ("Two", together["validation"]):
            print(
                f"{name}: AP {validation['scores']['ap']:.4f} on {validation['pictures']} pictures.",
                flush=True,
            )
        kill_the_second(folder)
        resumed, _ = finish(folder, "killed", 2)
        print(
            *(line for line in (folder / "killed-0.log").read_text().splitlines() if "Resuming after" in line)
        )
        identical = all(np.array_equal(resumed[key], two[key]) for key in two)
        print(f"Identical to the two that were never stopped: {identical}")
        sys.exit(not identical)


if __name__ == "__main__":
    main()
