import math

import pytest

from eventsift.evaluation.disagreements import DisagreementPattern
from eventsift.evaluation.label_errors import ErrorCandidate, LabelErrorScorer

FREQUENT = DisagreementPattern("wrong type", "Growth", "Division")
RARE = DisagreementPattern("wrong type", "Death", "Division")


def test_rare_pattern_outranks_a_more_confident_frequent_one():
    few_examples = DisagreementPattern("wrong type", "Death", "Fusion")
    scorer = LabelErrorScorer([[FREQUENT]] * 30 + [[RARE], [few_examples]], {"Division": 198, "Fusion": 1}, 64)
    assert scorer.score_pattern(RARE, 0.9) == pytest.approx(math.log(3 * 100))
    assert (
        scorer.score_pattern(RARE, 0.9)
        > scorer.score_pattern(FREQUENT, 0.99)
        > scorer.score_pattern(few_examples, 0.99)
    )
    assert scorer.score_pattern(RARE, 0) < scorer.score_pattern(RARE, 1) < math.inf


def select_task_ids(patterns, example_count):
    return LabelErrorScorer(patterns, {"Division": example_count}, len(patterns)).select_errors(
        ErrorCandidate(task_id, pattern, 0.99, task_id) for task_id, items in enumerate(patterns) for pattern in items
    )


def test_confusion_in_every_task_is_not_listed():
    assert select_task_ids([[FREQUENT]] * 34 + [[FREQUENT, RARE, RARE]], 300) == [34, 34]


def test_list_covers_at_most_a_fifth_of_the_tasks():
    assert len(select_task_ids([[RARE._replace(annotated=str(index))] for index in range(35)], 300)) == 7
