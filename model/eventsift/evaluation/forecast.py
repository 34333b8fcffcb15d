"""Learning-curve extrapolation. Quality is modelled as linear in log2 of the labelled event count.

A small held-out set gives a noisy slope, so the measurement updates a normal prior. The curve is over events,
not tasks, because selection exhausts the events of a sparse pool first.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from eventsift.evaluation.intervals import Estimate

# Gain per doubling, as a fraction of (100 - quality).
_PRIOR_SLOPE_MEAN, _PRIOR_SLOPE_STD = 0.07, 0.03
_LOOK_BACK_FACTOR = 4  # use rounds with at least a quarter of the current event count
_RECENT_TASK_FRACTION = 0.25
_INTERVAL_WIDTH_STDS = 2 * 1.645
_GAIN_NOISE = 1.0  # over the look-back window, in standard deviations of the current score
_SLOPE_MARGIN = 1.0  # in standard deviations: stopping early costs more than stopping late
_MIN_EVENTS_TO_STOP = 500
STOP_HORIZON_TASKS, STOP_HORIZON_EVENTS, PLATEAU_GAIN = 500, 1500, 1.0


class RoundSummary(NamedTuple):
    """A round's training set size, and its quality `gain` over the previous model on the same held-out tasks."""

    task_count: int
    event_count: int
    gain: float | None


class Forecast(NamedTuple):
    task_count: int
    event_count: int
    growth_rate: float  # relative increase of the event count per additional task
    slope: float
    slope_std: float

    def _count_doublings(self, added_task_count: float) -> float:
        return math.log2(1 + added_task_count * self.growth_rate)

    def predict_gain(self, added_task_count: float) -> float:
        return self.slope * self._count_doublings(added_task_count)

    @property
    def horizon_task_count(self) -> float:
        """About five hours of annotation. The event limit applies to long texts, and the task limit to short ones."""
        return min(STOP_HORIZON_EVENTS * self.task_count / self.event_count, STOP_HORIZON_TASKS)

    @property
    def is_plateau(self) -> bool:
        max_gain = (self.slope + _SLOPE_MARGIN * self.slope_std) * self._count_doublings(self.horizon_task_count)
        return self.event_count >= _MIN_EVENTS_TO_STOP and max_gain < PLATEAU_GAIN


def forecast_quality(rounds: Sequence[RoundSummary], quality: Estimate) -> Forecast | None:
    """Fit a forecast to chronological `rounds`, the last of which scored `quality`. None if that has no interval."""
    if not rounds or not rounds[-1].event_count or quality.low is None or quality.high is None:
        return None
    latest = start = rounds[-1]
    total_gain, min_event_count = 0.0, latest.event_count / _LOOK_BACK_FACTOR
    for summary, previous in pairwise(reversed(rounds)):
        if summary.gain is None or previous.event_count < min_event_count:
            break
        total_gain, start = total_gain + summary.gain, previous
    doublings, headroom = max(math.log2(latest.event_count / start.event_count), 0), 100 - quality.value
    # A normal prior on the slope, and one noisy observation of slope times doublings.
    noise_variance = (_GAIN_NOISE * (quality.high - quality.low) / _INTERVAL_WIDTH_STDS) ** 2 + 0.25
    prior_mean, prior_variance = _PRIOR_SLOPE_MEAN * headroom, (_PRIOR_SLOPE_STD * headroom) ** 2
    total_variance = prior_variance * doublings**2 + noise_variance
    slope = prior_mean + prior_variance * doublings * (total_gain - prior_mean * doublings) / total_variance
    slope_std = math.sqrt(prior_variance * noise_variance / total_variance)
    growth_rate = _estimate_events_per_task(rounds) / latest.event_count
    return Forecast(latest.task_count, latest.event_count, growth_rate, max(slope, 0), slope_std)


def _estimate_events_per_task(rounds: Sequence[RoundSummary]) -> float:
    """Average over the latest rounds, excluding those in which annotations were deleted."""
    task_count = event_count = 0
    recent_task_count = _RECENT_TASK_FRACTION * rounds[-1].task_count
    for summary, previous in pairwise([*reversed(rounds), RoundSummary(0, 0, None)]):
        added_tasks, added_events = summary.task_count - previous.task_count, summary.event_count - previous.event_count
        if task_count < recent_task_count and added_tasks > 0 and added_events >= 0:
            task_count, event_count = task_count + added_tasks, event_count + added_events
    return event_count / task_count
