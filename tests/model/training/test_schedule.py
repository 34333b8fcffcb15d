"""The training schedule."""

import pytest

from eventsift.training.schedule import can_consolidate, compute_consolidation_schedule, compute_schedule
from samples import NEWS


def test_steps_increase_and_epochs_decrease_with_corpus_size():
    small, large = compute_schedule(600), compute_schedule(600_000)
    assert 100 <= small.steps < large.steps
    assert 3 <= large.steps * large.batch_tokens / 600_000 < small.steps * small.batch_tokens / 600
    assert compute_schedule(600_000, 599_000).steps < small.steps


@pytest.mark.parametrize(
    ("max_steps", "expected"),
    [(None, (3, 206, 618)), (900, (3, 206, 488)), (700, (2, 206, 494)), (600, (1, 206, 600)), (1, (1, 206, 1))],
)
def test_short_consolidation_drops_teachers_before_student_steps(max_steps, expected):
    assert compute_consolidation_schedule(10_000, max_steps) == expected


def test_consolidation_requires_enough_events_and_a_large_enough_pool():
    pool = [document.text for document in NEWS]
    assert can_consolidate(NEWS[:100], pool)
    assert not any(
        can_consolidate(*inputs) for inputs in [(NEWS[:10], pool), (NEWS[:100], pool[:99]), (NEWS * 3, pool)]
    )
