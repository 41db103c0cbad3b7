"""What this machine allows: how many cores, and whether compiled code can be kept."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use, within its affinity mask and its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """In cores, for this process's control group and each one above it, in either version of the interface."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                if quota.isdigit():  # no limit is "max" or -1
                    yield int(quota) / int(period)


class _BestEffortCache(FunctionCache):
    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # as on a full disk
            super().save_overload(signature, compiled)


def cached_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`njit(cache=True, nogil=True)`, except that where nothing can be written it compiles in each process."""
    kernel: Any = njit(**{"nogil": True, **options})(function)
    with suppress(RuntimeError):  # numba has found no folder to write to
        kernel._cache = _BestEffortCache(function)
    return kernel
