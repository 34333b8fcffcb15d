"""The backend's exceptions. Each message can be shown to the user."""

from eventsift.errors import EventsiftError


class ConfigError(EventsiftError):
    """A label config, a setting or a project's extra parameters are invalid."""


class LabelStudioError(EventsiftError):
    """A request to Label Studio failed. `status` is None if there was no response."""

    def __init__(self, message: str, status: int | None = None, timed_out: bool = False) -> None:
        super().__init__(message)
        self.status, self.timed_out = status, timed_out


class UnreadableTaskError(EventsiftError):
    """One task has no readable text. Other tasks are not affected."""


class StoreError(EventsiftError):
    """A file under MODEL_DIR cannot be used."""


class BadRequestError(EventsiftError):
    """An HTTP request has a missing or invalid field."""


def describe_error(error: Exception) -> str:
    """Return a message for the user. An unexpected `error` is not quoted, because it may contain a task's text."""
    if isinstance(error, EventsiftError):
        return str(error)
    if isinstance(error, OSError):
        return f"MODEL_DIR cannot be read or written: {error.strerror}. Check its disk's space and its permissions."
    return f"The job failed with {type(error).__name__}. It is retried, and the worker's log has the traceback."
