"""Mutual exclusion of the threads that compute on one device."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

_MPS_LOCK = threading.RLock()


def lock_device(device: torch.device) -> AbstractContextManager[Any]:
    """Return the context to hold while computing on `device`. Only MPS locks: concurrent calls abort the process."""
    return _MPS_LOCK if device.type == "mps" else nullcontext()
