"""Label Studio's JSON task files: reading an export, and writing an import directory."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError
from eventsift.formats.base import ConversionWarning, Corpus, WritableCorpusFormat
from eventsift.formats.plain_text import read_first_line, read_text_file
from eventsift.utils.atomic_write import write_directory_atomically, write_file_atomically
from eventsift_backend.errors import ConfigError, UnreadableTaskError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.config_parser import LabelConfig, parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_reader import (
    ConversionWarningKind,
    get_choice_name,
    parse_result,
    select_annotation,
)
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.label_studio.task_text import get_text_field

TASKS_FILENAME = "tasks.json"
CONFIG_FILENAME = "label_config.xml"


class LabelStudioFormat(WritableCorpusFormat):
    suffixes = ()  # a .json file may also contain JSON Lines
    writes_directory = True

    def matches_path(self, path: Path) -> bool:
        if not path.is_file():
            return False
        return path.suffix.lower() == ".json" or (line := read_first_line(path)).startswith(("[{", "{")) or line == "["

    def read_corpus(self, path: Path, config_path: Path | None) -> Corpus:
        return read_export(path, config_path)

    def write_corpus(self, documents: Sequence[Document], schema: Schema, path: Path) -> None:
        write_import_directory(documents, schema, path)


def build_task(document: Document, config: LabelConfig) -> Json:
    """Convert `document` to a task under `config`. If it has confidences, its result becomes a prediction."""
    task: Json = {"data": {"text": document.text, "source_id": document.id}}
    if document.labelled:
        result = build_result(document, config)
        if any("score" in item for item in result):
            task["predictions"] = [{"result": result, "model_version": "imported"}]
        else:
            # Imports default to ground truth, which would take precedence over a later correction.
            task["annotations"] = [{"result": result, "ground_truth": False}]
    return task


def write_import_directory(documents: Sequence[Document], schema: Schema, directory: Path) -> None:
    """Write `documents` and a label config for `schema` to `directory`. Raise CorpusError if there are no events."""
    xml = write_config(schema, has_untyped_endpoints(documents))
    if not schema.event_types:
        raise CorpusError("The corpus has no events, so no label config can be generated. Import its texts directly.")
    config = parse_config(xml)
    tasks = [build_task(document, config) for document in documents]
    if any("predictions" in task for task in tasks):
        # An empty prediction has no confidence, and would otherwise be imported as an annotation.
        tasks = [
            {"data": task["data"]} if "annotations" in task and not task["annotations"][0]["result"] else task
            for task in tasks
        ]
    with write_directory_atomically(directory) as temporary_directory:
        (temporary_directory / CONFIG_FILENAME).write_text(xml, encoding="utf-8")
        with write_file_atomically(temporary_directory / TASKS_FILENAME) as stream:
            stream.write("[\n" + ",\n".join(json.dumps(task, ensure_ascii=False) for task in tasks) + "\n]\n")


def read_export(path: Path, config_path: Path | None) -> Corpus:
    """Read the tasks in `path` under `config_path`, else a sibling label_config.xml, else an inferred config.

    Raise CorpusError if the export or the config is invalid.
    """
    warnings: Counter[ConversionWarning] = Counter()
    tasks = _load_tasks(path)
    if not config_path and path.with_name(CONFIG_FILENAME).is_file():
        config_path = path.with_name(CONFIG_FILENAME)
    try:
        config = parse_config(read_text_file(config_path) if config_path else _infer_config(tasks))
    except ConfigError as error:
        remedy = "" if config_path else " Or pass the project's label config with --label-config."
        raise CorpusError(f"{config_path or path}: {error}{remedy}") from None
    if config.text_is_url:
        raise CorpusError(f"{path} contains URLs instead of texts. Put each text in its task.")

    def iterate_documents() -> Iterator[Document]:
        for index, task in enumerate(tasks, 1):
            document_id = str(task["data"].get("source_id") or task.get("id") or index)
            try:
                text = get_text_field(task["data"], config)
            except UnreadableTaskError as error:
                raise CorpusError(f"{path}, task {document_id}: {error}") from None
            if (annotation := select_annotation(task["annotations"])) is None:
                yield Document(text, document_id, labelled=False)
                continue
            document, kinds = parse_result(text, annotation.get("result"), config, document_id)
            if ConversionWarningKind.INVALID_OFFSETS in kinds:
                raise CorpusError(
                    f"{path}, task {document_id}: a span lies outside the text of {len(text)} characters, or does "
                    "not match its stored text. Restore the text as it was annotated, or remove the task."
                )
            warnings.update(ConversionWarning(kind.value, document_id) for kind in kinds)
            yield replace(document, labelled=ConversionWarningKind.TOO_MANY_ITEMS not in kinds)

    # An inferred config cannot distinguish roles from relations, so the labels come from the documents.
    return Corpus(iterate_documents(), warnings, config.schema if config_path else Schema(()))


def _load_tasks(path: Path) -> list[Json]:
    try:
        tasks = json.loads(read_text_file(path))
    except json.JSONDecodeError as error:
        raise CorpusError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Export it again.") from None
    except RecursionError:
        raise CorpusError(f"{path}: the JSON is nested too deeply. Export it again.") from None
    tasks = tasks if isinstance(tasks, list) else [tasks]
    # For an import, tasks may be bare data. JSON-MIN is similar, but has annotations flattened into lists.
    tasks = [{"data": task} if _is_bare_data(task) else task for task in tasks]
    for index, task in enumerate(tasks, 1):
        annotations = (task.get("annotations") or task.get("completions") or []) if isinstance(task, dict) else None
        if not isinstance(annotations, list) or not isinstance(task.get("data"), dict):
            raise CorpusError(
                f'{path}: item {index} is not a Label Studio task, which has "data". Export as JSON, not JSON-MIN, '
                "or write JSON Lines: one object per line, with no brackets around them."
            )
        if not all(isinstance(annotation, dict) for annotation in annotations):
            raise CorpusError(f"{path}: item {index} lists its annotations by id only. Export as JSON.")
        task["annotations"] = annotations
    return tasks


def _is_bare_data(task: Any) -> bool:
    return isinstance(task, dict) and not any(isinstance(value, list | dict) for value in task.values())


def _infer_text_key(tasks: Sequence[Json], tag_name: str) -> str:
    """An export omits the Text tag's data key. Return the key whose values contain the most span texts."""
    match_counts: Counter[str] = Counter()
    for task in tasks:
        spans = [item["value"] for item in _iterate_items([task]) if _is_span(item) and item.get("to_name") == tag_name]
        for key, text in task["data"].items():
            if isinstance(text, str):
                match_counts[key] += sum(isinstance(span.get("text"), str) and span["text"] in text for span in spans)
    match_counts.pop("source_id", None)
    best_key = max(match_counts, key=lambda key: (match_counts[key], key == tag_name, key == "text"), default=tag_name)
    return best_key if match_counts[best_key] or len(match_counts) == 1 or best_key == "text" else tag_name


def _iterate_items(tasks: Sequence[Json]) -> Iterator[Json]:
    results = (annotation.get("result") for task in tasks for annotation in task["annotations"])
    return (item for result in results if isinstance(result, list) for item in result if isinstance(item, dict))


def _is_span(item: Json) -> bool:
    value = item.get("value")
    return item.get("type") in ("labels", "taxonomy") and isinstance(value, dict) and "start" in value


def _infer_config(tasks: Sequence[Json]) -> str:
    groups: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    link_labels: dict[str, None] = {}

    def collect_names(choices: Any) -> dict[str, None]:
        return dict.fromkeys(map(get_choice_name, choices if isinstance(choices, list) else []))

    for item in _iterate_items(tasks):
        if item.get("type") == "relation":
            link_labels |= collect_names(item.get("labels"))
        elif _is_span(item):
            groups[str(item.get("from_name")), str(item.get("to_name"))] |= collect_names(
                item["value"].get(item["type"])
            )

    root = Element("View")
    groups = groups or {("trigger", "text"): {"none": None}}
    for (name, target), values in groups.items():
        SubElement(root, "Labels", name=name, toName=target).extend(Element("Label", value=value) for value in values)
    SubElement(root, "Relations").extend(Element("Relation", value=value) for value in link_labels)
    for target in {target for _, target in groups}:
        SubElement(root, "Text", name=target, value=f"${_infer_text_key(tasks, target)}")
    return tostring(root, encoding="unicode")
