"""brat standoff directories: a .txt file for each text, with annotations in .ann (or .a1 and .a2) files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from eventsift.data.document import Argument, Document, Entity, Event, Offsets, Relation
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError
from eventsift.formats.base import ConversionWarning, Corpus, WritableCorpusFormat
from eventsift.formats.brat_config import UNTYPED, escape_label, read_brat_config, unescape_label, write_brat_config
from eventsift.formats.plain_text import read_numbered_lines, read_text_file
from eventsift.utils.atomic_write import write_directory_atomically, write_file_atomically

_ANNOTATION_SUFFIXES = (".ann", ".a1", ".a2")
_UNUSED_KINDS = {"*": "equivalences", "A": "attributes", "M": "attributes", "N": "normalisations", "#": "notes"}
_SPAN_PATTERN = re.compile(r"(\S+) (\d+ \d+(?:;\d+ \d+)*)")


class BratFormat(WritableCorpusFormat):
    suffixes = ()
    writes_directory = True

    def matches_path(self, path: Path) -> bool:
        return path.is_dir()

    def read_corpus(self, path: Path, config_path: Path | None) -> Corpus:
        warnings: Counter[ConversionWarning] = Counter()
        schema = read_brat_config(path)
        return Corpus(read_brat(path, schema, warnings), warnings, schema)

    def write_corpus(self, documents: Sequence[Document], schema: Schema, path: Path) -> None:
        write_brat(documents, schema, path)


def read_brat(directory: Path, schema: Schema, warnings: Counter[ConversionWarning]) -> Iterator[Document]:
    """Yield a document for each .txt file under `directory`, resolving numbered roles against `schema`.

    Unused kinds of line are counted in `warnings`. Raise CorpusError on an invalid line, or if no text file exists.
    """
    paths = sorted(path for path in directory.rglob("*.txt") if not path.name.startswith("."))
    if not paths:
        raise CorpusError(f"{directory} contains no .txt files. Specify a corpus file or a brat directory.")
    for path in paths:
        document_id = unquote(path.relative_to(directory).as_posix()[:-4])
        yield _StandoffParser(path, warnings).build_document(document_id, schema)


class _StandoffParser:
    def __init__(self, path: Path, warnings: Counter[ConversionWarning]) -> None:
        self.text = read_text_file(path)
        self.files = [file for suffix in _ANNOTATION_SUFFIXES if (file := path.with_suffix(suffix)).is_file()]
        self.spans: dict[str, tuple[str, Offsets]] = {}
        self.links: dict[str, tuple[str, list[str]]] = {}  # event or relation id: (file location, fields)
        for file in self.files:
            for line_number, line in read_numbered_lines(file):
                if not line.strip():
                    continue
                location = f"{file}, line {line_number}"
                key, body, span_text, *_ = [*line.rstrip("\n").split("\t"), "", ""]
                if key[:1] in _UNUSED_KINDS:
                    warnings[ConversionWarning(f"brat {_UNUSED_KINDS[key[0]]}, which Eventsift does not use")] += 1
                elif key in self.spans or key in self.links:
                    raise CorpusError(f"{location}: the id {key} is used twice. Make each id unique.")
                elif key[:1] == "T" and (span := _SPAN_PATTERN.fullmatch(body.strip())):
                    self.spans[key] = unescape_label(span[1]), self._parse_offsets(span[2], span_text, location)
                elif key[:1] in ("E", "R") and body.strip():
                    self.links[key] = location, body.split()
                else:
                    raise CorpusError(
                        f"{location}: {line.strip()[:60]!r} is not brat standoff. Start it with an id such as T1, E1 "
                        "or R1, then a tab."
                    )

    def _parse_offsets(self, field: str, expected_text: str, location: str) -> Offsets:
        """Return the outer bounds of a span's fragments."""
        fragments = [(int(start), int(end)) for start, end in map(str.split, field.split(";"))]
        if not all(start < end <= len(self.text) for start, end in fragments):
            raise CorpusError(
                f"{location}: the span {field} is empty or outside its text of {len(self.text)} characters. "
                "Check that the .txt file is the one that was annotated."
            )

        def matches_text(candidate: list[Offsets]) -> bool:
            words = " ".join(self.text[start:end] for start, end in candidate).split()
            return min(candidate)[0] >= 0 and words == expected_text.split()

        if expected_text.strip() and not matches_text(fragments):
            # Git on Windows converts LF to CRLF after annotation, and brat counts a byte-order mark.
            newlines = [match.start() - index for index, match in enumerate(re.finditer("\r\n", self.text))]
            candidates = [
                [(s + sum(n <= s for n in newlines), e + sum(n < e for n in newlines)) for s, e in fragments],
                [(s - 1, e - 1) for s, e in fragments],
            ]
            actual_text = self.text[fragments[0][0] : fragments[-1][1]]
            if not (fragments := next(filter(matches_text, candidates), [])):
                raise CorpusError(
                    f"{location}: the span {field} should be {expected_text[:60]!r}, but is {actual_text[:60]!r}. "
                    "Restore the .txt file as it was annotated."
                )
        return min(start for start, _ in fragments), max(end for _, end in fragments)

    def _resolve_reference(self, field: str, location: str) -> tuple[str, str]:
        """Split `Name:id`, replacing an event id with the id of its trigger."""
        name, _, key = field.rpartition(":")
        if key.startswith("E") and key in self.links:
            key = self.links[key][1][0].rpartition(":")[2]
        if not name or key not in self.spans:
            raise CorpusError(f"{location}: {field} refers to no span or event of this text. Correct or remove it.")
        return name, key

    def build_document(self, document_id: str, schema: Schema) -> Document:
        events, relations, trigger_ids = [], [], set()
        for key, (location, (type_field, *fields)) in self.links.items():
            references = (self._resolve_reference(field, location) for field in fields)
            endpoints = [(role, self.spans[span_id][1]) for role, span_id in references]
            if key.startswith("E"):
                event_type, trigger_id = self._resolve_reference(type_field, location)
                trigger_ids.add(trigger_id)
                arguments = tuple(Argument(_parse_role(role, schema), *offsets) for role, offsets in endpoints)
                events.append(Event(unescape_label(event_type), *self.spans[trigger_id][1], arguments))
            elif len(endpoints) == 2:
                relations.append(Relation(unescape_label(type_field), endpoints[0][1], endpoints[1][1]))
            else:
                raise CorpusError(f"{location}: a relation needs 2 arguments, not {len(endpoints)}. Correct it.")
        entities = [
            Entity(label, *offsets)
            for key, (label, offsets) in self.spans.items()
            if key not in trigger_ids and label != UNTYPED
        ]
        # BioNLP shared tasks provide entities (.a1) even for texts without event annotations.
        labelled = any(file.suffix != ".a1" for file in self.files)
        return Document(self.text, document_id, tuple(events), tuple(entities), tuple(relations), labelled)


def _parse_role(field: str, schema: Schema) -> str:
    """Strip the numeric suffix of a repeated role, as in Theme2, unless `schema` has only the suffixed name."""
    role, base_role = unescape_label(field), unescape_label(field.rstrip("0123456789") or field)
    return role if role in schema.roles and base_role not in schema.roles else base_role


def write_brat(documents: Iterable[Document], schema: Schema, directory: Path) -> None:
    """Write `documents`, and `schema` as annotation.conf. Raise EventsiftError if `directory` is not empty."""
    with write_directory_atomically(directory) as temporary_directory:
        write_brat_config(schema, temporary_directory)
        used_names = set()
        for index, document in enumerate(documents, 1):
            name = re.sub(r"^\.", "%2E", quote(document.id or str(index), safe="", errors="replace"))[:200]
            while name.casefold() in used_names:
                name += f"-{index}"
            used_names.add(name.casefold())
            files = {".txt": document.text} | ({".ann": _format_standoff(document)} if document.labelled else {})
            for suffix, content in files.items():
                with write_file_atomically(temporary_directory / (name + suffix), durable=False) as stream:
                    # Reading drops one byte-order mark, so a text that starts with one needs a second.
                    stream.write("\ufeff" * content.startswith("\ufeff") + content)


def _format_standoff(document: Document) -> str:
    lines: list[str] = []
    span_ids: dict[tuple[str, Offsets, bool], str] = {}

    def add_span(label: str, offsets: Offsets, is_trigger: bool = False) -> str:
        if (label, offsets, is_trigger) not in span_ids:
            key = span_ids[label, offsets, is_trigger] = f"T{len(span_ids) + 1}"
            span_text = re.sub(r"\s", " ", document.text[slice(*offsets)])
            lines.append(f"{key}\t{escape_label(label)} {offsets[0]} {offsets[1]}\t{span_text}")
        return span_ids[label, offsets, is_trigger]

    endpoint_ids = {(e.start, e.end): add_span(e.type, (e.start, e.end)) for e in document.entities}
    endpoint_ids |= {(event.start, event.end): f"E{index}" for index, event in enumerate(document.events, 1)}

    def resolve_endpoint(offsets: Offsets) -> str:
        return endpoint_ids.get(offsets) or add_span(UNTYPED, offsets)

    for index, event in enumerate(document.events, 1):
        fields = [f"{escape_label(event.type)}:{add_span(event.type, (event.start, event.end), is_trigger=True)}"]
        role_counts: Counter[str] = Counter()
        for argument in event.arguments:
            role_counts[argument.role] += 1
            suffix = role_counts[argument.role] if role_counts[argument.role] > 1 else ""
            fields.append(f"{escape_label(argument.role)}{suffix}:{resolve_endpoint((argument.start, argument.end))}")
        lines.append(f"E{index}\t{' '.join(fields)}")
    for index, relation in enumerate(document.relations, 1):
        head_id, tail_id = resolve_endpoint(relation.head), resolve_endpoint(relation.tail)
        lines.append(f"R{index}\t{escape_label(relation.type)} Arg1:{head_id} Arg2:{tail_id}")
    return "".join(line + "\n" for line in lines)
