"""Coalescing of reconcile requests, and the timer that compensates for lost webhooks."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Protocol

log = logging.getLogger(__name__)

_BUSY_RETRY_SECONDS = 1.0
_ERROR_RETRY_SECONDS = 5.0


class Runner(Protocol):
    capacity: int
    """The maximum number of concurrent calls of `run`."""

    def run(self, key: str) -> bool:
        """Have the project `key` reconciled, starting after this call, or return False if busy. This may block."""

    def close(self) -> None: ...


class Dispatcher:
    """Passes projects to `runner` on background threads, earliest due first, so that no HTTP request waits for it.

    Every key of `list_keys` is scheduled each `interval_seconds`. `last_error` is cleared by the runner's next success.
    """

    def __init__(self, runner: Runner, list_keys: Callable[[], Iterable[str]], interval_seconds: float) -> None:
        self._runner, self._list_keys, self._interval_seconds = runner, list_keys, interval_seconds
        self._due_times: dict[str, float] = {}
        self._running_keys: set[str] = set()
        self._next_tick = 0.0
        self._condition = threading.Condition()
        self._is_stopped = False
        self.last_error: str | None = None

    def start(self) -> None:
        for _ in range(self._runner.capacity):
            threading.Thread(target=self._run_loop, name="dispatcher", daemon=True).start()

    def schedule(self, key: str, delay_seconds: float = 0.0) -> None:
        """Make the project `key` due within `delay_seconds`."""
        with self._condition:
            self._due_times[key] = min(self._due_times.get(key, float("inf")), time.monotonic() + delay_seconds)
            self._condition.notify_all()

    def stop(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()
        self._runner.close()

    def _run_loop(self) -> None:
        while not self._is_stopped:
            key = None
            try:
                if key := self._take_due_key():
                    if self._runner.run(key):
                        self.last_error = None
                    else:
                        self.schedule(key, _BUSY_RETRY_SECONDS)
            except Exception as error:  # this thread must survive any error
                if not self._is_stopped and str(error) != self.last_error:
                    log.error("%s The backend keeps retrying.", error)
                self.last_error = str(error)
                if key:
                    self.schedule(key, _ERROR_RETRY_SECONDS)
            finally:
                with self._condition:
                    self._running_keys -= {key}

    def _take_due_key(self) -> str | None:
        """The key is unscheduled before its job starts, so that a request during the job causes one more."""
        with self._condition:
            if time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + self._interval_seconds
                for listed_key in self._list_keys():
                    self.schedule(listed_key)
            due_times = {key: due_at for key, due_at in self._due_times.items() if key not in self._running_keys}
            key = min(due_times, key=due_times.__getitem__, default=None)
            if key is not None and due_times[key] <= time.monotonic():
                del self._due_times[key]
                self._running_keys.add(key)
                return key
            self._condition.wait(min([self._next_tick, *due_times.values()]) - time.monotonic())
            return None
