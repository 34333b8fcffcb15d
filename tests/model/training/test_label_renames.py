"""Detection of renamed labels from annotations."""

from dataclasses import replace

import pytest

from eventsift import Event
from eventsift.training.label_renames import detect_renamed_labels
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import NEWS


def rename_labels(documents, names):
    def rename_event(event):
        arguments = tuple(replace(a, role=names.get(a.role, a.role)) for a in event.arguments)
        return replace(event, type=names.get(event.type, event.type), arguments=arguments)

    return [
        replace(
            document,
            events=tuple(map(rename_event, document.events)),
            entities=tuple(replace(entity, type=names.get(entity.type, entity.type)) for entity in document.entities),
        )
        for document in documents
    ]


def remove_events(documents, event_type):
    return [replace(d, events=tuple(e for e in d.events if e.type != event_type)) for d in documents]


def test_simultaneous_renames_are_matched_by_annotations_not_by_order(extractor):
    documents = rename_labels(NEWS[:200], {"Acquire": "Z", "Fine": "A", "Agent": "Actor", "Organisation": "ORG"})
    assert detect_renamed_labels(extractor, documents) == {
        ("event", "Z"): ("event", "Acquire"),
        ("event", "A"): ("event", "Fine"),
        ("role", "Actor"): ("role", "Agent"),
        ("entity", "ORG"): ("entity", "Organisation"),
    }


def test_rename_is_detected_on_texts_that_the_model_was_not_trained_on(extractor):
    renamed = detect_renamed_labels(extractor, rename_labels(NEWS[200:], {"Hire": "Recruit"}))
    assert renamed == {("event", "Recruit"): ("event", "Hire")}


def test_label_that_replaces_another_on_different_spans_is_not_a_rename(extractor):
    documents = [
        replace(document, events=(*document.events, Event("Attack", len(document.text) - 1, len(document.text))))
        for document in remove_events(NEWS[:200], "Acquire")
    ]
    assert detect_renamed_labels(extractor, documents) == {}


def test_label_that_is_still_annotated_is_not_a_former_name(extractor):
    assert detect_renamed_labels(extractor, [*rename_labels(NEWS[:100], {"Hire": "Recruit"}), *NEWS[100:200]]) == {}


@pytest.mark.parametrize("use_start_from", [False, True])
def test_training_preserves_what_a_renamed_label_had_learned(extractor, model_directory, use_start_from):
    documents = rename_labels(NEWS, {"Acquire": "Takeover"})
    options = TrainingOptions(steps=1, start_from=model_directory if use_start_from else None)
    trained = train_extractor(documents[:200], None, options, None if use_start_from else extractor)

    def collect_triggers(rows):
        return {(row.text, event.start) for row in rows for event in row.events if event.type == "Takeover"}

    expected = collect_triggers(documents[:200])
    actual = collect_triggers(trained.predict([document.text for document in documents[:200]]))
    assert len(actual & expected) > 0.9 * len(expected)
