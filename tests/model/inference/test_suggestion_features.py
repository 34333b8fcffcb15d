import pytest

from eventsift import Document
from eventsift.data.phrases import PhraseStatistics
from eventsift.evaluation.annotation_cost import compute_annotation_cost
from eventsift.inference.suggestion_features import compute_item_savings, extract_item_features
from samples import make_event

TEXT = "Rebels attacked Mosul and then bombed Erbil"
GOLD = Document(TEXT, events=(make_event(TEXT, "Attack", "attacked", "Agent=Rebels", "Target=Mosul"),))


@pytest.mark.parametrize(
    ("event", "deleted_link_count"),
    [
        (("Attack", "attacked", "Agent=Rebels", "Target=Mosul"), 0),
        (("Move", "attacked", "Target=Rebels"), 0),
        (("Attack", "attacked", "Target=Erbil"), 1),
        (("Attack", "bombed", "Agent=Rebels", "Target=Erbil"), 2),
    ],
)
def test_item_savings_add_up_to_the_annotation_cost(event, deleted_link_count):
    predicted = Document(TEXT, events=(make_event(TEXT, *event),))
    expected = compute_annotation_cost(GOLD).seconds - compute_annotation_cost(GOLD, predicted).seconds
    assert sum(compute_item_savings(GOLD, predicted).values()) - deleted_link_count == pytest.approx(expected)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("IL-2", (False, False)),
        ("2 (p53", (True, True)),
        ("IL", (False, True)),
        ("€8", (False, False)),
        ("€8.", (True, False)),
    ],
)
def test_span_features_flag_doubtful_boundaries(argument, expected):
    text = "IL-2 (p53) costs €8."
    document = Document(text, events=(make_event(text, "Cost", "costs", f"Theme={argument}"),))
    items = extract_item_features(document, PhraseStatistics())
    features = items["argument", (text.index(argument), text.index(argument) + len(argument))]
    assert (features["has_stray_punctuation"], features["splits_compound"]) == expected
