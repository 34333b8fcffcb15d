"""Selection of the compute device, and detection of its numeric precisions."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch

from eventsift.errors import DeviceError
from eventsift.modeling.self_test import run_self_test

log = logging.getLogger(__name__)

DEVICE_VARIABLE = "EVENTSIFT_DEVICE"
_ACCELERATORS: dict[str, Callable[[], bool]] = {
    "cuda": torch.cuda.is_available,
    "mps": torch.backends.mps.is_available,
}
_SELF_TEST_LOCK = threading.Lock()


@dataclass(frozen=True)
class Hardware:
    """`bf16` and `int8` are set only where the processor supports them natively, since emulation is no faster.

    `onednn` enables matrix products with prepacked weights on x86 processors.
    """

    device: torch.device
    bf16: bool = False
    int8: bool = False
    onednn: bool = False

    @classmethod
    def detect(cls) -> Self:
        """Return the device that EVENTSIFT_DEVICE names. Raise DeviceError if that is invalid or unavailable.

        `auto`, the default, selects the first accelerator that passes the self-test, or else the CPU.
        """
        name = os.environ.get(DEVICE_VARIABLE) or "auto"
        if name == "auto":
            with _SELF_TEST_LOCK:
                usable = (key for key, is_available in _ACCELERATORS.items() if is_available() and _passes_test(key))
                name = next(usable, "cpu")
        elif name not in ("cpu", *_ACCELERATORS):
            raise DeviceError(f"{DEVICE_VARIABLE}={name!r} is not a device type. Use auto, cpu, cuda or mps.")
        elif name != "cpu" and not _ACCELERATORS[name]():
            raise DeviceError(
                f"{DEVICE_VARIABLE}={name}, but torch {torch.__version__} finds no such device on this machine. "
                "Use auto or cpu, or install the device's driver and a build of torch that supports it."
            )
        return cls.from_device_type(name)

    @classmethod
    def from_device_type(cls, name: str) -> Self:
        """Return the available device `name` with the precisions that it supports."""
        device = torch.device(name)
        if name == "cuda":
            return cls(device, bf16=torch.cuda.is_bf16_supported(including_emulation=False))
        flags = torch.cpu.get_capabilities()
        if name != "cpu" or not (flags.get("avx2") and torch.backends.mkldnn.is_available()):
            return cls(device)
        bf16 = bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))
        int8 = bool(flags.get("avx512_vnni") or flags.get("avx_vnni"))
        return cls(device, bf16, int8, onednn=True)

    @property
    def float_dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.bf16 else torch.float32

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)


@cache
def _passes_test(name: str) -> bool:
    try:
        run_self_test(Hardware.from_device_type(name))
    except Exception as error:  # the class depends on the backend and the operator
        log.warning(
            "The %s device is not used, because its self-test failed (%s: %s). Set %s=%s to use it regardless.",
            *(name, type(error).__name__, error, DEVICE_VARIABLE, name),
        )
        return False
    return True
