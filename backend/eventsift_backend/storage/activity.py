"""activity.json: the worker's current stage. A worker that dies leaves the file behind."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from eventsift.utils.atomic_write import write_file_atomically
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.storage.stored_model import StoredModel, stored_as


class Activity(StoredModel):
    stage: Annotated[str, stored_as("stage")]
    completed: Annotated[int, stored_as("done")] = 0
    total: Annotated[int, stored_as("total")] = 0

    def describe_interruption(self) -> str:
        return (
            f"The worker ended while {self.stage}: it was stopped, or ran out of memory. The job is retried. "
            "If this recurs, give it more memory or a smaller encoder."
        )


class ActivityFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Activity | None:
        try:
            return Activity.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def start_stage(self, stage: str) -> ProgressCallback:
        """Record `stage`, and return a callback that records its progress at most once a second."""
        self._write(Activity(stage=stage))
        written_at = time.monotonic()

        def report_progress(completed: int, total: int) -> None:
            nonlocal written_at
            if time.monotonic() - written_at > 1:
                self._write(Activity(stage=stage, completed=completed, total=total))
                written_at = time.monotonic()

        return report_progress

    def _write(self, activity: Activity) -> None:
        with suppress(OSError), write_file_atomically(self._path, durable=False) as stream:
            stream.write(activity.serialize())
