"""A worker's copy of a project's tasks, synchronized incrementally."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from eventsift_backend.errors import UnreadableTaskError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient, TaskFilter, build_id_filters
from eventsift_backend.label_studio.config_parser import LabelConfig
from eventsift_backend.label_studio.predictions import is_own_version, select_external_result
from eventsift_backend.label_studio.suggestion_outcomes import count_suggestion_outcomes
from eventsift_backend.label_studio.task_text import read_task_text

_COUNT_FIELDS = ("total_annotations", "cancelled_annotations")
_SUMMARY_FIELDS = ",".join(("id", "data", "is_labeled", "updated_at", *_COUNT_FIELDS))
_ANNOTATION_FIELDS = (
    "id",
    "was_cancelled",
    "ground_truth",
    "updated_at",
    "completed_by",
    "created_username",
    "lead_time",
)
_COMMIT_DELAY = timedelta(seconds=2)  # a change gets its timestamp before its transaction commits
_RESCAN_INTERVAL_SECONDS = 120
_RESCAN_TASK_COUNT = 1000


@dataclass(slots=True)
class CachedTask:
    """`annotations` include skips. `is_finished` means that the task has all the annotations the project requires.

    Results are JSON text, a tenth of their size as objects. `parse_cache` belongs to the dataset builder.
    """

    id: int
    data: Json
    is_finished: bool
    annotations: list[Json] = field(default_factory=list)
    external_result: str | None = None  # another source's prediction, if the task is annotated
    text_source: tuple[str, bool, str | None] | None = None
    text_or_error: str | UnreadableTaskError = ""
    parse_cache: Any = None

    def read_text(self, config: LabelConfig, client: LabelStudioClient) -> str:
        """Return the text under `config`, or "" if it is unreadable. A file is downloaded once."""
        if self.text_source != config.text_source:
            try:
                self.text_or_error = read_task_text(self.data, config, client, self.id)
            except UnreadableTaskError as error:
                self.text_or_error = error.with_traceback(None)
            self.text_source = config.text_source
        return self.text_or_error if isinstance(self.text_or_error, str) else ""


def _compact_annotation(annotation: Json, predictions: Iterable[Json]) -> Json:
    """The key "is_unchanged" is None for a skip, and for a task that was not served with one of our rows."""
    own_rows = [row for row in predictions if is_own_version(row["model_version"])]
    if parent_id := annotation.get("parent_prediction"):
        own_rows = [row for row in own_rows if row["id"] == parent_id]
    # A client other than the editor may not name the row. Rows from after the submission were not served.
    own_rows = [row for row in own_rows if row["created_at"] <= annotation["created_at"]]
    outcomes: Counter[str] = Counter()
    is_unchanged, result = None, annotation["result"]
    if own_rows and not annotation["was_cancelled"]:
        served = max(own_rows, key=lambda row: row["id"])["result"]
        outcomes, reverse = count_suggestion_outcomes(served, result), count_suggestion_outcomes(result, served)
        is_unchanged = outcomes["accepted"] == outcomes.total() == reverse.total()
    fields = {key: annotation.get(key) for key in _ANNOTATION_FIELDS}
    return fields | {"result": json.dumps(result), "suggestion_outcomes": outcomes, "is_unchanged": is_unchanged}


def _build_annotated_task(row: Json) -> CachedTask:
    annotations = [_compact_annotation(annotation, row["predictions"]) for annotation in row["annotations"]]
    external = select_external_result(row["predictions"])
    external_json = None if external is None else json.dumps(external)
    return CachedTask(row["id"], row["data"], row["is_labeled"], annotations, external_json)


class TaskCache:
    def __init__(self, client: LabelStudioClient, project_id: int) -> None:
        self.tasks: dict[int, CachedTask] = {}
        self._client, self._project_id = client, project_id
        self._last_updated_at: datetime | None = None
        self._generation = 0
        self._rescanned_at, self._rescan_cursor = time.monotonic(), 0

    def refresh(self, project: Json, generation: int = 0) -> None:
        """Synchronize with `project`. All annotations are reloaded if `generation` differs from the last call's."""
        if self._last_updated_at is None:
            self._last_updated_at = self._fetch_tasks()
        else:
            self._fetch_updated_tasks()
            if generation != self._generation:
                self._fetch_tasks(TaskFilter("total_annotations", "greater", 0))
            # Deletions leave no timestamp, so counts are compared. A concurrent submit can cause a false mismatch.
            if not self._matches_counts(project):
                project = self._client.get_project(self._project_id)
                self._fetch_updated_tasks()
                if not self._matches_counts(project):
                    project = self._client.get_project(self._project_id)
                if not self._matches_counts(project):
                    self._fetch_mismatched_tasks(annotated_only=project["task_number"] == len(self.tasks))
            if time.monotonic() - self._rescanned_at > _RESCAN_INTERVAL_SECONDS:
                self._rescan_next_tasks()
        self._generation = generation

    def _matches_counts(self, project: Json) -> bool:
        cached_count = sum(len(task.annotations) for task in self.tasks.values())
        actual_count = (project["total_annotations_number"] or 0) + (project["skipped_annotations_number"] or 0)
        return (len(self.tasks), cached_count) == (project["task_number"], actual_count)

    def _fetch_updated_tasks(self) -> None:
        assert self._last_updated_at is not None
        since = (self._last_updated_at - _COMMIT_DELAY).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        updated_at = self._fetch_tasks(TaskFilter("updated_at", "greater", since, "Datetime"))
        self._last_updated_at = updated_at or self._last_updated_at

    def _fetch_mismatched_tasks(self, annotated_only: bool) -> None:
        """List each task's annotation count, and fetch the tasks whose count differs from the cached one."""
        queries = [[TaskFilter(name, "greater", 0)] for name in _COUNT_FIELDS] if annotated_only else [[]]
        counts = {
            row["id"]: sum(row[name] for name in _COUNT_FIELDS)
            for filters in queries
            for row in self._client.iterate_tasks(self._project_id, *filters, include=",".join(("id", *_COUNT_FIELDS)))
        }
        if not annotated_only:
            self.tasks = {task_id: task for task_id, task in self.tasks.items() if task_id in counts}
        task_ids = [task.id for task in self.tasks.values() if len(task.annotations) != counts.get(task.id, 0)]
        task_ids += counts.keys() - self.tasks.keys()
        for task_filter in build_id_filters(task_ids):
            self._fetch_tasks(task_filter)

    def _rescan_next_tasks(self) -> None:
        """Bulk edits change neither timestamps nor counts, so every task is fetched again periodically."""
        later_ids = (task_id for task_id in sorted(self.tasks) if task_id > self._rescan_cursor)
        if task_ids := list(islice(later_ids, _RESCAN_TASK_COUNT)):
            self._fetch_tasks(
                TaskFilter("id", "greater", self._rescan_cursor), TaskFilter("id", "less_or_equal", task_ids[-1])
            )
        self._rescanned_at = time.monotonic()
        self._rescan_cursor = task_ids[-1] if len(task_ids) == _RESCAN_TASK_COUNT else 0

    def _fetch_tasks(self, *filters: TaskFilter) -> datetime | None:
        """Cache the tasks that match `filters`, and return their latest timestamp."""
        summaries = list(self._client.iterate_tasks(self._project_id, *filters, include=_SUMMARY_FIELDS))
        tasks = {row["id"]: CachedTask(row["id"], row["data"], row["is_labeled"]) for row in summaries}
        # Whole tasks take several times as long to list, so only annotated ones are fetched whole.
        for name in _COUNT_FIELDS:
            if any(row[name] for row in summaries):
                for row in self._client.iterate_tasks(self._project_id, *filters, TaskFilter(name, "greater", 0)):
                    tasks[row["id"]] = _build_annotated_task(row)
        for task in tasks.values():
            cached = self.tasks.get(task.id)
            if cached and cached.data == task.data and isinstance(cached.text_or_error, str):
                task.text_source, task.text_or_error = cached.text_source, cached.text_or_error
        self.tasks |= tasks
        return max((datetime.fromisoformat(row["updated_at"]).astimezone(UTC) for row in summaries), default=None)
