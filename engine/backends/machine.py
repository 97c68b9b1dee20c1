"""The cores and memory that this process may use, which in a container are less than the machine's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from gpt2_play.engine.errors import PlayError

MOST_THREADS = 16  # by default; beyond them memory is the limit, and steps only get harder to share
MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the files of the limit and of the usage, and the prefix of the totals in `memory.stat`.
MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of our cgroup and of those above it, whose limits hold too. A container sees only some of them."""
    if not MEMBERSHIPS.exists():
        return
    for line in os.fsdecode(MEMBERSHIPS.read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = CGROUPS / controller if controllers else CGROUPS  # v2 names no controllers
            own = PurePosixPath(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _cpu_quotas() -> Iterator[int]:
    """In whole cores. Threads spin, so one more would use up the quota and stop them all."""
    for folder in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield max(quota // period, 1)


def _memory_allowances() -> Iterator[int]:
    """What is left under each limit. Cached files count as used, but the system drops them when it needs the room."""
    for folder in _cgroups("memory"):
        for limit_file, usage_file, prefix in MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                limit, usage = (int((folder / name).read_text()) for name in (limit_file, usage_file))
                totals = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                cached = sum(int(totals.get(prefix + kind, 0)) for kind in ("active_file", "inactive_file"))
                yield max(limit - usage + cached, 0)


def usable_cores() -> int:
    cores = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return min(cores, allowed, *_cpu_quotas())


def default_threads() -> int:
    return min(usable_cores(), MOST_THREADS)


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_memory_allowances()])


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2f} GB"


def require_memory(needed: int, purpose: str = "to run") -> None:
    if needed > (free := free_memory()):
        raise PlayError(
            f"This model needs about {gigabytes(needed)} of memory {purpose}, and {gigabytes(free)} are free; "
            "choose a smaller one, or run it on a server and use --server"
        )
