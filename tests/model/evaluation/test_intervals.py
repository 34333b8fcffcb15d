import numpy as np
import pytest

from eventsift import Document
from eventsift.evaluation.intervals import count_matches_per_task, estimate_scores, is_significantly_worse
from eventsift.evaluation.metrics import compute_scores
from samples import NEWS


def sample_counts(generator, task_count, recall, items_per_task=3):
    """Counts with perfect precision. `recall` is a number, or one for each task."""
    correct = generator.binomial(items_per_task, recall, task_count)
    return np.stack([correct, correct, np.full(task_count, items_per_task)], -1)[:, None].repeat(3, 1).astype(float)


def test_estimate_equals_the_score():
    pairs = [(gold, gold if n % 3 else Document(gold.text)) for n, gold in enumerate(NEWS[:60])]
    estimates = estimate_scores(count_matches_per_task(pairs))
    assert (estimates["argument"].value, estimates["quality"].value) == pytest.approx(
        (compute_scores(pairs)["argument"].f1, compute_scores(pairs).quality)
    )
    assert estimates["trigger"].low < estimates["trigger"].value < estimates["trigger"].high


@pytest.mark.parametrize(
    ("task_count", "items_per_task", "expected"), [(0, 5, False), (1, 50, False), (9, 1, False), (2, 5, True)]
)
def test_interval_requires_two_tasks_and_ten_triggers(task_count, items_per_task, expected):
    counts = sample_counts(np.random.default_rng(0), task_count, 0.5, items_per_task)
    assert {estimate.low is not None for estimate in estimate_scores(counts).values()} == {expected}


@pytest.mark.parametrize(("task_count", "items_per_task"), [(2, 30), (4, 8), (4, 30), (12, 1), (40, 3)])
def test_interval_covers_the_true_score_when_tasks_differ_in_difficulty(task_count, items_per_task):
    generator = np.random.default_rng(0)
    samples = (
        sample_counts(generator, task_count, generator.beta(5, 5, task_count), items_per_task) for _ in range(500)
    )
    intervals = [estimate_scores(counts)["trigger"] for counts in samples]
    assert 0.8 <= np.mean([interval.low <= 200 / 3 <= interval.high for interval in intervals]) <= 0.97


def test_interval_widens_when_errors_cluster_in_tasks():
    generator = np.random.default_rng(0)
    uniform, clustered = (
        estimate_scores(sample_counts(generator, 40, recall, 10))["trigger"] for recall in (0.5, [0, 1] * 20)
    )
    assert clustered.high - clustered.low > 1.5 * (uniform.high - uniform.low)


def test_extreme_scores_have_an_interval_of_positive_width():
    worst, best = (estimate_scores(sample_counts(np.random.default_rng(0), 4, recall))["quality"] for recall in (0, 1))
    assert (worst.low, best.high) == (0, 100) and worst.high > 20 and best.low < 95


@pytest.mark.parametrize(("task_count", "items_per_task"), [(40, 3), (3, 40)])
def test_only_a_significant_drop_counts_as_worse(task_count, items_per_task):
    generator = np.random.default_rng(0)

    def count_rejections(new_recall):
        return sum(
            is_significantly_worse(
                *(sample_counts(generator, task_count, r, items_per_task) for r in (new_recall, 0.6))
            )
            for _ in range(100)
        )

    assert count_rejections(0.6) <= 4 and count_rejections(0.2) >= 95


def test_no_model_is_worse_without_enough_evidence():
    generator = np.random.default_rng(0)
    assert not is_significantly_worse(sample_counts(generator, 3, 0), sample_counts(generator, 3, 1))
