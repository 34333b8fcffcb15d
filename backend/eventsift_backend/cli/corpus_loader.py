"""The table of corpus formats, format detection and corpus loading."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from eventsift.data.document import SPAN_DENSITY_WARNING, Document
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError
from eventsift.formats.base import ConversionWarning, Corpus, CorpusFormat, WritableCorpusFormat
from eventsift.formats.brat import BratFormat
from eventsift.formats.jsonl import JsonLinesFormat
from eventsift.formats.plain_text import PlainTextFormat
from eventsift_backend.label_studio.export_format import TASKS_FILENAME, LabelStudioFormat

# In detection order. Plain text matches any file, so it is last.
FORMATS: dict[str, CorpusFormat] = {
    "jsonl": JsonLinesFormat(),
    "label-studio": LabelStudioFormat(),
    "brat": BratFormat(),
    "text": PlainTextFormat(),
}
WRITABLE_FORMATS = {name: entry for name, entry in FORMATS.items() if isinstance(entry, WritableCorpusFormat)}
_UNSUPPORTED_SUFFIXES = (".csv", ".tsv", ".xlsx", ".ann", ".xml", ".zip", ".gz")


def detect_format(path: Path) -> CorpusFormat:
    """Return the format of `path`, by suffix and then by content. Raise CorpusError for an unsupported suffix."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise CorpusError(
            f"{path} is a {path.suffix} file, which is not supported. Use JSON Lines, Label Studio's JSON export, a "
            "brat directory, or a .txt file with one text per line."
        )
    by_suffix = (entry for entry in FORMATS.values() if suffix in entry.suffixes)
    return next(chain(by_suffix, (entry for entry in FORMATS.values() if entry.matches_path(path))))


def open_corpus(path: Path, label_config: Path | None = None) -> Corpus:
    """Open `path`, or the tasks.json in it, for streaming. `label_config` applies to Label Studio exports."""
    if (path / TASKS_FILENAME).is_file():
        path = path / TASKS_FILENAME
    return detect_format(path).read_corpus(path, label_config)


def load_corpus(path: Path, label_config: Path | None) -> tuple[list[Document], Schema]:
    """Read all of `path` as `open_corpus` does, and print its warnings. Raise CorpusError if it is invalid or empty."""
    from eventsift_backend.cli.output import print_warnings

    corpus = open_corpus(path, label_config)
    documents = list(corpus.documents)
    print_warnings(corpus.warnings.elements())
    if not documents:
        raise CorpusError(f"{path} contains no texts. Check that it is complete.")
    return documents, Schema.from_documents(documents, corpus.declared_schema)


def iterate_texts(path: Path, label_config: Path | None) -> Iterator[str]:
    """Yield the texts of `path` without their annotations, and then print its warnings."""
    from eventsift_backend.cli.output import print_warnings

    corpus = open_corpus(path, label_config)
    yield from (document.text for document in corpus.documents)
    print_warnings(corpus.warnings.elements())


def filter_trainable(documents: list[Document], path: Path) -> list[Document]:
    """Return the `documents` that can be trained on, and print how many from `path` were excluded."""
    from eventsift_backend.cli.output import print_message, print_warnings

    labelled = [document for document in documents if document.labelled and document.text.strip()]
    if excluded_count := len(documents) - len(labelled):
        print_message(f"Excluded {excluded_count} of the {len(documents)} texts in {path}: unlabelled or blank.")
    print_warnings(ConversionWarning(SPAN_DENSITY_WARNING, d.id) for d in labelled if d.exceeds_span_density())
    return [document for document in labelled if not document.exceeds_span_density()]
