"""Long computations on a second thread, so that the reconciler keeps control while they run."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Generic, Self, TypeVar

from eventsift.utils.progress import ProgressCallback

Result = TypeVar("Result")


class BackgroundTask(Generic[Result]):
    """Runs `function` with a callback that forwards to `progress`. Leaving the context cancels and joins it."""

    def __init__(self, function: Callable[[ProgressCallback], Result], progress: ProgressCallback) -> None:
        self._progress, self._cancelled = progress, threading.Event()
        self._executor = ThreadPoolExecutor(1, "training")
        self._future = self._executor.submit(function, self._report_progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._executor.shutdown()

    def wait(self, timeout_seconds: float) -> bool:
        """Return whether the function finished within `timeout_seconds`."""
        return bool(wait([self._future], timeout_seconds).done)

    def get_result(self) -> Result:
        """Return the function's result, or raise its exception."""
        return self._future.result()

    def _report_progress(self, completed: int, total: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self._progress(completed, total)
