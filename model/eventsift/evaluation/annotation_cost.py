"""A model of annotation time. Its constants are assumptions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from eventsift.data.document import Document, Offsets
from eventsift.data.segmentation import count_reading_words


@dataclass(frozen=True)
class ActionCosts:
    """Seconds per annotator action."""

    task: float = 2.0
    word: float = 0.3
    check: float = 1.0
    fix: float = 2.0  # delete or relabel
    add: float = 5.0

    def compute_reading_seconds(self, text: str) -> float:
        """Return the time to open a task and read `text`."""
        return self.task + self.word * count_reading_words(text)


class AnnotationCost(NamedTuple):
    words: float
    edits: int
    seconds: float


def collect_editor_items(document: Document) -> tuple[dict[Any, set[str]], dict[tuple[Offsets, Offsets], set[str]]]:
    """Return the labels of the triggers and argument spans of `document`, and those of its links."""
    spans: dict[Any, set[str]] = {}
    links: dict[tuple[Offsets, Offsets], set[str]] = {}
    for event in document.events:
        spans.setdefault((event.start, event.end), set()).add(event.type)
        for argument in event.arguments:
            links.setdefault(((event.start, event.end), (argument.start, argument.end)), set()).add(argument.role)
    argument_spans = {tail for _, tail in links} - set(spans)
    spans |= {tail: set() for tail in argument_spans}
    for entity in document.entities:
        if (entity.start, entity.end) in argument_spans:
            spans[entity.start, entity.end].add(entity.type)
    return spans, links


def compute_annotation_cost(
    gold: Document, suggestion: Document | None = None, costs: ActionCosts = ActionCosts()
) -> AnnotationCost:
    """Return the cost, under `costs`, of editing `suggestion` (None for a blank task) into `gold`."""
    gold_spans, gold_links = collect_editor_items(gold)
    spans, links = collect_editor_items(suggestion) if suggestion else ({}, {})
    check_count = len(spans) + len(links)
    # Deleting a span deletes its links at no cost.
    links = {endpoints: roles for endpoints, roles in links.items() if all(end in gold_spans for end in endpoints)}
    fix_count = sum(gold_spans.get(span) != labels for span, labels in spans.items())
    fix_count += sum(gold_links.get(endpoints) != roles for endpoints, roles in links.items())
    addition_count = len(gold_spans.keys() - spans) + len(gold_links.keys() - links)
    seconds = costs.compute_reading_seconds(gold.text) + check_count * costs.check
    seconds = seconds + fix_count * costs.fix + addition_count * costs.add
    return AnnotationCost(count_reading_words(gold.text), fix_count + addition_count, seconds)
