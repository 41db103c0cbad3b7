"""Settings of the whole process, for a daemon that has one to itself."""

import ctypes
import gc
import itertools
import platform
import sys
import time

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.background import in_background

_COLLECT_SECONDS = 2
_M_ARENA_MAX = -8


def demand_supported_system() -> None:
    """Checkpoints rely on syncing a folder, and a clean stop on SIGTERM."""
    if platform.system() == "Windows":
        raise StreamEcosError(f"the daemon does not run on {platform.system()}: use Linux, WSL or the image")


def use_one_arena() -> None:
    """Otherwise each of glibc's many arenas comes to keep megabytes of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def tune_interpreter() -> None:
    gc.freeze()  # each full collection would otherwise visit all that numba and river imported
    gc.set_threshold(100_000)  # a poll's objects are gone before they are looked at
    sys.setswitchinterval(0.0005)  # the loop soon gets the GIL back from the clients' threads
    in_background(_collect_garbage)


def _collect_garbage() -> None:
    """The threshold counts objects, so it would let a few that hold whole models pile up for days."""
    for turn in itertools.count(1):
        time.sleep(_COLLECT_SECONDS)
        gc.collect(1 if turn % 30 else 2)
