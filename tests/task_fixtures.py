"""Cached tasks and datasets, for the tests that run without Label Studio."""

import json
from collections import Counter

from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.label_studio.task_cache import CachedTask
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.workflow.dataset import build_dataset
from samples import CONFIG, NEWS


def make_annotation(document, day=1, **fields):
    return {
        "id": 1,
        "result": json.dumps(build_result(document, parse_config(CONFIG))),
        "was_cancelled": False,
        "ground_truth": False,
        "updated_at": f"2026-01-{day:02}T00:00:00Z",
        "completed_by": 1,
        "created_username": "lead@example.org, 1",
        "lead_time": None,
        "suggestion_outcomes": Counter(),
    } | fields


def make_tasks(count, labelled_ids=()):
    """Task n has the text of demo sentence n."""
    tasks = {task_id: CachedTask(task_id, {"text": NEWS[task_id].text}, False) for task_id in range(count)}
    for task_id in labelled_ids:
        tasks[task_id].annotations, tasks[task_id].is_finished = [make_annotation(NEWS[task_id])], True
    return tasks


def make_dataset(tasks, state, xml=CONFIG, **options):
    return build_dataset(tasks, parse_config(xml), None, ProjectOptions(**options), state)
