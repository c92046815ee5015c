"""The cores and memory that this process may use, given a container's limits and a run's other processes."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")


def under_torchrun() -> bool:
    """Whether this process is one of several."""
    return {"RANK", "MASTER_ADDR"} <= os.environ.keys() and int(os.environ.get("WORLD_SIZE", 1)) > 1


def leads() -> bool:
    """Whether this is the one process that writes and speaks."""
    return not under_torchrun() or os.environ["RANK"] == "0"


@cache
def core_quota() -> float:
    """How many cores' worth of time a container allows."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with suppress(OSError):
            quotas.append(_number(group / "cpu.cfs_quota_us") / _number(group / "cpu.cfs_period_us"))
    return min(quota for quota in quotas if quota > 0)


def free_memory() -> float:
    """Bytes. Files in the page cache count as free, since the system drops them on demand."""
    import psutil  # late: prediction has no need of it

    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, used in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):
            with suppress(OSError, ValueError, KeyError):
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free.append(_number(group / limit) - int(counts[used]))
    return min(free) / processes_here()


def processes_here() -> int:
    """How many of the run's processes share this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if under_torchrun() else 1


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those around it, any of which may set a limit. Linux has two kinds."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(name.lstrip("/"))
                yield from (GROUPS / controllers / group for group in (own, *own.parents))


def _number(file: Path) -> int:
    return int(file.read_text())
