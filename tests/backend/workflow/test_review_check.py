from collections import Counter

import pytest

from eventsift_backend.label_studio.task_cache import CachedTask
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.workflow.review_check import find_unchanged_streaks, find_unreviewed_annotations


def count_unreviewed(history, annotators=None):
    """One character per task: a is accepted, e is edited, and a digit is an empty held-out task's event count."""
    tasks = []
    for task_id, kind in enumerate(history, 1):
        annotation = {"id": task_id, "completed_by": annotators[task_id - 1] if annotators else 1}
        outcomes = Counter(accepted=0 if kind.isdigit() else 3)
        tasks.append(
            CachedTask(task_id, {}, True, [annotation | {"is_unchanged": kind != "e", "suggestion_outcomes": outcomes}])
        )
    event_counts = {task_id: int(kind) for task_id, kind in enumerate(history, 1) if kind.isdigit()}
    streaks = find_unchanged_streaks(tasks, ProjectState(held_out_ids=frozenset(event_counts)))
    return len(find_unreviewed_annotations(streaks, event_counts))


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("eaaa1aaa1aae", 10),
        ("aaaaa7", 6),
        ("a" * 50, 0),
        ("aaaa0aaaa0aaaa1aaaa0", 0),
        ("aaaaa1eaaaaa1", 0),
        ("aa1aa1", 0),
    ],
)
def test_streak_is_unreviewed_only_if_it_ignored_held_out_events(history, expected):
    assert count_unreviewed(history) == expected


def test_another_annotators_edits_do_not_end_a_streak():
    assert count_unreviewed("aaa1eaaa1", annotators="111121111") == 8
