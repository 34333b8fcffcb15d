"""Execution of reconcile jobs in child processes, when REDIS_URL is not set."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing.connection import Connection

from eventsift.errors import EventsiftError
from eventsift.utils.process_setup import exit_with_parent
from eventsift_backend.process_setup import WORKER_NICENESS, configure_process
from eventsift_backend.settings import Settings
from eventsift_backend.workflow.reconciler import Reconciler

_PRIMARY_TIMEOUT_SECONDS = 5.0  # a short job does not justify the memory of a second process
_get_reconciler = cache(Reconciler)  # one for each child process


def _initialize_child(parent_pipe: Connection) -> None:
    exit_with_parent(parent_pipe)
    configure_process(WORKER_NICENESS)


def _run_job(settings: Settings, key: str) -> None:
    _get_reconciler(settings).reconcile_project(key)


class _ChildProcess:
    """Starts with its first job, keeps its caches between jobs, and is replaced if it dies."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._create_executor()

    def _create_executor(self) -> None:
        context = multiprocessing.get_context("spawn")
        child_pipe, self._parent_pipe = context.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(1, context, _initialize_child, (child_pipe,))

    def run_job(self, settings: Settings, key: str) -> None:
        try:
            future = self._executor.submit(_run_job, settings, key)
        except BrokenProcessPool:
            self._create_executor()
            future = self._executor.submit(_run_job, settings, key)
        if isinstance(future.exception(), BrokenProcessPool):
            raise EventsiftError("The worker process ended during a job, possibly for lack of memory.")
        future.result()

    def close(self) -> None:
        self._parent_pipe.close()  # ends the child, even during a job
        self._executor.shutdown()


class ProcessRunner:
    """A second child starts only if one project's round keeps another project waiting."""

    capacity = 2

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._children = [_ChildProcess() for _ in range(self.capacity)]

    def run(self, key: str) -> bool:
        primary, secondary = self._children
        child = primary if primary.lock.acquire(timeout=_PRIMARY_TIMEOUT_SECONDS) else secondary
        if child is secondary and not secondary.lock.acquire(blocking=False):
            return False
        try:
            child.run_job(self._settings, key)
        finally:
            child.lock.release()
        return True

    def close(self) -> None:
        for child in self._children:
            child.close()
