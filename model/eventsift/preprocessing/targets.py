"""Window-relative annotations, as word and label indices. Training targets and predictions both use this form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eventsift.data.document import Document, Offsets
from eventsift.data.schema import Schema
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.tokenization import Window, WordSpan


class Mention(NamedTuple):
    first: int
    last: int
    label: int
    confidence: float = 1.0


class Link(NamedTuple):
    """An edge from a head span to a tail span. `head_label` is the event type for an argument, and 0 for a relation."""

    head_first: int
    head_last: int
    head_label: int
    first: int
    last: int
    label: int
    confidence: float = 1.0


_WORD_INDEX_FIELDS = ("head_first", "head_last", "first", "last")


@dataclass(slots=True)
class WindowItems:
    """The annotations of one window. Word indices count from the window's first word.

    Trigger labels index the event types. Span labels index the entity types and then the roles: an argument that is
    neither a trigger nor a typed entity is labelled by its role.
    """

    triggers: list[Mention] = field(default_factory=list)
    spans: list[Mention] = field(default_factory=list)
    arguments: list[Link] = field(default_factory=list)
    relations: list[Link] = field(default_factory=list)


def encode_targets(
    document: Document, windows: Sequence[Window], schema: Schema, statistics: CorpusStatistics
) -> list[WindowItems]:
    """Return the targets of `document` per window, omitting items outside `schema` or the limits in `statistics`."""
    if not windows:
        return []
    tokenized = windows[0].tokenized
    kinds = ("event", "entity", "role", "relation")
    label_indices = {label: index for kind in kinds for index, label in enumerate(schema.get_labels(kind))}
    triggers: dict[WordSpan, set[int]] = defaultdict(set)
    spans: dict[WordSpan, set[int]] = defaultdict(set)
    arguments, relations = set(), set()

    def align_span(offsets: Offsets, max_width: int) -> WordSpan | None:
        word_span = tokenized.find_word_span(*offsets)
        return word_span if word_span and word_span[1] - word_span[0] < max_width else None

    for entity in document.entities:
        span = align_span((entity.start, entity.end), statistics.max_span_width)
        if span and ("entity", entity.type) in label_indices:
            spans[span].add(label_indices["entity", entity.type])
    events = []
    for event in document.events:
        span = align_span((event.start, event.end), statistics.max_trigger_width)
        if span and ("event", event.type) in label_indices:
            triggers[span].add(label_indices["event", event.type])
            events.append((span, event))
    typed_spans = set(triggers) | set(spans)
    max_width = max(statistics.max_span_width, statistics.max_trigger_width)
    for trigger, event in events:
        for argument in event.arguments:
            span = align_span((argument.start, argument.end), max_width)
            if span and schema.allows_role(event.type, argument.role):
                role = label_indices["role", argument.role]
                if span not in typed_spans and span[1] - span[0] < statistics.max_span_width:
                    spans[span].add(len(schema.entity_types) + role)
                arguments.add(Link(*trigger, label_indices["event", event.type], *span, role))
    for relation in document.relations:
        head, tail = align_span(relation.head, max_width), align_span(relation.tail, max_width)
        if head and tail and ("relation", relation.type) in label_indices:
            relations.add(Link(*head, 0, *tail, label_indices["relation", relation.type]))

    items = [WindowItems() for _ in windows]
    window_indices: dict[int, list[int]] = defaultdict(list)
    for index, window in enumerate(windows):
        for position in range(window.start, window.end):
            window_indices[position].append(index)
    for mentions, kind in ((triggers, "triggers"), (spans, "spans")):
        for (first, last), labels in sorted((span, sorted(labels)) for span, labels in mentions.items()):
            for index in window_indices[first]:
                start = windows[index].start
                if last < windows[index].end:
                    getattr(items[index], kind).extend(Mention(first - start, last - start, label) for label in labels)
    for links, kind in ((arguments, "arguments"), (relations, "relations")):
        for link in sorted(links):
            head, tail = (link.head_first, link.head_last), (link.first, link.last)
            if any(span not in triggers and span not in spans for span in (head, tail)):
                continue
            if max(abs(position - link.head_first) for position in tail) > statistics.max_link_distance:
                continue
            for index in window_indices[link.head_first]:
                window = windows[index]
                is_contained = window.start <= link.first and max(link.last, link.head_last) < window.end
                if is_contained and window.core_start <= link.head_first < window.core_end:
                    shifted = {name: getattr(link, name) - window.start for name in _WORD_INDEX_FIELDS}
                    getattr(items[index], kind).append(link._replace(**shifted))
    return items
