import operator
from datetime import UTC, datetime, timedelta

import pytest

from eventsift_backend.label_studio import task_cache
from eventsift_backend.label_studio.task_cache import TaskCache

OPERATORS = {"greater": operator.gt, "less_or_equal": operator.le, "in_list": lambda value, values: value in values}


class InMemoryClient:
    """The task list and project counters of Label Studio. Each change is ten seconds after the previous one."""

    def __init__(self, task_count):
        self.rows, self.fetched_ids, self._now = {}, set(), datetime(2026, 1, 1, tzinfo=UTC)
        for task_id in range(1, task_count + 1):
            self.rows[task_id] = {"id": task_id, "data": {}, "is_labeled": False, "annotations": [], "predictions": []}
            self._touch(task_id)

    def _touch(self, task_id):
        self._now += timedelta(seconds=10)
        self.rows[task_id]["updated_at"] = self._now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def annotate(self, task_id, was_cancelled=False):
        self.rows[task_id]["annotations"].append({"id": task_id, "result": [], "was_cancelled": was_cancelled})
        self._touch(task_id)

    def _list_rows(self):
        for row in self.rows.values():
            skip_count = sum(annotation["was_cancelled"] for annotation in row["annotations"])
            yield row | {"total_annotations": len(row["annotations"]) - skip_count, "cancelled_annotations": skip_count}

    def get_project(self, project_id=1):
        return {
            "task_number": len(self.rows),
            "total_annotations_number": sum(row["total_annotations"] for row in self._list_rows()),
            "skipped_annotations_number": sum(row["cancelled_annotations"] for row in self._list_rows()),
        }

    def iterate_tasks(self, project_id, *filters, include=None):
        for row in self._list_rows():
            if all(OPERATORS[item.operator](row[item.field], item.value) for item in filters):
                self.fetched_ids.add(row["id"])
                yield {key: row[key] for key in include.split(",")} if include else row


@pytest.fixture
def client():
    client = InMemoryClient(5)
    client.annotate(1)
    client.annotate(2)
    return client


@pytest.fixture
def cache(client):
    cache = TaskCache(client, 1)
    cache.refresh(client.get_project())
    client.fetched_ids.clear()
    return cache


def refresh_and_count_annotations(cache, client):
    cache.refresh(client.get_project())
    return {task_id: len(task.annotations) for task_id, task in cache.tasks.items()}


def test_refresh_fetches_only_recently_updated_tasks_including_skips(cache, client):
    client.annotate(4, was_cancelled=True)
    assert refresh_and_count_annotations(cache, client) == {1: 1, 2: 1, 3: 0, 4: 1, 5: 0}
    assert client.fetched_ids == {2, 4}


def test_deletions_are_detected_without_a_timestamp(cache, client):
    client.rows[1]["annotations"].clear()
    assert refresh_and_count_annotations(cache, client) == {1: 0, 2: 1, 3: 0, 4: 0, 5: 0}
    del client.rows[3]
    assert refresh_and_count_annotations(cache, client) == {1: 0, 2: 1, 4: 0, 5: 0}


def test_new_generation_reloads_annotations_that_were_edited_without_a_timestamp(cache, client):
    client.rows[1]["annotations"][0]["result"] = ["renamed"]
    for generation, expected in [(0, "[]"), (1, '["renamed"]')]:
        cache.refresh(client.get_project(), generation)
        assert cache.tasks[1].annotations[0]["result"] == expected


def test_periodic_rescan_reaches_every_task_in_steps(cache, client, monkeypatch):
    monkeypatch.setattr(task_cache, "_RESCAN_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(task_cache, "_RESCAN_TASK_COUNT", 2)
    for row in client.rows.values():
        row["data"] = {"text": "edited"}
    edited_counts = []
    for _ in range(3):
        cache.refresh(client.get_project())
        edited_counts.append(sum(bool(task.data) for task in cache.tasks.values()))
    assert edited_counts == [2, 4, 5]
