"""Disagreements between an annotation and a prediction, or between two annotations."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from eventsift.data.document import Document, Offsets

MISSED_EVENT, WRONG_TYPE, WRONG_ROLE, WRONG_BOUNDARY = "missed event", "wrong type", "wrong role", "wrong boundary"
MISSED_ARGUMENT = "missed argument"
_SEVERITY_ORDER = (WRONG_TYPE, WRONG_ROLE, MISSED_EVENT, MISSED_ARGUMENT, WRONG_BOUNDARY)


class DisagreementPattern(NamedTuple):
    """A disagreement without its offsets."""

    kind: str
    annotated: str
    proposed: str


class Disagreement(NamedTuple):
    """The second document has `proposed` at `span`. The first has `annotated` at `annotated_span`, or no label."""

    kind: str
    span: Offsets
    proposed: str
    confidence: float
    annotated: str = ""
    annotated_span: Offsets | None = None

    @property
    def pattern(self) -> DisagreementPattern:
        return DisagreementPattern(self.kind, self.annotated, self.proposed)


_LabelsBySpan = dict[Offsets, dict[str, float]]


def _index_by_span(document: Document) -> tuple[_LabelsBySpan, dict[Offsets, _LabelsBySpan]]:
    """Return the types of each trigger, and the roles of each of its arguments, with their confidences."""
    types: _LabelsBySpan = defaultdict(dict)
    roles: dict[Offsets, _LabelsBySpan] = defaultdict(lambda: defaultdict(dict))
    for event in document.events:
        types[event.start, event.end][event.type] = event.confidence or 1.0
        for argument in event.arguments:
            roles[event.start, event.end][argument.start, argument.end][argument.role] = argument.confidence or 1.0
    return types, roles


def _diff_labels(reference: _LabelsBySpan, proposed: _LabelsBySpan, mismatch_kind: str) -> Iterator[Disagreement]:
    for span, labels in proposed.items():
        label, confidence = max(labels.items(), key=lambda pair: pair[1])
        if span in reference:
            if labels.keys().isdisjoint(reference[span]):
                yield Disagreement(mismatch_kind, span, label, confidence, min(reference[span]), span)
            continue
        overlapping = [other for other in reference if other[0] < span[1] and span[0] < other[1]]
        if unmatched := [other for other in overlapping if other not in proposed and label in reference[other]]:
            yield Disagreement(WRONG_BOUNDARY, span, label, confidence, label, unmatched[0])
        elif not overlapping:
            yield Disagreement(
                MISSED_EVENT if mismatch_kind == WRONG_TYPE else MISSED_ARGUMENT, span, label, confidence
            )


def find_disagreements(first: Document, second: Document, symmetric: bool = False) -> list[Disagreement]:
    """List the changes that `second` makes to `first`, most severe kind first.

    A model has low recall, so events only in `first`, and arguments in only one document, require `symmetric`.
    """
    (types, roles), (proposed_types, proposed_roles) = _index_by_span(first), _index_by_span(second)
    items = list(_diff_labels(types, proposed_types, WRONG_TYPE))
    if symmetric:
        items += [item for item in _diff_labels(proposed_types, types, WRONG_TYPE) if item.kind == MISSED_EVENT]
    for trigger in proposed_types.keys() & types.keys():
        first_roles, second_roles = roles[trigger], proposed_roles[trigger]
        items += [item for item in _diff_labels(first_roles, second_roles, WRONG_ROLE) if symmetric or item.annotated]
        if symmetric:
            items += [item for item in _diff_labels(second_roles, first_roles, WRONG_ROLE) if not item.annotated]
    unannotated_labels = {name for _, name in first.unannotated_labels}
    applicable_items = (item for item in items if item.proposed not in unannotated_labels)
    return sorted(applicable_items, key=lambda item: (_SEVERITY_ORDER.index(item.kind), item.span))
