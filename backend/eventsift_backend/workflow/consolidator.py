"""The thread that learns from a project's pool. It holds no project lock, and pauses while any project has a job."""

import atexit
import logging
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock, Timeout

from eventsift.data.document import Document
from eventsift.errors import CheckpointError
from eventsift.utils.process_setup import release_memory
from eventsift_backend.errors import describe_error
from eventsift_backend.storage.consolidation_files import ConsolidationFiles
from eventsift_backend.storage.disk_space import require_disk_space
from eventsift_backend.storage.project_state import ConsolidationPlan
from eventsift_backend.storage.project_store import ProjectStore, list_project_stores

if TYPE_CHECKING:
    from eventsift.training.consolidation import ConsolidationRun

log = logging.getLogger(__name__)

_LOCK_FILENAME = ".consolidation.lock"
_PAUSE_POLL_SECONDS = 0.5
_CHECKPOINT_INTERVAL_SECONDS = 120


class ConsolidationJob(NamedTuple):
    """`documents` are the latest training documents. `load_pool` returns unlabelled texts, and may be slow."""

    store: ProjectStore
    plan: ConsolidationPlan
    documents: Sequence[Document]
    load_pool: Callable[[], Sequence[str]]


class Consolidator:
    """One for each worker process. All the workers of `model_dir` together run one job at a time."""

    def __init__(self, model_dir: Path) -> None:
        self._model_dir, self._stop_requested = model_dir, threading.Event()
        self._thread: threading.Thread | None = None
        self._job: ConsolidationJob | None = None
        atexit.register(self.stop)

    def submit_job(self, job: ConsolidationJob) -> None:
        """Start `job`, or update the documents of the running one. If another job is running, do nothing."""
        if not (self._thread and self._thread.is_alive()):
            self._job, self._thread = job, threading.Thread(target=self._run_job, args=(job,), daemon=True)
            self._thread.start()
        elif self._job and self._job.plan == job.plan:
            self._job = job

    def stop(self) -> None:
        """End the thread after its current step. The next job resumes from the last checkpoint."""
        self._stop_requested.set()
        if self._thread:
            self._thread.join()
        self._stop_requested.clear()

    def _run_job(self, job: ConsolidationJob) -> None:
        files = job.store.get_consolidation_files(job.plan)
        with suppress(Timeout, OSError), FileLock(self._model_dir / _LOCK_FILENAME, timeout=0):
            try:
                self._wait_until_idle(job)
                if not files.model_directory.exists() and files.begin_attempt():
                    self._train_model(job, files)
            except CancelledError:
                pass
            except Exception as error:
                # At exit, the inference executor shuts down before `stop` is called.
                if threading.main_thread().is_alive():
                    files.update_progress(error=describe_error(error))
            finally:
                self._job = None
                release_memory()

    def _train_model(self, job: ConsolidationJob, files: ConsolidationFiles) -> None:
        pool, paused_seconds = job.load_pool(), 0.0

        def report_step(completed_steps: int, total_steps: int) -> None:
            nonlocal paused_seconds
            files.update_progress(completed_steps=completed_steps, total_steps=total_steps)
            paused_seconds += self._wait_until_idle(job)

        run, saved_at = _resume_or_start(job, files), time.monotonic()
        while not run.is_complete:
            started_at, paused_seconds = time.monotonic(), 0.0
            run.advance((self._job or job).documents, pool, report_step)
            run.record_elapsed_time(time.monotonic() - started_at - paused_seconds, 60 * job.plan.minutes)
            if time.monotonic() - saved_at >= _CHECKPOINT_INTERVAL_SECONDS:
                require_disk_space(job.store, job.store.load_state())
                run.save(files.checkpoint_directory)
                files.update_progress(attempt_count=0)
                saved_at = time.monotonic()
        files.update_progress(attempt_count=0)
        require_disk_space(job.store, job.store.load_state())
        run.finish_extractor(job.documents).save(files.model_directory)

    def _wait_until_idle(self, job: ConsolidationJob) -> float:
        """Return the seconds spent waiting. Raise CancelledError after `stop`, or if the plan of `job` was dropped."""
        started_at = time.monotonic()
        while not self._stop_requested.is_set() and job.store.exists():
            if job.store.load_state().consolidation != job.plan:
                break
            if not any(store.activity.read() and store.is_locked() for store in list_project_stores(self._model_dir)):
                return time.monotonic() - started_at
            self._stop_requested.wait(_PAUSE_POLL_SECONDS)
        raise CancelledError


def _resume_or_start(job: ConsolidationJob, files: ConsolidationFiles) -> "ConsolidationRun":
    from eventsift.extractor import Extractor
    from eventsift.training.consolidation import ConsolidationRun
    from eventsift.training.pipeline import TrainingOptions

    state = job.store.load_state()
    options = TrainingOptions(seed=job.plan.seed, start_from=Path(state.start_from) if state.start_from else None)
    if files.checkpoint_directory.exists():
        try:
            return ConsolidationRun.load(files.checkpoint_directory, options)
        except CheckpointError as error:
            log.warning("Project %s: consolidation starts again. %s", job.store.project_id, error)
            shutil.rmtree(files.checkpoint_directory)
    serving = Extractor.load(job.store.get_model_directory(state.promoted_rounds[-1].number))
    return ConsolidationRun.start(serving, job.documents, options, job.plan.minutes)
