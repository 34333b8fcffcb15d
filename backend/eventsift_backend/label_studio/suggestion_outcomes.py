"""Counts of accepted, changed and deleted suggestions."""

from collections import Counter
from typing import Any

from eventsift.data.document import Offsets

OUTCOMES = ("accepted", "changed", "deleted")


def _collect_items(result: Any) -> tuple[set[tuple[Offsets, str]], set[tuple[tuple[Offsets, Offsets], str]]]:
    """Return the spans and the links of `result`, each as (offsets, labels)."""
    items = [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []
    offsets_by_id, spans = {}, set()
    for item in items:
        value = item.get("value")
        if isinstance(value, dict) and type(value.get("start")) is type(value.get("end")) is int:
            offsets = offsets_by_id[str(item.get("id"))] = value["start"], value["end"]
            spans.add((offsets, str(value.get(str(item.get("type"))))))
    links = {
        ((offsets_by_id[head], offsets_by_id[tail]), str(item.get("labels") or []))
        for item in items
        if (head := str(item.get("from_id"))) in offsets_by_id and (tail := str(item.get("to_id"))) in offsets_by_id
    }
    return spans, links


def count_suggestion_outcomes(predicted: Any, submitted: Any) -> Counter[str]:
    """Count the items of `predicted` by their outcome in `submitted`. A span is changed if a new one overlaps it."""
    (spans, links), (final_spans, final_links) = _collect_items(predicted), _collect_items(submitted)
    new_spans = [offsets for offsets, _ in final_spans - spans]
    new_links = {endpoints for endpoints, _ in final_links - links}
    outcomes = Counter(accepted=len(spans & final_spans) + len(links & final_links))
    for (start, end), _ in spans - final_spans:
        outcomes["changed" if any(start < other[1] and other[0] < end for other in new_spans) else "deleted"] += 1
    for endpoints, _ in links - final_links:
        outcomes["changed" if endpoints in new_links else "deleted"] += 1
    return outcomes
