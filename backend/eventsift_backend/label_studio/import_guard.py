"""A client whose writes wait for users' imports.

On SQLite, an import whose transaction starts during any other write is retried by Label Studio without its annotations,
and still reports success. An import is invisible until it commits, but imports come in bursts and follow project setup.
"""

import time
from typing import Any

from eventsift_backend.label_studio.client import LabelStudioClient

_QUIET_SECONDS = 5.0
_MAX_WAIT_SECONDS = 300  # a project that receives tasks continuously must still get a queue


class ImportGuardedClient(LabelStudioClient):
    """Delays each write until no project was created, connected or given tasks for `_QUIET_SECONDS`."""

    _task_counts: list[tuple[int, int]] | None = None
    _changed_at = 0.0
    _busy_since: float | None = None

    def restart_quiet_period(self) -> None:
        """Call this when a user has just connected a project."""
        self._task_counts = None

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        if method != "GET":
            self.wait_for_imports()
        return super().request(method, path, body, **query)

    def wait_for_imports(self) -> None:
        while True:
            projects = self.request("GET", "/api/projects/", include="id,task_number", page_size=100)["results"]
            task_counts, now = [(project["id"], project["task_number"]) for project in projects], time.monotonic()
            if task_counts != self._task_counts:
                self._task_counts, self._changed_at, self._busy_since = task_counts, now, self._busy_since or now
            if now - self._changed_at >= _QUIET_SECONDS:
                self._busy_since = None
            if self._busy_since is None or now - self._busy_since > _MAX_WAIT_SECONDS:
                return
            time.sleep(_QUIET_SECONDS / 5)
