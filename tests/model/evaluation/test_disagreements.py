from dataclasses import replace

import pytest
from hypothesis import given

from eventsift import Document
from eventsift.evaluation.disagreements import find_disagreements
from samples import documents, make_event

TEXT = "The big bank bought a mill and sold it."


@pytest.mark.parametrize(
    ("annotated_events", "kinds"),
    [
        ([("Buy", "bought", "Agent=big bank")], []),
        ([], ["missed event"]),
        ([("Sell", "bought", "Agent=big bank")], ["wrong type"]),
        ([("Buy", "bought", "Thing=big bank")], ["wrong role"]),
        ([("Buy", "bought", "Agent=bank")], ["wrong boundary"]),
        ([("Buy", "bought a")], ["wrong boundary"]),
        ([("Buy", "bought"), ("Sell", "sold")], []),
    ],
)
def test_disagreement_kind_is_classified(annotated_events, kinds):
    predicted = Document(TEXT, events=(make_event(TEXT, "Buy", "bought", "Agent=big bank"),))
    annotated = Document(TEXT, events=tuple(make_event(TEXT, *parts) for parts in annotated_events))
    assert [item.kind for item in find_disagreements(annotated, predicted)] == kinds
    unannotated_labels = frozenset({("event", "Buy"), ("role", "Agent")})
    assert find_disagreements(replace(annotated, unannotated_labels=unannotated_labels), predicted) == []


@given(documents())
def test_document_agrees_with_itself_and_not_with_an_empty_annotation(document):
    assert find_disagreements(document, document, symmetric=True) == []
    assert bool(find_disagreements(document, Document(document.text), symmetric=True)) == bool(document.events)
