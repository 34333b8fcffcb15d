"""The items that an annotator sees in a predicted document: their features, and the seconds that each one saves."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import log, log1p
from typing import Any

import regex

from eventsift.data.document import Document, Offsets
from eventsift.data.phrases import PhraseStatistics, split_phrase
from eventsift.data.segmentation import count_reading_words, count_utf8_bytes
from eventsift.evaluation.annotation_cost import ActionCosts, collect_editor_items

ItemKey = tuple[str, Any]
"""An item's kind and its offsets. A "link" or a "relation" has the offsets of its head and of its tail."""
Features = dict[str, float]

COSTS = ActionCosts()
CORRECT_SAVING, FALSE_SAVING = COSTS.add - COSTS.check, -COSTS.check - COSTS.fix
_REFERENCE_TRIGGER_COUNT = 100
_CLEAN_SPAN_PATTERN = regex.compile(r"(?s)[\w\p{Sc}](.*[\w)%])?")


def _compute_logit(confidence: float) -> float:
    confidence = min(max(confidence, 0.02), 0.999)
    return log(confidence / (1 - confidence))


def _iterate_items(document: Document) -> Iterator[tuple[ItemKey, str, float | None]]:
    """Yield the key, label and confidence of each trigger, link, entity and relation of `document`."""
    for event in document.events:
        head = (event.start, event.end)
        yield ("trigger", head), event.type, event.confidence
        for argument in event.arguments:
            yield ("link", (head, (argument.start, argument.end))), argument.role, argument.confidence
    for entity in document.entities:
        yield ("entity", (entity.start, entity.end)), entity.type, entity.confidence
    for relation in document.relations:
        yield ("relation", (relation.head, relation.tail)), relation.type, relation.confidence


def collect_confidences(document: Document) -> dict[ItemKey, float]:
    """Return the confidence of the best label of each item of `document`. A missing confidence counts as 1."""
    confidences: dict[ItemKey, float] = {}
    for key, _, confidence in _iterate_items(document):
        confidences[key] = max(confidences.get(key, 0), 1 if confidence is None else confidence)
    return confidences


def _collect_labels(document: Document) -> dict[ItemKey, set[str]]:
    labels: dict[ItemKey, set[str]] = defaultdict(set)
    for key, label, _ in _iterate_items(document):
        labels[key].add(label)
    return dict(labels)


def extract_item_features(document: Document, phrases: PhraseStatistics) -> dict[ItemKey, Features]:
    """Return the features of each item of the predicted `document`. `phrases` describes the model's training data."""
    confidences, labels = collect_confidences(document), _collect_labels(document)
    common = {"bias": 1, "training_size": log((phrases.trigger_count + 1) / _REFERENCE_TRIGGER_COUNT)}

    def describe_span(kind: str, span: Offsets) -> Features:
        text = document.text[slice(*span)]
        neighbours = document.text[span[0] - 1 : span[0]] + document.text[span[1] : span[1] + 1]
        annotated_count, unannotated_count = phrases.get_counts(kind, split_phrase(text))
        return {
            "width": log(max(count_reading_words(text), 1)),
            "is_annotated": annotated_count > 0,
            "annotated": log1p(annotated_count),
            "unannotated": log1p(unannotated_count),
            # A weak model extends a label to short function words, and ends spans at brackets and inside compounds.
            "novel_length": 0 if annotated_count else log(min(count_utf8_bytes(text), 10) / 8),
            "has_stray_punctuation": text.count("(") != text.count(")") or not _CLEAN_SPAN_PATTERN.fullmatch(text),
            "splits_compound": not {"-", "/"}.isdisjoint(neighbours),
        }

    def describe_link(head: Offsets, tail: Offsets) -> Features:
        gap = document.text[min(head[1], tail[1]) : max(head[0], tail[0])]
        return {"distance": log1p(count_reading_words(gap))}

    items = {key: common | {"confidence": _compute_logit(confidence)} for key, confidence in confidences.items()}
    links = [endpoints for kind, endpoints in items if kind == "link"]
    for (kind, offsets), features in items.items():
        features |= describe_span(kind, offsets) if kind in ("trigger", "entity") else describe_link(*offsets)
        features["novel_confidence"] = 0 if features.get("is_annotated") else features["confidence"]
    filler_counts = Counter((link[0], role) for link in links for role in labels["link", link])
    # In ascending order, so that a span's most probable link is written last.
    for head, tail in sorted(links, key=lambda link: confidences["link", link] * confidences["trigger", link[0]]):
        link = items["link", (head, tail)]
        link["is_nested"] = ("trigger", tail) in items
        link["filler_count"] = log(max(filler_counts[head, role] for role in labels["link", (head, tail)]))
        items["trigger", head]["link_confidence"] = confidences["link", (head, tail)]
        if not link["is_nested"]:
            items["argument", tail] = link | describe_span("argument", tail)
            items["argument", tail]["trigger_confidence"] = items["trigger", head]["confidence"]
            if entity := items.get(("entity", tail)):
                items["argument", tail] |= {"is_entity": 1, "entity_confidence": entity["confidence"]}
    return items


def compute_item_savings(gold: Document, predicted: Document) -> dict[ItemKey, float]:
    """Return the seconds that each item of `predicted` saves on the way to `gold`, as in `compute_annotation_cost`.

    A link with a false endpoint is omitted: it is deleted with that span, and says nothing about its role.
    """

    def compute_saving(labels: set[str], gold_labels: set[str] | None) -> float:
        return FALSE_SAVING if gold_labels is None else CORRECT_SAVING - COSTS.fix * (labels != gold_labels)

    (gold_spans, _), (spans, _) = collect_editor_items(gold), collect_editor_items(predicted)
    gold_labels, labels = _collect_labels(gold), _collect_labels(predicted)
    savings = {
        (kind, offsets): compute_saving(item_labels, gold_labels.get((kind, offsets)))
        for (kind, offsets), item_labels in labels.items()
        if kind != "link" or all(endpoint in gold_spans for endpoint in offsets)
    }
    for span, span_labels in spans.items():
        kind = "trigger" if ("trigger", span) in labels else "argument"
        savings[kind, span] = compute_saving(span_labels, gold_spans.get(span))
    return savings
