from dataclasses import replace

import pytest

from eventsift import Document
from eventsift.errors import CorpusError
from eventsift.evaluation.metrics import MatchCounts, align_predictions, compute_scores
from samples import make_event

TEXT = "Rebels attacked Mosul and then bombed Erbil"
ATTACK = make_event(TEXT, "Attack", "attacked", "Agent=Rebels", "Target=Mosul")
GOLD = Document(TEXT, events=(ATTACK,))


def make_document(*events):
    return Document(TEXT, events=events)


def test_argument_of_another_trigger_counts_as_argument_but_not_attached():
    scores = compute_scores(
        [(GOLD, make_document(make_event(TEXT, "Attack", "bombed", "Agent=Rebels"), replace(ATTACK, arguments=())))]
    )
    assert (scores["trigger"].precision, scores["trigger"].recall) == (50, 100)
    assert (scores["argument"].f1, scores["attached"].f1) == (pytest.approx(200 / 3), 0)
    assert {role: counts.recall for role, counts in scores.by_label["argument"].items()} == {"Agent": 100, "Target": 0}


def test_predictions_align_by_text_and_a_missing_one_raises():
    other = Document("Other", "2")
    assert align_predictions([GOLD, other], [other, make_document()]) == [(GOLD, make_document()), (other, other)]
    with pytest.raises(CorpusError, match="the first has id 2"):
        align_predictions([GOLD, other], [GOLD])


def test_match_counts_serialize_to_the_documented_keys():
    expected = {"precision": 50, "recall": 25, "f1": 100 / 3, "correct": 1, "predicted": 2, "gold": 4}
    assert MatchCounts(correct=1, predicted=2, gold=4).to_json() == expected
