import math

import pytest

from eventsift.evaluation.forecast import RoundSummary, forecast_quality
from eventsift.evaluation.intervals import Estimate


def make_rounds(slope, final_task_count, count_events=lambda task_count: 2 * task_count):
    return [
        RoundSummary(
            n, count_events(n), slope * math.log2(count_events(n) / count_events(n - 100)) if n > 100 else None
        )
        for n in range(100, final_task_count + 1, 100)
    ]


def test_forecast_follows_the_measured_slope_and_detects_a_plateau():
    def fit_forecast(slope, final_task_count):
        return forecast_quality(make_rounds(slope, final_task_count), Estimate(60, 58, 62))

    assert (
        fit_forecast(6, 1500).predict_gain(1500) == pytest.approx(6, abs=0.8) and not fit_forecast(6, 1500).is_plateau
    )
    assert fit_forecast(0, 1500).is_plateau and not fit_forecast(0, 300).is_plateau
    assert forecast_quality(make_rounds(6, 100), Estimate(60)) is None


def test_exhausted_pool_is_a_plateau_but_deleted_events_are_not():
    wide_estimate = Estimate(60, 50, 70)
    exhausted = forecast_quality(
        make_rounds(6, 1000, lambda task_count: min(task_count, 600 + task_count // 50)), wide_estimate
    )
    assert exhausted.is_plateau and exhausted.predict_gain(500) < 0.2
    assert not forecast_quality([*make_rounds(6, 800), RoundSummary(900, 900, 0)], wide_estimate).is_plateau
    assert forecast_quality([RoundSummary(100, 0, None)], wide_estimate) is None
    assert forecast_quality([RoundSummary(100, 0, None), RoundSummary(200, 5, 3)], wide_estimate).predict_gain(100) > 0


@pytest.mark.parametrize(("final_task_count", "expected"), [(300, False), (1500, True)])
def test_advice_depends_on_events_and_not_on_the_length_of_a_task(final_task_count, expected):
    sentences = make_rounds(0, final_task_count)
    articles = [summary._replace(task_count=summary.task_count // 20) for summary in sentences]
    by_sentence, by_article = (forecast_quality(rounds, Estimate(60, 58, 62)) for rounds in (sentences, articles))
    assert by_sentence.is_plateau == by_article.is_plateau == expected
    assert by_article.predict_gain(5) == pytest.approx(by_sentence.predict_gain(100))


def test_advice_comes_for_sentences_with_one_event_and_a_shallow_curve():
    def is_plateau(task_count):
        return forecast_quality(make_rounds(1.5, task_count, lambda count: count), Estimate(60, 56, 64)).is_plateau

    assert is_plateau(2200) and not is_plateau(800)
