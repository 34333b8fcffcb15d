import pytest

from eventsift.simulation.curves import CurvePoint, compute_cost_ratio, group_by_strategy, scale_edit_costs


def make_points(strategy, seed, *rounds):
    """Each of `rounds` is (effort in seconds, quality)."""
    return [
        CurvePoint(strategy, seed, index, effort_seconds=effort, reading_seconds=50, quality=quality)
        for index, (effort, quality) in enumerate(rounds)
    ]


def test_cost_ratio_is_interpolated_on_monotonic_mean_curves():
    runs = group_by_strategy(
        [
            *make_points("baseline", 0, (100, 40), (200, 62), (300, 58)),
            *make_points("baseline", 1, (100, 40), (200, 58), (300, 54)),
            *make_points("other", 0, (100, 50), (140, 61)),
            *make_points("other", 1, (100, 50), (160, 79)),
            *make_points("other", 2, (1, 99), (2, 99)),  # a seed that the baseline lacks
        ]
    )
    ratio = compute_cost_ratio(runs["other"], runs["baseline"], scale_edit_costs(1))
    assert ratio.mean == pytest.approx(125 / 300)
    assert ratio.by_seed == [None, pytest.approx((100 + 60 * 8 / 29) / 300)]
    assert compute_cost_ratio(runs["other"], runs["baseline"], scale_edit_costs(2)).mean == pytest.approx(200 / 550)
