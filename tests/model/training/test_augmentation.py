import numpy as np
from hypothesis import given

from eventsift import Document
from eventsift.training.augmentation import MentionReplacer
from samples import documents, make_event

FIRST_TEXT, SECOND_TEXT = "High doses of aspirin caused a rash.", "Zinc 😀 led to severe nausea"
FIRST = Document(
    FIRST_TEXT,
    events=(make_event(FIRST_TEXT, "Harm", "caused", "Cause=High doses of aspirin", "Drug=aspirin", "Effect=a rash"),),
)
SECOND = Document(
    SECOND_TEXT, events=(make_event(SECOND_TEXT, "Harm", "led to", "Drug=Zinc 😀", "Effect=severe nausea"),)
)


def list_spans(document):
    arguments = [argument for event in document.events for argument in event.arguments]
    endpoints = [span for relation in document.relations for span in (relation.head, relation.tail)]
    return [(item.start, item.end) for item in (*document.events, *arguments, *document.entities)] + endpoints


def test_innermost_mentions_are_replaced_by_others_with_their_label_and_outer_spans_follow():
    replacer = MentionReplacer([SECOND], np.random.default_rng(0))
    text = "High doses of Zinc 😀 caused severe nausea."
    arguments = "Cause=High doses of Zinc 😀", "Drug=Zinc 😀", "Effect=severe nausea"
    assert replacer.replace_mentions(FIRST, 1, 0) == Document(
        text, events=(make_event(text, "Harm", "caused", *arguments),)
    )
    assert replacer.replace_mentions(FIRST, 0, 1).text == "High doses of aspirin led to a rash."


@given(documents(), documents())
def test_replacement_preserves_labels_and_the_order_of_all_offsets(document, source):
    replacer = MentionReplacer([source], np.random.default_rng(0))
    assert replacer.replace_mentions(document, 0, 0) == document
    replaced = replacer.replace_mentions(document, 1, 1)
    assert replaced.list_label_occurrences() == document.list_label_occurrences()
    offsets = [np.array([0, len(d.text), *np.ravel(list_spans(d))]) for d in (document, replaced)]
    assert np.array_equal(*(np.sign(values[:, None] - values) for values in offsets))
    for old_span, new_span in zip(list_spans(document), list_spans(replaced), strict=True):
        is_innermost = not any(old_span[0] < offset < old_span[1] for offset in offsets[0])
        phrase = replaced.text[slice(*new_span)]
        assert not is_innermost or phrase == document.text[slice(*old_span)] or phrase in source.text
