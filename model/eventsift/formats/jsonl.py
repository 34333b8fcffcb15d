"""The native corpus format: one JSON object per line."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from eventsift.data.document import Argument, Document, Entity, Event, Relation
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError
from eventsift.formats.base import ConversionWarning, Corpus, WritableCorpusFormat
from eventsift.formats.plain_text import read_first_line, read_numbered_lines
from eventsift.utils.atomic_write import write_file_atomically


class JsonLinesFormat(WritableCorpusFormat):
    suffixes = (".jsonl", ".ndjson")
    writes_directory = False

    def matches_path(self, path: Path) -> bool:
        if not path.is_file():
            return not path.is_dir()  # a pipe cannot be inspected without consuming it
        line = read_first_line(path)
        try:
            return line.startswith("{") and "text" in json.loads(line)
        except (ValueError, RecursionError):
            return False

    def read_corpus(self, path: Path, config_path: Path | None) -> Corpus:
        warnings: Counter[ConversionWarning] = Counter()
        return Corpus(read_jsonl(path, warnings), warnings)

    def write_corpus(self, documents: Sequence[Document], schema: Schema, path: Path) -> None:
        write_jsonl(documents, path)


def read_jsonl(path: Path, warnings: Counter[ConversionWarning] | None = None) -> Iterator[Document]:
    """Yield the documents in `path`; a missing id is the 1-based record index. Raise CorpusError on an invalid line.

    An item with an empty or reversed span is dropped and counted in `warnings`, or is an error if that is None.
    """
    from eventsift.formats.jsonl_validation import parse_record  # pydantic is slow to import

    lines = ((line_number, line) for line_number, line in read_numbered_lines(path) if line.strip())
    for index, (line_number, line) in enumerate(lines, 1):
        location = f"{path}, line {line_number}"
        try:
            document, dropped_count = parse_record(json.loads(line), str(index))
        except json.JSONDecodeError as error:
            raise CorpusError(
                f"{location}: not valid JSON ({error.msg}, column {error.colno}). Write one JSON object per line."
            ) from error
        except RecursionError as error:
            raise CorpusError(f"{location}: the JSON is nested too deeply. Remove the line.") from error
        except ValueError as error:
            raise CorpusError(f"{location}: {error}") from error
        if dropped_count:
            if warnings is None:
                raise CorpusError(f"{location}: a span does not end after its start. Correct or remove it.")
            message = f"skipped: an item whose span does not end after its start, in {location}"
            warnings[ConversionWarning(message)] += dropped_count
        yield document


def write_jsonl(documents: Iterable[Document], path: Path) -> None:
    """Replace `path` atomically with one line for each of `documents`."""
    write_records(map(_serialize_document, documents), path)


def write_records(records: Iterable[dict[str, Any]], path: Path) -> None:
    """Replace `path` atomically with one line for each of `records`."""
    with write_file_atomically(path) as stream:
        for record in records:
            stream.write(json.dumps(record, ensure_ascii=False) + "\n")


def _serialize_item(item: Event | Argument | Entity | Relation, **fields: Any) -> dict[str, Any]:
    return fields if item.confidence is None else fields | {"confidence": round(item.confidence, 4)}


def _serialize_document(document: Document) -> dict[str, Any]:
    record: dict[str, Any] = {"id": document.id, "text": document.text}
    if document.entities:
        record["entities"] = [_serialize_item(e, type=e.type, start=e.start, end=e.end) for e in document.entities]
    if document.labelled:
        record["events"] = [
            _serialize_item(event, type=event.type, start=event.start, end=event.end)
            | {"arguments": [_serialize_item(a, role=a.role, start=a.start, end=a.end) for a in event.arguments]}
            for event in document.events
        ]
    if document.relations:
        record["relations"] = [_serialize_item(r, type=r.type, head=r.head, tail=r.tail) for r in document.relations]
    return record
