"""A project's directory under MODEL_DIR: its paths, its lock and its JSON files."""

import json
import re
import shutil
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from eventsift.utils.atomic_write import TEMPORARY_PREFIX, write_file_atomically
from eventsift_backend.errors import StoreError
from eventsift_backend.storage.activity import ActivityFile
from eventsift_backend.storage.consolidation_files import ConsolidationFiles
from eventsift_backend.storage.pending_requests import PendingRequests
from eventsift_backend.storage.project_state import FORMAT_VERSION, ConsolidationPlan, ProjectState
from eventsift_backend.storage.project_statistics import ProjectStatistics
from eventsift_backend.storage.round_record import RoundStatus

_KEY_PATTERN = re.compile(r"[0-9]{1,12}\.[0-9]{1,12}")
_RETAINED_MODEL_COUNT = 5
_TEMPORARY_FILE_TTL_SECONDS = 60  # the server may still be writing a newer file
_LOCK_TIMEOUT_SECONDS = 2.0  # `is_locked` holds the lock briefly

Parsed = TypeVar("Parsed")
_parse_cache: dict[Path, tuple[object, Any]] = {}


def get_project_key(project: Any) -> str | None:
    """Return "<id>.<creation time>" for `project`, a project object or such a key. Return None for anything else.

    The creation time distinguishes projects that have the same id because Label Studio was reinstalled.
    """
    if isinstance(project, dict):
        try:
            project = f"{project['id']}.{int(datetime.fromisoformat(project['created_at']).timestamp())}"
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
    return project if isinstance(project, str) and _KEY_PATTERN.fullmatch(project) else None


def list_project_stores(model_dir: Path) -> list["ProjectStore"]:
    keys = (path.parent.name for path in sorted(model_dir.glob("*/history.json")))
    return [ProjectStore(model_dir, key) for key in keys if get_project_key(key)]


class ProjectStore:
    """The server creates the state and adds requests and dismissals. Only the lock holder changes anything else."""

    def __init__(self, model_dir: Path, key: str) -> None:
        self.key, self.project_id = key, int(key.partition(".")[0])
        self.directory = model_dir / key
        self.scoring_directory = self.directory / "scoring"
        self.requests = PendingRequests(self.directory)
        self.activity = ActivityFile(self.directory / "activity.json")
        self._state_path, self._statistics_path = self.directory / "history.json", self.directory / "insights.json"
        self._dismissed_path = self.directory / "dismissed.txt"

    def exists(self) -> bool:
        return self._state_path.is_file()

    def create(self, held_out_share: float) -> None:
        """Write an initial state with `held_out_share`, unless there is a state already."""
        if not self.exists():
            self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self.directory / "create.lock"):
                if not self.exists():
                    self.save_state(ProjectState(held_out_share=held_out_share))

    def get_lock(self, timeout_seconds: float = _LOCK_TIMEOUT_SECONDS) -> FileLock:
        return FileLock(self.directory / "round.lock", timeout=timeout_seconds)

    def is_locked(self) -> bool:
        """Return whether a worker is reconciling the project. The lock is released when a worker dies."""
        try:
            with self.get_lock(0):
                return False
        except Timeout:
            return True

    def load_state(self) -> ProjectState:
        """Return a private copy of the state. Raise StoreError if the file is damaged or has a newer format."""
        return _parse_cached(self._state_path, _parse_state).model_copy()

    def save_state(self, state: ProjectState) -> None:
        if not self.exists() or vars(state) != vars(self.load_state()):
            with write_file_atomically(self._state_path) as stream:
                stream.write(state.serialize())

    def load_statistics(self) -> ProjectStatistics:
        """A missing or damaged file counts as empty, because statistics can be recomputed."""
        try:
            return _parse_cached(self._statistics_path, _parse_statistics)
        except (OSError, ValueError):
            return ProjectStatistics()

    def update_statistics(self, **changes: Any) -> None:
        """Store `changes`, which are fields of ProjectStatistics."""
        statistics = self.load_statistics()
        if any(getattr(statistics, name) != value for name, value in changes.items()):
            with write_file_atomically(self._statistics_path, durable=False) as stream:
                stream.write(statistics.model_copy(update=changes).serialize())

    def dismiss_label_error(self, key: str) -> None:
        """The server calls this without the lock: a short append is atomic."""
        with self._dismissed_path.open("a", encoding="ascii") as stream:
            stream.write(f"{key}\n")

    def load_dismissed_keys(self) -> set[str]:
        return set(self._dismissed_path.read_text(encoding="ascii").split()) if self._dismissed_path.exists() else set()

    def get_model_directory(self, round_number: int) -> Path:
        return self.directory / f"round-{round_number}"

    def get_consolidation_files(self, plan: ConsolidationPlan) -> ConsolidationFiles:
        return ConsolidationFiles(self.directory / f"consolidation-{plan.seed}")

    def list_restorable_rounds(self, state: ProjectState) -> list[int]:
        """Return the numbers of the rounds in `state` that a rollback can restore."""
        intact_numbers = (record.number for record in state.rounds if record.status is not RoundStatus.DAMAGED)
        return [number for number in intact_numbers if self.get_model_directory(number).exists()]

    def prune(self, state: ProjectState, model_count: int = _RETAINED_MODEL_COUNT) -> None:
        """Delete temporary files, ended consolidations, and all models but the last and `model_count` promoted ones."""
        records = [*state.promoted_rounds[-model_count:], *state.rounds[-1:]]
        retained = {self.get_model_directory(record.number) for record in records}
        if state.consolidation:
            retained.add(self.get_consolidation_files(state.consolidation).directory)
        for pattern in ("round-*", "consolidation-*", f"{TEMPORARY_PREFIX}*", self.scoring_directory.name):
            for path in list(self.directory.glob(pattern)):
                if path.is_dir() and path not in retained:
                    shutil.rmtree(path, ignore_errors=True)
                elif path.is_file() and time.time() - path.stat().st_mtime > _TEMPORARY_FILE_TTL_SECONDS:
                    path.unlink()


def _parse_cached(path: Path, parse: Callable[[Path], Parsed]) -> Parsed:
    status = path.stat()
    signature = status.st_ino, status.st_mtime_ns, status.st_size
    if (entry := _parse_cache.get(path)) is None or entry[0] != signature:
        entry = _parse_cache[path] = signature, parse(path)
    return entry[1]


def _parse_statistics(path: Path) -> ProjectStatistics:
    return ProjectStatistics.model_validate(json.loads(path.read_bytes()))


def _parse_state(path: Path) -> ProjectState:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path} has format {stored['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade Eventsift."
            )
        return ProjectState.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is damaged. Restore it from a backup, or move its directory away to start again."
        ) from error
