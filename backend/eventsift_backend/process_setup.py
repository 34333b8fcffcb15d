"""Logging and priority of the long-running processes."""

import logging
import os

from eventsift.utils.process_setup import configure_torch_runtime

WORKER_NICENESS = 10  # on a shared machine, Label Studio's responses have priority over training


def configure_process(niceness: int = 0) -> None:
    """Configure logging and add `niceness`. Call this before torch is imported."""
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S"
    )
    logging.getLogger("eventsift_backend").setLevel(logging.INFO)
    configure_torch_runtime()
    if niceness and hasattr(os, "nice"):
        os.nice(niceness)
