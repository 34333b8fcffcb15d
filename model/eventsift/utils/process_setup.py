"""Allocator and signal setup for Eventsift's own processes. Importing the library applies none of it."""

import ctypes
import gc
import os
import platform
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
_MEGABYTE = 2**20


def configure_torch_runtime() -> None:
    """Limit torch's spin waits and caches, and tune malloc. Call this before importing torch."""
    # By default an idle torch thread spins for milliseconds, on a core that Label Studio needs too.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
    # Two caches of compiled kernels. At the default of 1,024 shapes each, they use hundreds of megabytes.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    if _has_glibc():
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # lets inference threads reuse memory freed by training
        # Otherwise each tensor's pages are unmapped and faulted in again: a sixth of a training step.
        for option, megabytes in ((_M_MMAP_THRESHOLD, 32), (_M_TRIM_THRESHOLD, 64), (_M_TOP_PAD, 16)):
            ctypes.CDLL(None).mallopt(option, megabytes * _MEGABYTE)


def release_memory() -> None:
    """Collect garbage and return free heap pages to the operating system."""
    gc.collect()
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def exit_with_parent(parent_pipe: Connection) -> None:
    """Exit this child process when the parent closes the other end of `parent_pipe`, or dies."""

    def wait_for_parent() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=wait_for_parent, daemon=True).start()
