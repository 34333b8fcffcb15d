"""Thread pools for inference. Small operations parallelize poorly, so batches run concurrently on separate cores."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

_MAX_WORKERS = 4  # more threads contend for the GIL


def get_inference_executor(low_latency: bool = False) -> ThreadPoolExecutor:
    """Return a pool that divides torch's cores among its threads. The `low_latency` pool receives no bulk jobs."""
    # The process id is part of the cache key because threads do not survive a fork.
    return _create_executor(torch.get_num_threads(), low_latency, os.getpid())


@cache
def _create_executor(core_count: int, low_latency: bool, process_id: int) -> ThreadPoolExecutor:
    worker_count = min(core_count, _MAX_WORKERS)
    barrier = threading.Barrier(worker_count)

    def limit_threads(_: int) -> None:
        torch.get_num_threads()  # a thread's first call copies the process's setting, overwriting its own
        torch.set_num_threads(core_count // worker_count)
        barrier.wait()

    executor = ThreadPoolExecutor(worker_count, "inference")
    list(executor.map(limit_threads, range(worker_count)))
    torch.set_num_threads(core_count)  # new threads inherit the last value that any thread set
    return executor
