"""Liveness of servers and workers. Each touches a file in MODEL_DIR, so this also works while Redis is down."""

import atexit
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

NO_WORKER_MESSAGE = (
    "No worker is running, so nothing is trained or queued. Start `eventsift worker` with the same MODEL_DIR."
)
_DIRECTORY_NAME = ".alive"
_INTERVAL_SECONDS = 5
_TIMEOUT_SECONDS = 20


def start_heartbeat(model_dir: Path, role: str) -> None:
    """Report this process as alive under `role` until it exits."""
    path = model_dir / _DIRECTORY_NAME / f"{role}-{uuid.uuid4().hex}"

    def write_heartbeat() -> None:
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.touch()
            for other_path in path.parent.iterdir():
                if time.time() - other_path.stat().st_mtime > 10 * _TIMEOUT_SECONDS:
                    other_path.unlink()

    def repeat_heartbeat() -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            write_heartbeat()

    write_heartbeat()
    atexit.register(path.unlink, missing_ok=True)
    threading.Thread(target=repeat_heartbeat, name="heartbeat", daemon=True).start()


def count_live_processes(model_dir: Path, role: str) -> int:
    count = 0
    for path in (model_dir / _DIRECTORY_NAME).glob(f"{role}-*"):
        with suppress(FileNotFoundError):
            count += time.time() - path.stat().st_mtime < _TIMEOUT_SECONDS
    return count
