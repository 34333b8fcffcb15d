"""Execution of jobs through rq. A job's payload is JSON with a project key: no token, no text, no pickle."""

import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from redis import AuthenticationError, Redis, RedisError, ResponseError
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer

from eventsift.errors import EventsiftError
from eventsift.selection.base import ChunkScorer
from eventsift.utils.atomic_write import write_file_atomically
from eventsift_backend.errors import ConfigError
from eventsift_backend.jobs.distributed_scoring import create_distributed_scorer, score_pending_chunks
from eventsift_backend.process_setup import WORKER_NICENESS, configure_process
from eventsift_backend.settings import Settings
from eventsift_backend.storage.heartbeat import count_live_processes, start_heartbeat
from eventsift_backend.storage.model_cache import LoadedModel
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.reconciler import Reconciler

log = logging.getLogger(__name__)

# A file in MODEL_DIR names the queue, because sharing that directory, at any path, is what defines an installation.
_QUEUE_NAME_FILENAME = ".queue-name"
_UNASSIGNED_QUEUE_NAME = "eventsift-unassigned"  # no server uses it
_QUEUE_NAME_POLL_SECONDS = 2
_JOB_TTL_SECONDS = 24 * 3600
_RETRY_SECONDS = 3
_STOP_TIMEOUT_SECONDS = 7  # Docker kills a container 10 s after SIGTERM

_stop_requested = threading.Event()


def _read_queue_name(model_dir: Path) -> str:
    with suppress(OSError):
        return (model_dir / _QUEUE_NAME_FILENAME).read_text() or _UNASSIGNED_QUEUE_NAME
    return _UNASSIGNED_QUEUE_NAME


def _assign_queue_name(model_dir: Path) -> None:
    with write_file_atomically(model_dir / _QUEUE_NAME_FILENAME) as stream:
        stream.write(f"eventsift-{uuid.uuid4().hex}")


def open_queue(settings: Settings, socket_timeout: float | None = 5) -> Queue:
    """Return the current job queue. Raise ConfigError if REDIS_URL in `settings` is missing or invalid."""
    if settings.redis_url is None:
        raise ConfigError("REDIS_URL is not set. Set it here and for the server, or run `eventsift serve` alone.")
    try:
        redis = Redis.from_url(
            settings.redis_url.get_secret_value(), socket_connect_timeout=5, socket_timeout=socket_timeout
        )
    except ValueError:
        raise ConfigError("REDIS_URL is not a Redis URL. Write it as redis://host:6379/0.") from None
    return Queue(_read_queue_name(settings.model_dir), connection=redis, serializer=JSONSerializer)


def describe_redis_error(error: RedisError) -> str:
    if isinstance(error, AuthenticationError):
        return "Redis refuses the credentials in REDIS_URL. Write it as redis://user:password@host:6379/0."
    if isinstance(error, ResponseError):
        return f"Redis refuses a command ({error}). It must be writable, and of version 6.2 or later."
    return f"Redis does not answer ({type(error).__name__}). Start it, or correct REDIS_URL."


def _enqueue_job(queue: Queue, job: Callable[[str], None], key: str, at_front: bool = False) -> None:
    ttls = {"ttl": _JOB_TTL_SECONDS, "failure_ttl": _JOB_TTL_SECONDS, "result_ttl": 0}
    queue.enqueue(job, key, job_timeout=-1, at_front=at_front, **ttls)


class RqRunner:
    capacity = 1

    def __init__(self, settings: Settings) -> None:
        self._redis, self._model_dir = open_queue(settings).connection, settings.model_dir
        # A new name at each start, so that a copy of MODEL_DIR does not share the queue of its original.
        with suppress(OSError):  # `run` retries, and its error is reported
            _assign_queue_name(self._model_dir)

    def run(self, key: str) -> bool:
        # A running job may miss this change, and a second worker could only wait for it.
        if ProjectStore(self._model_dir, key).is_locked():
            return False
        if _read_queue_name(self._model_dir) == _UNASSIGNED_QUEUE_NAME:  # MODEL_DIR was deleted
            _assign_queue_name(self._model_dir)
        queue = Queue(_read_queue_name(self._model_dir), connection=self._redis, serializer=JSONSerializer)
        try:
            call = f"{__name__}.{run_reconcile_job.__name__}", key
            if not any((job.func_name, *job.args) == call for job in queue.get_jobs()):
                _enqueue_job(queue, run_reconcile_job, key)
        except RedisError as error:
            raise EventsiftError(describe_redis_error(error)) from None
        return True

    def close(self) -> None:
        self._redis.close()


def create_chunk_scorer(settings: Settings, store: ProjectStore, model: LoadedModel) -> ChunkScorer | None:
    """Return a scorer that shares its chunks with the other workers, or None if there are none."""
    other_worker_count = count_live_processes(settings.model_dir, "worker") - 1

    def enqueue_scoring_jobs() -> None:
        # This worker scores every chunk that no other claims, so a Redis outage is not an error.
        with suppress(RedisError), (queue := open_queue(settings)).connection:
            for _ in range(other_worker_count):
                _enqueue_job(queue, run_scoring_job, store.key, at_front=True)

    return create_distributed_scorer(store, model, enqueue_scoring_jobs) if other_worker_count > 0 else None


@cache
def _get_reconciler() -> Reconciler:
    """rq calls jobs by name, so the worker's one reconciler cannot be passed to them."""
    settings = Settings.from_environment()
    return Reconciler(settings, partial(create_chunk_scorer, settings))


def _get_existing_store(key: str) -> ProjectStore:
    model_dir = _get_reconciler().settings.model_dir
    if not (store := ProjectStore(model_dir, key)).exists():
        raise ConfigError(f"{model_dir} lacks the project {key}. Give the worker and the server the same MODEL_DIR.")
    return store


def run_reconcile_job(key: str) -> None:
    """Reconcile the project `key`. If a stop signal interrupts this, enqueue it again for the next worker."""
    try:
        _get_reconciler().reconcile_project(_get_existing_store(key).key)
    except SystemExit:  # rq would log it as a failure
        with suppress(RedisError), (queue := open_queue(_get_reconciler().settings)).connection:
            _enqueue_job(queue, run_reconcile_job, key, at_front=True)


def run_scoring_job(key: str) -> None:
    with suppress(SystemExit):  # the owner of an interrupted chunk scores it
        score_pending_chunks(_get_existing_store(key), _get_reconciler().model_cache)


def _handle_stop_signal(*_: object) -> None:
    """Interrupt the main thread, which cancels any training. A job may end at any point: its writes are atomic."""
    if not _stop_requested.is_set():
        _stop_requested.set()
        # Cancellation waits for the current step, which may be a download.
        deadline = threading.Timer(_STOP_TIMEOUT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
        raise SystemExit


class _Worker(SimpleWorker):
    """Does not fork, so torch and the reconciler's caches stay loaded."""

    def request_stop(self, *_: object) -> None:
        _handle_stop_signal()  # rq's own handler waits for the job

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """Return None, which ends `work`, after a stop signal or once MODEL_DIR names another queue."""
        model_dir = _get_reconciler().settings.model_dir
        while not _stop_requested.is_set() and _read_queue_name(model_dir) == self.queues[0].name:
            if entry := super().dequeue_job_and_maintain_ttl(_QUEUE_NAME_POLL_SECONDS, _QUEUE_NAME_POLL_SECONDS):
                return entry
        return None


def run_worker() -> None:
    """Run jobs until SIGINT or SIGTERM. rq's own loop exits on most Redis errors, so it is restarted."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _handle_stop_signal)
    settings = _get_reconciler().settings
    queue = open_queue(settings, socket_timeout=None)
    configure_process(WORKER_NICENESS)
    start_heartbeat(settings.model_dir, "worker")
    if queue.name == _UNASSIGNED_QUEUE_NAME:
        log.warning("No server with REDIS_URL has started on MODEL_DIR=%s yet.", settings.model_dir)
    log.info("The worker is waiting for jobs.")
    last_error = None
    while not _stop_requested.is_set():
        queue = Queue(_read_queue_name(settings.model_dir), connection=queue.connection, serializer=JSONSerializer)
        try:
            _Worker([queue], connection=queue.connection, serializer=JSONSerializer).work(logging_level="WARNING")
            last_error = None
        except RedisError as error:
            if last_error != (last_error := describe_redis_error(error)):
                log.error("%s The worker keeps retrying.", last_error)
        if not _stop_requested.is_set() and queue.name == _read_queue_name(settings.model_dir):
            time.sleep(_RETRY_SECONDS)
