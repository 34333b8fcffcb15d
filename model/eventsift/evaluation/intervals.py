"""Confidence intervals of F1, and the comparison of two models, from match counts per task.

The items of one task are correlated, and a few tasks cannot show by how much. The variance between tasks, which a
bootstrap over tasks would estimate, is therefore shrunk towards a prior on the design effect.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eventsift.data.document import Document
from eventsift.evaluation.metrics import compute_quality, compute_scores

ESTIMATED_MEASURES = ("trigger", "argument", "attached")
MIN_TASKS_FOR_INTERVAL = 2
MIN_TRIGGERS_FOR_INTERVAL = 10

_Z_INTERVAL, _Z_WORSE = 1.645, 1.96  # two-sided 90%, one-sided 97.5%
_MIN_QUALITY_DROP = 2.0  # points of quality
# The constants below were fitted on slices of training splits.
_DESIGN_EFFECT_EXPONENT = 0.35  # the prior design effect is this power of the items per task
_PRIOR_TASK_COUNT = 10
_MEASURE_CORRELATION = 0.7  # between trigger and attached F1
_MODEL_CORRELATION = 0.5  # between the qualities of two models on the same tasks
# Other texts differ from the pool's: a variance factor by measure, and a limit on the effective sample size.
_VARIANCE_FACTORS, _MAX_EFFECTIVE_ITEMS = np.array([1.4, 1.2, 1.2]), 2000


class Estimate(NamedTuple):
    """An F1 with its 90% interval, which is None when there is not enough evidence."""

    value: float
    low: float | None = None
    high: float | None = None


def count_matches_per_task(pairs: Iterable[tuple[Document, Document]]) -> np.ndarray:
    """Count the correct, predicted and gold items of (gold, predicted) `pairs`, as (tasks, measures, 3)."""
    task_scores = (compute_scores([pair]) for pair in pairs)
    counts = (scores[measure] for scores in task_scores for measure in ESTIMATED_MEASURES)
    rows = [(count.correct, count.predicted, count.gold) for count in counts]
    return np.array(rows, dtype=float).reshape(-1, len(ESTIMATED_MEASURES), 3)


def compute_f1_scores(totals: np.ndarray) -> np.ndarray:
    """Convert `totals` (..., measures, 3) to each measure's F1 followed by the quality, as (..., measures + 1)."""
    f1 = 200 * totals[..., 0] / (totals[..., 1] + totals[..., 2]).clip(min=1)
    return np.concatenate([f1, compute_quality(f1[..., :1], f1[..., 2:])], -1)


def has_enough_evidence(task_count: int, trigger_count: int) -> bool:
    """Return whether `task_count` tasks with `trigger_count` annotated triggers are enough for a score."""
    return task_count >= MIN_TASKS_FOR_INTERVAL and trigger_count >= MIN_TRIGGERS_FOR_INTERVAL


def estimate_scores(counts: np.ndarray) -> dict[str, Estimate]:
    """Estimate each measure and the quality from `counts` (tasks, measures, 3)."""
    values = compute_f1_scores(counts.sum(0))
    columns = [values]
    if has_enough_evidence(len(counts), int(counts[:, 0, 2].sum())):
        for sign in (-1, 1):
            margins = abs(_compute_wilson_bounds(counts, sign * _Z_INTERVAL) - values[:-1])
            columns.append((values + sign * np.append(margins, _combine_margins(margins))).clip(0, 100))
    rows = np.array(columns).T.tolist()
    return {name: Estimate(*row) for name, row in zip((*ESTIMATED_MEASURES, "quality"), rows, strict=True)}


def compute_quality_gain(new_counts: np.ndarray, old_counts: np.ndarray) -> float:
    """Return the quality of `new_counts` minus that of `old_counts`, which cover the same tasks."""
    return float(compute_f1_scores(new_counts.sum(0))[-1] - compute_f1_scores(old_counts.sum(0))[-1])


def is_significantly_worse(new_counts: np.ndarray, old_counts: np.ndarray) -> bool:
    """Return whether `new_counts` scores over 2 points of quality below `old_counts`, with 97.5% confidence."""
    if not has_enough_evidence(len(new_counts), int(new_counts[:, 0, 2].sum())):
        return False
    new_std, old_std = _estimate_quality_std(new_counts), _estimate_quality_std(old_counts)
    prior_variance = new_std**2 + old_std**2 - 2 * _MODEL_CORRELATION * new_std * old_std
    influences = _compute_influences(new_counts) - _compute_influences(old_counts)
    variance = _shrink_variance(compute_quality(influences[:, 0], influences[:, 2]), prior_variance)
    return bool(compute_quality_gain(new_counts, old_counts) + _Z_WORSE * np.sqrt(variance) < -_MIN_QUALITY_DROP)


def _compute_influences(counts: np.ndarray) -> np.ndarray:
    """Return each task's first-order contribution to the error of F1, as (tasks, measures)."""
    sizes = counts[..., 1] + counts[..., 2]
    return (200 * counts[..., 0] - compute_f1_scores(counts.sum(0))[:-1] * sizes) / sizes.sum(0).clip(min=1)


def _shrink_variance(influences: np.ndarray, prior_variance: np.ndarray | float) -> np.ndarray:
    """Average `prior_variance` and the variance of the sum of `influences` (tasks, ...) by degrees of freedom."""
    task_count = len(influences)
    weighted_sum = task_count * (influences**2).sum(0) + _PRIOR_TASK_COUNT * prior_variance
    return weighted_sum / (task_count - 1 + _PRIOR_TASK_COUNT)


def _compute_wilson_bounds(counts: np.ndarray, z: float) -> np.ndarray:
    """Return each measure's F1 bound at `z` standard deviations. It is 0 for a measure without items."""
    # F1 is 2J / (1 + J), where the Jaccard index J is a proportion: correct items among predicted or gold ones.
    sizes = counts[..., 1] + counts[..., 2] - counts[..., 0]  # (tasks, measures)
    item_counts = sizes.sum(0).clip(min=1)
    jaccard = counts[..., 0].sum(0) / item_counts
    task_sizes = (sizes**2).sum(0) / item_counts
    prior_effects = task_sizes**_DESIGN_EFFECT_EXPONENT
    # At a J of 0 or 1, the tasks say nothing about the design effect.
    is_informative = (jaccard > 0) & (jaccard < 1)
    binomial_variance = 200**2 * np.where(is_informative, jaccard * (1 - jaccard), 1) / (1 + jaccard) ** 4 / item_counts
    effects = _shrink_variance(_compute_influences(counts), prior_effects * binomial_variance) / binomial_variance
    effects = np.where(is_informative, effects, prior_effects).clip(min=1)
    inverse_size = _VARIANCE_FACTORS * effects / item_counts + 1 / _MAX_EFFECTIVE_ITEMS
    spread = z * np.sqrt(jaccard * (1 - jaccard) * inverse_size + (z * inverse_size / 2) ** 2)
    bounds = (jaccard + z**2 * inverse_size / 2 + spread) / (1 + z**2 * inverse_size)
    return np.where(sizes.any(0), 200 * bounds / (1 + bounds), 0)


def _combine_margins(margins: np.ndarray) -> float:
    """Return the margin of the quality, from the `margins` of the measures."""
    trigger, _, attached = margins
    return float(np.sqrt(trigger**2 + attached**2 + 2 * _MEASURE_CORRELATION * trigger * attached) / 2)


def _estimate_quality_std(counts: np.ndarray) -> float:
    return _combine_margins((_compute_wilson_bounds(counts, 1) - _compute_wilson_bounds(counts, -1)) / 2)
