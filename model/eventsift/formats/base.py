"""The interface of a corpus format, and the warnings that reading produces."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from eventsift.data.document import Document
from eventsift.data.schema import Schema

_MAX_LISTED_TASK_IDS = 20


class ConversionWarning(NamedTuple):
    """One repaired or skipped item. Warnings with the same `message` are reported together."""

    message: str
    document_id: str | None = None


class Corpus(NamedTuple):
    """`documents` is single-use, and iterating it fills `warnings`. `declared_schema` comes from a config file."""

    documents: Iterator[Document]
    warnings: Counter[ConversionWarning]
    declared_schema: Schema = Schema(())


class CorpusFormat(Protocol):
    """A readable format. A file with one of its `suffixes` is read without a call to `matches_path`."""

    suffixes: Sequence[str]

    def matches_path(self, path: Path) -> bool:
        """Return whether the file or directory at `path` appears to be in this format."""

    def read_corpus(self, path: Path, config_path: Path | None) -> Corpus:
        """Open `path`, with the label config `config_path` if the format uses one. Invalid input raises CorpusError."""


@runtime_checkable
class WritableCorpusFormat(CorpusFormat, Protocol):
    """A format that can also be written, as a directory if `writes_directory` is true and otherwise as one file."""

    writes_directory: bool

    def write_corpus(self, documents: Sequence[Document], schema: Schema, path: Path) -> None:
        """Write `documents`, whose labels `schema` lists, to `path`."""


def format_warning_count(message: str, count: int, task_ids: Iterable[str]) -> str:
    """Format `count` occurrences of `message`, followed by the first 20 distinct `task_ids`."""
    unique_ids = list(dict.fromkeys(task_ids))
    id_list = ", ".join(unique_ids[:_MAX_LISTED_TASK_IDS]) + ", ..." * (len(unique_ids) > _MAX_LISTED_TASK_IDS)
    return f"{count} x {message}" + (f" (tasks {id_list})" if id_list else "")
