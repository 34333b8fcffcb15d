"""The split of a project's tasks into training data, held-out data and the pool."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from heapq import nsmallest
from typing import NamedTuple

from eventsift.data.document import Document, Label
from eventsift.data.duplicates import filter_near_duplicates
from eventsift_backend.errors import UnreadableTaskError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import LabelConfig
from eventsift_backend.label_studio.result_reader import (
    ConversionWarningKind,
    get_modified_time,
    parse_result,
    select_annotation,
)
from eventsift_backend.label_studio.task_cache import CachedTask
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import HELD_OUT_SALT, ProjectState, count_changes

UNREVIEWED_WARNING = "skipped: submitted unchanged by an annotator who also left held-out tasks with events empty"
_MIN_HELD_OUT_TASKS = 3


class LabelledTask(NamedTuple):
    """`document` is the task's preferred annotation, and `other_documents` are its remaining ones."""

    document: Document
    fingerprint: str
    labels: frozenset[Label]
    modified_at: datetime
    other_documents: list[Document]


@dataclass
class Dataset:
    """Tasks by id. `unlabelled_tasks` have no submission or skip; `started_tasks` await a further annotation."""

    config: LabelConfig
    client: LabelStudioClient
    tasks: Mapping[int, CachedTask]
    labelled_tasks: dict[int, LabelledTask] = field(default_factory=dict)
    unlabelled_tasks: dict[int, CachedTask] = field(default_factory=dict)
    started_tasks: dict[int, CachedTask] = field(default_factory=dict)
    training_documents: dict[int, Document] = field(default_factory=dict)
    held_out_documents: dict[int, Document] = field(default_factory=dict)
    held_out_ids: frozenset[int] = frozenset()
    sample_ids: frozenset[int] = frozenset()
    label_added_times: dict[Label, datetime] = field(default_factory=dict)
    submissions: list[Json] = field(default_factory=list)
    conversion_warnings: dict[int, list[str]] = field(default_factory=dict)

    @property
    def fingerprints(self) -> dict[int, str]:
        return {task_id: task.fingerprint for task_id, task in self.labelled_tasks.items()}

    def get_text(self, task_id: int) -> str:
        """Return the text of `task_id`, or "" if it is unreadable."""
        return self.tasks[task_id].read_text(self.config, self.client)

    def collect_warnings(self) -> dict[int, list[str]]:
        """Return what was repaired or skipped, by task id. A text's error appears once that text has been read."""
        return self.conversion_warnings | {
            task.id: [f"skipped: {task.text_or_error}"]
            for task in self.tasks.values()
            if isinstance(task.text_or_error, UnreadableTaskError) and not self.get_text(task.id)
        }

    def filter_unlabelled(self, task_ids: Iterable[int]) -> list[int]:
        return [task_id for task_id in task_ids if task_id in self.unlabelled_tasks]

    def filter_unfinished(self, task_ids: Iterable[int]) -> list[int]:
        """Return those `task_ids` that exist and that Label Studio may still serve."""
        return [task_id for task_id in task_ids if task_id in self.tasks and not self.tasks[task_id].is_finished]

    def count_changes_since(self, fingerprints: Mapping[int, str]) -> int:
        return count_changes(self.fingerprints, fingerprints)

    def list_unseen_documents(self) -> list[Document]:
        """Return the held-out documents that are no near-duplicate of a training text or of each other."""
        documents = sorted(self.held_out_documents.values(), key=lambda doc: int(doc.id) not in self.sample_ids)
        return filter_near_duplicates(documents, (document.text for document in self.training_documents.values()))

    def list_evaluation_documents(self) -> list[Document]:
        """Return the unseen documents that are a random sample of the pool."""
        return [document for document in self.list_unseen_documents() if int(document.id) in self.sample_ids]


def build_dataset(
    tasks: Mapping[int, CachedTask],
    config: LabelConfig,
    client: LabelStudioClient,
    options: ProjectOptions,
    state: ProjectState,
) -> Dataset:
    """Parse `tasks` under `config` and `options`, and split them. `state` is only read."""
    dataset = Dataset(config, client, dict(tasks))
    for task in tasks.values():
        if task.annotations:
            _add_annotated_task(dataset, task, options, state.unreviewed_annotation_ids)
        else:
            dataset.unlabelled_tasks[task.id] = task
    # Only a task that is sampled before it is labelled is a random one. One that was evaluated on stays held out.
    dataset.held_out_ids = state.held_out_ids.difference(
        task_id for task_id in dataset.unlabelled_tasks if task_id not in state.round_fingerprints
    ).union(
        task_id for task_id in dataset.unlabelled_tasks if state.is_sampled_as_held_out(task_id, options.held_out_share)
    )
    dataset.held_out_ids |= _find_missing_held_out_ids(dataset, state, options.held_out_share)
    dataset.sample_ids = _find_sample_ids(dataset, state)
    dataset.label_added_times = _compute_label_added_times(dataset, state)

    first_use_times: dict[Label, datetime] = {}
    for labelled in dataset.labelled_tasks.values() if dataset.label_added_times else ():
        for label in labelled.labels:
            first_use_times[label] = min(first_use_times.get(label, labelled.modified_at), labelled.modified_at)
    for task_id, (document, _, _, modified_at, _) in dataset.labelled_tasks.items():
        # A renamed label appears in annotations from before it was added.
        newer_labels = frozenset(
            label
            for label, added_at in dataset.label_added_times.items()
            if modified_at <= added_at and (label not in first_use_times or modified_at < first_use_times[label])
        )
        split = dataset.held_out_documents if task_id in dataset.held_out_ids else dataset.training_documents
        split[task_id] = replace(document, unannotated_labels=newer_labels) if newer_labels else document
    return dataset


def _find_missing_held_out_ids(dataset: Dataset, state: ProjectState, share: float) -> set[int]:
    """Extend a sample that by chance is too small for a score, with the next tasks in its random order."""
    next_ids = nsmallest(
        _MIN_HELD_OUT_TASKS - len(dataset.held_out_ids),
        dataset.unlabelled_tasks.keys() - dataset.held_out_ids,
        key=lambda task_id: state.hash_task_id(task_id, HELD_OUT_SALT),
    )
    is_expected = share * len(dataset.unlabelled_tasks) >= _MIN_HELD_OUT_TASKS
    return {task_id for task_id in next_ids if is_expected or (share and task_id in state.held_out_ids)}


def _find_sample_ids(dataset: Dataset, state: ProjectState) -> frozenset[int]:
    """Return the labelled held-out tasks that are a random sample of the pool.

    The queue serves held-out tasks in the order of their hashes. One that is labelled while earlier ones are not was
    chosen by someone, for instance through a filter. A few earlier ones may be open in editors.
    """
    sample_ids: list[int] = []
    passed_count = 0
    for task_id in sorted(dataset.held_out_ids, key=lambda task_id: state.hash_task_id(task_id, HELD_OUT_SALT)):
        if task_id in dataset.labelled_tasks:
            sample_ids.append(task_id)
        elif task_id in dataset.unlabelled_tasks and (passed_count := passed_count + 1) > 1 + len(sample_ids) // 5:
            break
    # Imported tasks enter the order anywhere, and do not invalidate what was sampled before.
    return state.sample_ids.union(sample_ids)


def _add_annotated_task(
    dataset: Dataset, task: CachedTask, options: ProjectOptions, unreviewed_ids: frozenset[int]
) -> None:
    submissions = [annotation for annotation in task.annotations if not annotation["was_cancelled"]]
    dataset.submissions += submissions
    if submissions and not task.is_finished:
        dataset.started_tasks[task.id] = task
    submitted_count = len(submissions)
    submissions = [annotation for annotation in submissions if annotation["id"] not in unreviewed_ids]
    if len(submissions) < submitted_count:
        dataset.conversion_warnings[task.id] = [UNREVIEWED_WARNING]
    if submissions and (text := dataset.get_text(task.id)).strip():
        cache_key = dataset.config, options.ignore_before, options.ignore_annotators, len(submissions)
        if task.parse_cache is None or task.parse_cache[0] != cache_key:
            annotations = [annotation for annotation in submissions if not _is_ignored(annotation, options)]
            task.parse_cache = cache_key, *_parse_task(task.id, text, annotations, dataset.config)
        _, labelled, warnings = task.parse_cache
        if labelled:
            dataset.labelled_tasks[task.id] = labelled
        if warnings:
            dataset.conversion_warnings.setdefault(task.id, []).extend(warning.value for warning in warnings)


def _parse_task(
    task_id: int, text: str, annotations: list[Json], config: LabelConfig
) -> tuple[LabelledTask | None, list[ConversionWarningKind]]:
    def parse_annotation(annotation: Json) -> tuple[Document, list[ConversionWarningKind]]:
        return parse_result(text, json.loads(annotation["result"]), config, str(task_id))

    if (preferred := select_annotation(annotations)) is None:
        return None, []
    document, warnings = parse_annotation(preferred)
    if document.exceeds_span_density():
        return None, [*warnings, ConversionWarningKind.SPAN_DENSITY_EXCEEDED]
    # The dropped spans of such an annotation would become false negatives.
    if ConversionWarningKind.INVALID_OFFSETS in warnings or ConversionWarningKind.TOO_MANY_ITEMS in warnings:
        return None, warnings
    others = [parse_annotation(annotation)[0] for annotation in annotations if annotation is not preferred]
    labels, modified_at = frozenset(document.get_labels()), get_modified_time(preferred)
    return LabelledTask(document, document.compute_fingerprint(), labels, modified_at, others), warnings


def _is_ignored(annotation: Json, options: ProjectOptions) -> bool:
    if options.ignore_before is not None and get_modified_time(annotation) < options.ignore_before:
        return True
    # The format is "First Last name@example.org, 7".
    email_and_id = (annotation["created_username"] or "").casefold().replace(",", " ").split()[-2:]
    identifiers = {str(annotation["completed_by"]), *email_and_id}
    return any(name.casefold() in identifiers for name in options.ignore_annotators)


def _compute_label_added_times(dataset: Dataset, state: ProjectState) -> dict[Label, datetime]:
    """A new label gets the time of the latest annotation, so that only Label Studio's clock is used."""
    labels, times = dataset.config.schema.get_labels(), dict(state.label_added_times)
    if dataset.labelled_tasks and state.schema_labels:
        latest_time = max(task.modified_at for task in dataset.labelled_tasks.values())
        times |= dict.fromkeys(set(labels) - set(state.schema_labels), latest_time)
    return {label: times[label] for label in labels if label in times}
