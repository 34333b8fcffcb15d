"""The directory of one consolidation run. The run writes it, and then the reconciler that promotes its model."""

from pathlib import Path
from typing import Annotated, Any

from eventsift.utils.atomic_write import write_file_atomically
from eventsift_backend.storage.stored_model import StoredModel, stored_as

_MAX_ATTEMPTS = 3


class ConsolidationProgress(StoredModel):
    completed_steps: Annotated[int, stored_as("done")] = 0
    total_steps: Annotated[int, stored_as("total")] = 0
    attempt_count: Annotated[int, stored_as("attempts")] = 0  # since the last checkpoint
    error: Annotated[str | None, stored_as("error")] = None


class ConsolidationFiles:
    def __init__(self, directory: Path) -> None:
        self.directory, self._progress_path = directory, directory / "progress.json"
        self.checkpoint_directory, self.model_directory = directory / "checkpoint", directory / "model"

    def load_progress(self) -> ConsolidationProgress:
        try:
            return ConsolidationProgress.model_validate_json(self._progress_path.read_bytes())
        except (OSError, ValueError):
            return ConsolidationProgress()

    def update_progress(self, **changes: Any) -> None:
        """Store `changes`, which are fields of ConsolidationProgress."""
        progress = self.load_progress().model_copy(update=changes)
        with write_file_atomically(self._progress_path, durable=False) as stream:
            stream.write(progress.serialize())

    def begin_attempt(self) -> bool:
        """Count an attempt and return True, or record an error if too many have ended with their worker."""
        if (attempt_count := self.load_progress().attempt_count) < _MAX_ATTEMPTS:
            self.update_progress(attempt_count=attempt_count + 1)
        else:
            self.update_progress(
                error=f"The worker ended {attempt_count} times without progress. If it ran out of memory, give it "
                "more, or set consolidation_minutes=0."
            )
        return attempt_count < _MAX_ATTEMPTS
