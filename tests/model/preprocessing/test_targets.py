"""Annotations are preserved by encoding to targets and decoding."""

import pytest

from eventsift import Argument, Document, Entity, Event, Extractor, Relation, Schema
from eventsift.evaluation.metrics import collect_scored_items
from round_trip import round_trip_documents
from samples import ENCODER, NEWS, find_offsets, make_event


@pytest.fixture(scope="module")
def engine():
    return Extractor.create_untrained(Schema(("E",)), ENCODER).engine


def test_nested_and_multi_label_annotations_round_trip(engine):
    text = "High doses of aspirin inhibit IL-2-induced growth. It then stops in the liver."
    document = Document(
        text,
        events=(
            make_event(text, "Block", "inhibit", "Cause=High doses of aspirin", "Drug=aspirin", "Theme=growth"),
            make_event(text, "Harm", "inhibit", "Cause=aspirin", "Drug=aspirin"),
            make_event(text, "Start", "induced", "Cause=IL-2", "Theme=growth"),
            make_event(text, "Grow", "growth", "Place=liver"),
        ),
        entities=(Entity("Gene", *find_offsets(text, "IL-2")), Entity("Organ", *find_offsets(text, "liver"))),
        relations=(Relation("in", find_offsets(text, "IL-2"), find_offsets(text, "liver")),),
    )
    (decoded,) = round_trip_documents(engine, [document])
    assert collect_scored_items(decoded) == collect_scored_items(document)


def test_events_that_share_a_trigger_are_decoded_separately(engine):
    text = "Loss of A and B."
    document = Document(
        text, events=(make_event(text, "Lose", "Loss", "Theme=A"), make_event(text, "Lose", "Loss", "Theme=B"))
    )
    assert round_trip_documents(engine, [document])[0].events == document.events


def test_events_of_a_multi_window_text_round_trip(engine):
    text, events = "", []
    for document in NEWS[:80]:
        for event in document.events:
            arguments = tuple(Argument(a.role, a.start + len(text), a.end + len(text)) for a in event.arguments)
            events.append(Event(event.type, event.start + len(text), event.end + len(text), arguments))
        text += document.text + "\r\n"
    (decoded,) = round_trip_documents(engine, [Document(text, events=tuple(events))])
    assert (
        collect_scored_items(decoded)["attached"]
        == collect_scored_items(Document(text, events=tuple(events)))["attached"]
    )
    assert len(engine.build_windows(engine.tokenizer.tokenize_texts([text])[0])) > 5
