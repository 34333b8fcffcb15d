"""Immutable annotation records. Offsets are in code points, with the end exclusive."""

import hashlib
from dataclasses import dataclass, field

Offsets = tuple[int, int]
Label = tuple[str, str]
"""A label's kind ("event", "role", "entity" or "relation") and its name."""

MAX_SPANS_PER_RANGE, SPAN_RANGE_CHARACTERS = 150, 600
SPAN_DENSITY_WARNING = (
    f"task skipped: over {MAX_SPANS_PER_RANGE} spans start within {SPAN_RANGE_CHARACTERS} characters. Remove some"
)


@dataclass(frozen=True, slots=True, order=True)
class Entity:
    type: str
    start: int
    end: int
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, order=True)
class Argument:
    """A span that fills an event's `role`. If its offsets equal a trigger's, it is a nested event."""

    role: str
    start: int
    end: int
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, order=True)
class Event:
    """A typed trigger with its arguments. Several events may share a trigger."""

    type: str
    start: int
    end: int
    arguments: tuple[Argument, ...] = ()
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, order=True)
class Relation:
    type: str
    head: Offsets
    tail: Offsets
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Document:
    """A text and its annotations.

    `unannotated_labels` did not exist when the text was annotated, so their absence is not a negative example.
    """

    text: str
    id: str = ""
    events: tuple[Event, ...] = ()
    entities: tuple[Entity, ...] = ()
    relations: tuple[Relation, ...] = ()
    labelled: bool = True
    unannotated_labels: frozenset[Label] = frozenset()

    def list_label_occurrences(self) -> list[Label]:
        """Return the label of each event, argument, entity and relation."""
        return [
            *(("event", event.type) for event in self.events),
            *(("role", argument.role) for event in self.events for argument in event.arguments),
            *(("entity", entity.type) for entity in self.entities),
            *(("relation", relation.type) for relation in self.relations),
        ]

    def get_labels(self) -> set[Label]:
        return set(self.list_label_occurrences())

    def exceeds_span_density(self) -> bool:
        """Return whether spans are denser than the limit. Training memory is quadratic in their count."""
        mentions = {(e.start, e.end, e.type) for e in self.events} | {(e.start, e.end, e.type) for e in self.entities}
        argument_spans = {(a.start, a.end) for event in self.events for a in event.arguments} - {
            m[:2] for m in mentions
        }
        starts = sorted([start for start, _, _ in mentions] + [start for start, _ in argument_spans])
        return any(
            later_start - start < SPAN_RANGE_CHARACTERS
            for start, later_start in zip(starts, starts[MAX_SPANS_PER_RANGE:], strict=False)
        )

    def compute_fingerprint(self) -> str:
        """Return a digest that changes when the text or its annotation does."""
        content = (
            self.text,
            sorted(
                (e.type, e.start, e.end, sorted((a.role, a.start, a.end) for a in e.arguments)) for e in self.events
            ),
            sorted((e.type, e.start, e.end) for e in self.entities),
            sorted((r.type, r.head, r.tail) for r in self.relations),
        )
        return hashlib.blake2b(ascii(content).encode(), digest_size=8).hexdigest()
