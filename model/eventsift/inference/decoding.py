"""Decoding of per-window candidates into one document."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import TypeVar

from eventsift.data.document import Argument, Document, Entity, Event, Relation
from eventsift.data.schema import Schema
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.targets import Link, Mention, WindowItems
from eventsift.preprocessing.tokenization import Window, WordSpan

# F1 peaks where the threshold is about half the F1, so these are below 0.5. `thresholds` sets stricter ones.
TRIGGER_THRESHOLD = 0.4
ENTITY_THRESHOLD = 0.4
LINK_THRESHOLD = 0.35

# Overlapping candidates are mostly alternative boundaries of one span. Nested spans both have high confidence.
_NESTED_CONFIDENCE = 0.6
_NESTED_SAME_LABEL_CONFIDENCE = 0.95
_MAX_EVENTS_PER_TRIGGER = 12

Candidate = TypeVar("Candidate", Mention, Link)


def decode_document(
    text: str,
    windows: Sequence[Window],
    candidates: Sequence[WindowItems],
    schema: Schema,
    statistics: CorpusStatistics,
) -> Document:
    """Merge the `candidates` of the `windows` of `text`. An argument's confidence is conditional on its trigger."""
    if not windows:
        return Document(text)
    get_offsets = windows[0].tokenized.get_offsets
    triggers: list[Mention] = []
    spans: list[Mention] = []
    arguments: dict[tuple[int, int, int], list[Link]] = defaultdict(list)
    relations: list[Link] = []
    for window, items in zip(windows, candidates, strict=True):
        triggers += _select_core_mentions(items.triggers, window)
        spans += _select_core_mentions(items.spans, window)
        relations += _shift_links(items.relations, window.start)
        for link in _shift_links(items.arguments, window.start):
            arguments[link[:3]].append(link)

    accepted_triggers = _suppress_overlaps(mention for mention in triggers if mention.confidence >= TRIGGER_THRESHOLD)
    entity_candidates = [mention for mention in spans if mention.label < len(schema.entity_types)]
    entities = _suppress_overlaps(mention for mention in entity_candidates if mention.confidence >= ENTITY_THRESHOLD)
    accepted_spans = {mention[:2] for mention in (*accepted_triggers, *entities)}
    best_entities = {entity[:2]: entity for entity in sorted(entity_candidates, key=lambda entity: entity.confidence)}

    def accept_endpoint(span: WordSpan, allow_untyped: bool = False) -> bool:
        """Return whether a link may end at `span`, adding the entity there even if it is below the threshold."""
        if span not in accepted_spans and span in best_entities:
            entities.append(best_entities[span])
            accepted_spans.add(span)
        return span in accepted_spans or allow_untyped

    events = []
    for trigger in sorted(accepted_triggers):
        event_type = schema.event_types[trigger.label]
        by_role: dict[int, list[Link]] = defaultdict(list)
        for link in arguments.get(trigger[:3], ()):
            if link.confidence >= LINK_THRESHOLD and schema.allows_role(event_type, schema.roles[link.label]):
                by_role[link.label].append(link)
        fillers = [
            Argument(schema.roles[link.label], *get_offsets(link.first, link.last), link.confidence)
            for links in by_role.values()
            for link in _suppress_overlaps(links)
            if accept_endpoint((link.first, link.last), statistics.has_untyped_arguments)
        ]
        fillers.sort(key=lambda argument: (argument.start, argument.end, argument.role))
        events += [
            Event(event_type, *get_offsets(trigger.first, trigger.last), group, trigger.confidence)
            for group in _group_into_events(event_type, fillers, statistics)
        ]
    accepted_relations = []
    for link in sorted(relations):
        head, tail = link[:2], (link.first, link.last)
        if link.confidence >= LINK_THRESHOLD and accept_endpoint(head) and accept_endpoint(tail):
            relation_type = schema.relation_types[link.label]
            accepted_relations.append(Relation(relation_type, get_offsets(*head), get_offsets(*tail), link.confidence))
    accepted_entities = [
        Entity(schema.entity_types[mention.label], *get_offsets(mention.first, mention.last), mention.confidence)
        for mention in sorted(entities)
    ]
    return Document(text, events=tuple(events), entities=tuple(accepted_entities), relations=tuple(accepted_relations))


def _select_core_mentions(mentions: list[Mention], window: Window) -> list[Mention]:
    if window.core_end - window.core_start == len(window.tokenized.offsets):
        return mentions
    return [
        Mention(first + window.start, last + window.start, label, confidence)
        for first, last, label, confidence in mentions
        if window.core_start <= first + window.start < window.core_end
    ]


def _shift_links(links: list[Link], shift: int) -> list[Link]:
    if not shift:
        return links
    return [
        Link(head_first + shift, head_last + shift, head_label, first + shift, last + shift, label, confidence)
        for head_first, head_last, head_label, first, last, label, confidence in links
    ]


def _suppress_overlaps(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Apply non-maximum suppression to `candidates`, exempting equal spans and confident nested ones."""
    accepted: list[Candidate] = []
    by_position: dict[int, list[Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.confidence):
        positions = range(candidate.first, candidate.last + 1)
        if all(
            (other.first, other.last) == (candidate.first, candidate.last)
            or candidate.confidence
            >= (_NESTED_SAME_LABEL_CONFIDENCE if other.label == candidate.label else _NESTED_CONFIDENCE)
            for position in positions
            for other in by_position[position]
        ):
            accepted.append(candidate)
            for position in positions:
                by_position[position].append(candidate)
    return accepted


def _group_into_events(
    event_type: str, arguments: list[Argument], statistics: CorpusStatistics
) -> list[tuple[Argument, ...]]:
    """Split `arguments` into one event per filler of each role in `statistics.separate_roles`."""
    alternatives: dict[str, list[Argument]] = defaultdict(list)
    for argument in arguments:
        if (event_type, argument.role) in statistics.separate_roles:
            alternatives[argument.role].append(argument)
    if not 1 < prod(map(len, alternatives.values())) <= _MAX_EVENTS_PER_TRIGGER:
        return [tuple(arguments)]
    return [
        tuple(argument for argument in arguments if argument.role not in alternatives or argument in combination)
        for combination in product(*alternatives.values())
    ]
