"""Data augmentation: mentions are replaced by other mentions that have the same labels."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from eventsift.data.document import Argument, Document, Entity, Event, Label, Offsets

Span = TypeVar("Span", Argument, Entity, Event)


def _collect_innermost_mentions(document: Document) -> dict[Offsets, frozenset[Label]]:
    """Return the labels of each span that neither contains nor crosses another, in text order."""
    labels: dict[Offsets, set[Label]] = defaultdict(set)
    for entity in document.entities:
        labels[entity.start, entity.end].add(("entity", entity.type))
    for event in document.events:
        labels[event.start, event.end].add(("event", event.type))
    typed_spans = set(labels)
    for argument in (argument for event in document.events for argument in event.arguments):
        if (argument.start, argument.end) not in typed_spans:
            labels[argument.start, argument.end].add(("role", argument.role))
    endpoints = [span for relation in document.relations for span in (relation.head, relation.tail)]
    boundaries = sorted({offset for span in (*labels, *endpoints) for offset in span})
    return {
        (start, end): frozenset(labels[start, end])
        for start, end in sorted(labels)
        if start < end and boundaries[bisect_right(boundaries, start)] == end
    }


class MentionReplacer:
    """Samples replacements from the mentions in `documents`."""

    def __init__(self, documents: Iterable[Document], rng: np.random.Generator) -> None:
        self._rng = rng
        self._phrases: dict[frozenset[Label], list[str]] = defaultdict(list)
        for document in documents:
            for (start, end), labels in _collect_innermost_mentions(document).items():
                self._phrases[labels].append(document.text[start:end])

    def replace_mentions(self, document: Document, probability: float, trigger_probability: float) -> Document:
        """Replace each trigger of `document` with `trigger_probability`, and each other mention with `probability`."""
        pieces, old_ends, shifts = [], [0], [0]
        for (start, end), labels in _collect_innermost_mentions(document).items():
            is_trigger = any(kind == "event" for kind, _ in labels)
            phrases = self._phrases.get(labels)
            if phrases and self._rng.random() < (trigger_probability if is_trigger else probability):
                phrase = phrases[self._rng.integers(len(phrases))]
                pieces += [document.text[old_ends[-1] : start], phrase]
                old_ends.append(end)
                shifts.append(shifts[-1] + len(phrase) - (end - start))

        def shift_offsets(*offsets: int) -> Offsets:
            start, end = (offset + shifts[bisect_right(old_ends, offset) - 1] for offset in offsets)
            return start, end

        def shift_span(span: Span) -> Span:
            start, end = shift_offsets(span.start, span.end)
            return replace(span, start=start, end=end)

        events = (replace(shift_span(e), arguments=tuple(map(shift_span, e.arguments))) for e in document.events)
        return replace(
            document,
            text="".join(pieces) + document.text[old_ends[-1] :],
            events=tuple(events),
            entities=tuple(map(shift_span, document.entities)),
            relations=tuple(
                replace(r, head=shift_offsets(*r.head), tail=shift_offsets(*r.tail)) for r in document.relations
            ),
        )
