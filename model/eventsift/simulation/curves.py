"""Learning curves and their cost ratios."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

# Stored key in run files and curves.csv: attribute of CurvePoint.
CURVE_COLUMNS = {
    "strategy": "strategy", "seed": "seed", "round": "round", "tasks": "tasks", "words": "words", "edits": "edits",
    "effort_s": "effort_seconds", "trigger_f1": "trigger_f1", "argument_f1": "argument_f1",
    "attached_f1": "attached_f1", "quality": "quality", "reading_s": "reading_seconds",
    "blank_effort_s": "unassisted_seconds",
}  # fmt: skip


class CurvePoint(NamedTuple):
    """The scores and cumulative costs of a run after one round."""

    strategy: str
    seed: int
    round: int = 0
    tasks: int = 0
    words: float = 0
    edits: int = 0
    effort_seconds: float = 0
    trigger_f1: float = 0
    argument_f1: float = 0
    attached_f1: float = 0
    quality: float = 0
    reading_seconds: float = 0  # the part of the effort spent opening and reading tasks
    unassisted_seconds: float = 0  # the effort without pre-annotation

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{attribute: row[key] for key, attribute in CURVE_COLUMNS.items()})

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, attribute) for key, attribute in CURVE_COLUMNS.items()}


PointMetric = Callable[[CurvePoint], float]
RunsBySeed = dict[int, list[CurvePoint]]


def scale_edit_costs(factor: float) -> PointMetric:
    """Return the effort metric with the time to check, fix and add items multiplied by `factor`."""
    return lambda point: point.reading_seconds + factor * (point.effort_seconds - point.reading_seconds)


class Curve(NamedTuple):
    costs: np.ndarray  # (rounds,)
    qualities: np.ndarray  # (rounds,), non-decreasing

    def interpolate_cost(self, quality: float) -> float | None:
        """Return the cost at which the curve reaches `quality`, or None if it never does."""
        if (index := int(np.searchsorted(self.qualities, quality))) == len(self.qualities):
            return None
        segment = slice(max(index - 1, 0), index + 1)
        return float(np.interp(quality, self.qualities[segment], self.costs[segment]))


class CostRatio(NamedTuple):
    """Cost relative to a baseline, for the mean curves and each common seed. None if its quality is not reached."""

    mean: float | None
    by_seed: list[float | None]


def group_by_strategy(points: Iterable[CurvePoint]) -> dict[str, RunsBySeed]:
    runs: dict[str, RunsBySeed] = defaultdict(lambda: defaultdict(list))
    for point in sorted(points):
        runs[point.strategy][point.seed].append(point)
    return dict(runs)


def tabulate_points(runs: Iterable[Sequence[CurvePoint]], metric: PointMetric) -> np.ndarray:
    """Return `metric` as (seeds, rounds), for the rounds that all `runs` have completed."""
    return np.array([list(map(metric, round_points)) for round_points in zip(*runs, strict=False)]).T


def compute_mean_curve(runs: Sequence[Sequence[CurvePoint]], cost: PointMetric) -> Curve:
    """Average `cost` and quality over `runs`, and take the running maximum of the quality."""
    qualities = tabulate_points(runs, lambda point: point.quality).mean(0)
    return Curve(tabulate_points(runs, cost).mean(0), np.maximum.accumulate(qualities))


def compute_cost_ratio(
    runs: RunsBySeed, baseline: RunsBySeed, cost: PointMetric, baseline_cost: PointMetric | None = None
) -> CostRatio:
    """Divide the `cost` at which `runs` reach the final quality of `baseline` by its `baseline_cost` (or `cost`)."""

    def compute_ratio(seeds: Sequence[int]) -> float | None:
        costs, qualities = compute_mean_curve([baseline[seed] for seed in seeds], baseline_cost or cost)
        run_cost = compute_mean_curve([runs[seed] for seed in seeds], cost).interpolate_cost(qualities[-1])
        return None if run_cost is None or not qualities[-1] or not costs[-1] else run_cost / float(costs[-1])

    common_seeds = sorted(runs.keys() & baseline.keys())
    return CostRatio(compute_ratio(common_seeds), [compute_ratio([seed]) for seed in common_seeds])
