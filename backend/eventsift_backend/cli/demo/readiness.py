"""The wait until the demo's first task is pre-annotated."""

import time
from collections.abc import Callable
from contextlib import suppress

import httpx

from eventsift_backend.cli.output import print_message
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient, TaskFilter
from eventsift_backend.label_studio.config_parser import parse_config

_POLL_SECONDS = 1.0
_MAX_IDLE_POLLS = 30  # in total; a worker that is idle this long has failed, or its model suggests nothing
_PROGRESS_STEP_PERCENT = 10


def wait_for_preannotation(
    client: LabelStudioClient, project_id: int, backend_url: str, check_servers: Callable[[], None]
) -> bool:
    """Print progress and errors until the first task of `project_id` has a suggested event, and return True.

    Return False once none can be expected. `check_servers` is called at each poll, and raises to end the wait.
    """
    idle_poll_count, printed_lines = 0, set()
    while idle_poll_count < _MAX_IDLE_POLLS:
        check_servers()
        problems, status = _fetch_status(backend_url, project_id)
        activity, error = (status["now"]["activity"], status["now"]["error"]) if status else (None, None)
        for line in (*problems, error, activity and _describe_activity(activity)):
            if line and line not in printed_lines:
                printed_lines.add(line)
                print_message(line)
        is_publishing = activity and activity["stage"].startswith("publishing")
        if status and status["upcoming"] and not is_publishing:
            task_ids = [entry["task"] for entry in status["upcoming"]]
            with suppress(LabelStudioError):
                if status["model"] and _move_preannotated_task_first(client, project_id, task_ids):
                    return True
            if not status["now"]["labelled"] and not activity:  # there is nothing to train on
                return False
        idle_poll_count += activity is None
        time.sleep(_POLL_SECONDS)
    return False


def _fetch_status(backend_url: str, project_id: int) -> tuple[list[str], Json | None]:
    """Return the backend's problems, and the project's entry in /status.json if it has one yet."""
    try:
        report = httpx.get(f"{backend_url}/status.json", trust_env=False).raise_for_status().json()
    except httpx.HTTPError:
        return [], None
    return report["problems"], next((entry for entry in report["projects"] if entry["id"] == project_id), None)


def _describe_activity(activity: Json) -> str:
    percent = 100 * activity["done"] // (activity["total"] or 1)
    rounded_percent = percent - percent % _PROGRESS_STEP_PERCENT
    return f"  {activity['stage']}" + (f": {rounded_percent}%" if rounded_percent else "")


def _move_preannotated_task_first(client: LabelStudioClient, project_id: int, task_ids: list[int]) -> bool:
    """Give the lowest score to the first of `task_ids` that has a suggested event. Return whether there is one.

    The head of a queue may be held out, or have no event. Asking for the next task instead would lock that one.
    """
    project = client.get_project(project_id)
    controls = parse_config(project["label_config"]).controls
    trigger_names = {control.name for (kind, _), control in controls.items() if kind == "event"}
    filters = [TaskFilter(name, "equal", 0) for name in ("total_annotations", "cancelled_annotations")]
    tasks = client.iterate_tasks(project_id, TaskFilter("id", "in_list", task_ids, "List"), *filters)
    rows = [row for task in tasks for row in task["predictions"] if row["model_version"] == project["model_version"]]
    rows.sort(key=lambda row: row["score"])
    for row in rows:
        if any(item.get("from_name") in trigger_names for item in row["result"]):
            if row is not rows[0]:
                client.request("PATCH", f"/api/predictions/{row['id']}/", {"score": rows[0]["score"]})
                client.request("PATCH", f"/api/predictions/{rows[0]['id']}/", {"score": row["score"]})
            return True
    return False
