"""SVG coordinates of the learning curve."""

import math
from typing import Any

from eventsift_backend.json_types import Json

WIDTH, HEIGHT = 460, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, WIDTH - 18, 10, HEIGHT - 38


def _compute_ticks(low: float, high: float) -> list[int]:
    """Return about five round numbers that span `low` to `high`."""
    min_step = max((high - low) / 5, 1)
    power = 10 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    first = math.floor(low / step) * step
    return list(range(first, max(math.ceil(high / step) * step, first + step) + 1, step))


def build_learning_curve(project: Json) -> dict[str, Any] | None:
    """Plot only those scores of `project` that have an interval: the others would show a spurious trend."""
    rounds = (entry for entry in project["versions"] if entry["state"] == "promoted" and entry["estimates"])
    points = [(entry["trained_tasks"], entry["estimates"]["quality"]) for entry in rounds]
    if not (points := [(tasks, estimate) for tasks, estimate in points if estimate["low"] is not None]):
        return None
    line = [(tasks, estimate["value"]) for tasks, estimate in points]
    band = [(tasks, estimate["high"]) for tasks, estimate in points]
    band += [(tasks, estimate["low"]) for tasks, estimate in reversed(points)]
    forecast = project["forecast"]
    forecast_line = [
        (line[-1][0] + int(task_count) * forecast["trained_share"], min(line[-1][1] + gain, 100))
        for task_count, gain in (forecast["gains"].items() if forecast else ())
    ]
    task_counts, qualities = zip(*line, *band, *forecast_line, strict=True)
    x_ticks, y_ticks = _compute_ticks(0, max(task_counts)), _compute_ticks(min(qualities), max(qualities))

    def scale_x(task_count: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * task_count / x_ticks[-1], 1)

    def scale_y(quality: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (quality - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    def format_points(pairs: list[tuple[Any, Any]]) -> str:
        return " ".join(f"{scale_x(task_count)},{scale_y(quality)}" for task_count, quality in pairs)

    return {
        "size": (WIDTH, HEIGHT),
        "frame": (_LEFT, _RIGHT, _BOTTOM),
        "x_ticks": [(scale_x(tick), tick) for tick in x_ticks],
        "y_ticks": [(scale_y(tick), tick) for tick in y_ticks],
        "line": format_points(line),
        "band": format_points(band),
        "forecast": format_points(line[-1:] + forecast_line),
        "last": (scale_x(line[-1][0]), scale_y(line[-1][1])),
    }
