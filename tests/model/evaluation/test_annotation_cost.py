from dataclasses import replace

import pytest

from eventsift import Document
from eventsift.evaluation.annotation_cost import compute_annotation_cost
from samples import make_event

TEXT = "Rebels attacked Mosul and then bombed Erbil"
ATTACK = make_event(TEXT, "Attack", "attacked", "Agent=Rebels", "Target=Mosul")
GOLD = Document(TEXT, events=(ATTACK,))


def make_document(*events):
    return Document(TEXT, events=events)


@pytest.mark.parametrize(
    ("suggested", "seconds"),
    [
        (None, 5 * 5),
        (GOLD, 5 * 1),
        (make_document(replace(ATTACK, type="Die")), 5 * 1 + 2),
        # The trigger is deleted and added again, and so are both links, whose deletion is free.
        (make_document(replace(ATTACK, end=ATTACK.end + 6)), 5 * 1 + 2 + 3 * 5),
    ],
)
def test_cost_counts_checks_fixes_and_additions(suggested, seconds):
    assert compute_annotation_cost(GOLD, suggested).seconds == pytest.approx(2 + 7 * 0.3 + seconds)
