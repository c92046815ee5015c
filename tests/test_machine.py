"""Containers' limits, from files laid out as the kernel's cgroup documents describe."""

import math

import pytest

from boxwood import machine

SECOND_KIND = {
    "membership": "0::/jobs/ours\n",
    "jobs/memory.max": "3000000\n",
    "jobs/memory.stat": "anon 1000000\nfile 1900000\n",
    "jobs/cpu.max": "150000 100000\n",
    "jobs/ours/memory.max": "max\n",
    "jobs/ours/memory.stat": "anon 500000\n",
    "jobs/ours/cpu.max": "max 100000\n",
}
# Inside a container the group is mounted as the root, though it keeps the host's name.
FIRST_KIND = {
    "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n",
    "memory/memory.limit_in_bytes": "3000000\n",
    "memory/memory.stat": "total_cache 1900000\ntotal_rss 1000000\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "150000\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "membership")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize("files", [FIRST_KIND, SECOND_KIND])
def test_a_containers_limits_hold(lay_out, files):
    lay_out(files)
    assert machine.free_memory() == 2_000_000
    assert machine.core_quota.__wrapped__() == 1.5


@pytest.mark.parametrize("files", [{}, FIRST_KIND | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}])
def test_no_quota_is_no_limit(lay_out, files):
    lay_out(files)
    assert machine.core_quota.__wrapped__() == math.inf


def test_a_machines_processes_share_its_memory(lay_out, monkeypatch):
    lay_out(SECOND_KIND)
    for name, value in {
        "RANK": "1",
        "WORLD_SIZE": "8",
        "LOCAL_WORLD_SIZE": "4",
        "MASTER_ADDR": "localhost",
    }.items():
        monkeypatch.setenv(name, value)
    assert machine.free_memory() == 500_000 and not machine.leads()
