"""Atomic replacement of files and directories."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import tenacity

from eventsift.errors import EventsiftError

TEMPORARY_PREFIX = ".draft-"
_WINDOWS_IN_USE_ERRORS = (5, 32)  # ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION
_REPLACE_TIMEOUT_SECONDS = 10


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: getattr(error, "winerror", None) in _WINDOWS_IN_USE_ERRORS),
    wait=tenacity.wait_random_exponential(multiplier=0.01, max=0.5),
    stop=tenacity.stop_after_delay(_REPLACE_TIMEOUT_SECONDS),
    reraise=True,
)
def _replace_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Windows refuses while another process has a file of either open."""
    source.replace(target)


def _create_temporary_path(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")


@contextmanager
def write_file_atomically(path: Path, durable: bool = True) -> Iterator[TextIO]:
    """Yield a UTF-8 stream whose content replaces `path` on success. `durable` calls fsync first."""
    if path.exists() and not path.is_file():  # a pipe or /dev/stdout cannot be replaced
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
        return
    path = path.resolve()
    temporary_path = _create_temporary_path(path)
    try:
        # A lone surrogate has no UTF-8 encoding; its backslash escape is valid in JSON.
        with temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        _replace_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_directory_replaceable(directory: Path, marker: str | None) -> None:
    """Raise EventsiftError unless `directory` is absent, is empty or contains the file `marker`."""
    has_marker = marker and (directory / marker).is_file()
    if directory.exists() and not has_marker and (not directory.is_dir() or any(directory.iterdir())):
        raise EventsiftError(f"{directory} contains files that could be lost. Specify a new or empty directory.")


@contextmanager
def write_directory_atomically(directory: Path, marker: str | None = None) -> Iterator[Path]:
    """Yield a temporary directory that replaces `directory` on success, preserving entries that it lacks.

    Raise EventsiftError if `directory` is not empty and lacks the file `marker`.
    """
    check_directory_replaceable(directory, marker)
    directory = directory.resolve()
    temporary_path, backup_path = _create_temporary_path(directory), _create_temporary_path(directory)
    temporary_path.mkdir()
    try:
        yield temporary_path
        if directory.exists():
            for entry in directory.iterdir():
                if not (temporary_path / entry.name).exists():
                    (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, temporary_path / entry.name)
            _replace_path(directory, backup_path)
        try:
            _replace_path(temporary_path, directory)
        except OSError:
            if backup_path.exists():
                _replace_path(backup_path, directory)
            raise
        shutil.rmtree(backup_path, ignore_errors=True)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
