"""Prediction rows: importing ours, and finding those of other sources.

A row that may have been shown is never updated or deleted. Both would set the task's "updated by" to the token's owner,
and a deletion also breaks Submit in an open editor and clears the annotation's reference to the row.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from eventsift_backend import VERSION_PREFIX
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient, TaskFilter, build_id_filters

UNRANKED_SCORE = 1.0
"""Label Studio serves the lowest score first. Every rank is lower, so a row from /predict does not change the order."""

_IMPORT_BATCH_SIZE = 500  # each request recounts the whole project, and on SQLite, Submit waits for its write lock


class PredictionRow(NamedTuple):
    task_id: int
    result: list[Json]
    score: float


def is_own_version(version: Any) -> bool:
    """Return whether `version` is from any Eventsift instance."""
    return isinstance(version, str) and version.startswith(VERSION_PREFIX)


def import_predictions(client: LabelStudioClient, project_id: int, version: str, rows: Sequence[PredictionRow]) -> int:
    """Import `rows` under `version`. Return how many Label Studio refused; those tasks get an empty row instead."""
    refused_count = 0
    for start in range(0, len(rows), _IMPORT_BATCH_SIZE):
        batch = rows[start : start + _IMPORT_BATCH_SIZE]
        # Label Studio drops invalid rows, and still answers 201.
        if (created_count := _import_batch(client, project_id, version, batch)) < len(batch):
            refused_count += len(batch) - created_count
            stored_ids = list_predicted_tasks(client, project_id, version)
            if missing := [row._replace(result=[]) for row in batch if row.task_id not in stored_ids]:
                _import_batch(client, project_id, version, missing)
    return refused_count


def _import_batch(client: LabelStudioClient, project_id: int, version: str, rows: Sequence[PredictionRow]) -> int:
    body = [{"task": row.task_id, "result": row.result, "score": row.score, "model_version": version} for row in rows]
    try:
        return client.request("POST", f"/api/projects/{project_id}/import/predictions", body)["created"]
    except LabelStudioError as error:
        # Past SQLite's variable limit, Label Studio saves the rows and then fails to recount the project.
        if error.status == 500 and rows[-1].score in list_scores(client, rows[-1].task_id, version):
            return len(rows)
        raise


def list_scores(client: LabelStudioClient, task_id: int, version: str) -> list[float]:
    """Return the score of each row that `task_id` has under `version`."""
    rows = client.request("GET", "/api/predictions/", task=task_id)
    return [row["score"] for row in rows if row["model_version"] == version]


def list_predicted_tasks(client: LabelStudioClient, project_id: int, version_part: str) -> set[int]:
    """Return the ids of the tasks with a row whose version contains `version_part`."""
    task_filter = TaskFilter("predictions_model_versions", "contains", [version_part], "List")
    return {task["id"] for task in client.iterate_tasks(project_id, task_filter, include="id")}


def delete_version(client: LabelStudioClient, project_id: int, version: str) -> None:
    """Delete the rows of a `version` that was never served. This does not change their tasks."""
    client.request("DELETE", f"/api/projects/{project_id}/model-versions", {"model_version": version})


def list_external_versions(client: LabelStudioClient, project_id: int) -> list[str]:
    """Return the versions of the project's predictions that are not from Eventsift."""
    rows = client.request("GET", f"/api/projects/{project_id}/model-versions/", extended="true")["static"]
    return sorted(row["model_version"] or "" for row in rows if not is_own_version(row["model_version"]))


def select_external_result(rows: Iterable[Json], preferred_version: str | None = None) -> list[Json] | None:
    """Return the result of the newest external row among `rows`, of `preferred_version` if there is one."""
    external_rows = [row for row in rows if not is_own_version(row.get("model_version")) and "result" in row]
    external_rows.sort(key=lambda row: (row.get("model_version") == preferred_version, row.get("id", 0)))
    return external_rows[-1]["result"] if external_rows else None


def fetch_external_results(
    client: LabelStudioClient, project_id: int, task_ids: Sequence[int], preferred_version: str | None
) -> dict[int, list[Json]]:
    """Return the external result of each of `task_ids` that has one."""
    results = {}
    for task_filter in build_id_filters(task_ids):
        for task in client.iterate_tasks(project_id, task_filter):
            if (result := select_external_result(task["predictions"], preferred_version)) is not None:
                results[task["id"]] = result
    return results
