"""Short excerpts of a task's text, with highlighted spans."""

from collections.abc import Sequence

from eventsift.data.document import Document, Offsets
from eventsift.evaluation.disagreements import WRONG_BOUNDARY, Disagreement
from eventsift_backend.storage.project_statistics import DisagreementRecord, Excerpt

_CONTEXT_CHARACTERS = 90
_MAX_HIGHLIGHT_CHARACTERS = 200


def _truncate(segment: str, keep_start: bool, keep_end: bool, length: int = _CONTEXT_CHARACTERS) -> str:
    if len(segment) <= 2 * length:
        return segment
    return f"{segment[:length] if keep_start else ''} … {segment[-length:] if keep_end else ''}"


def build_excerpt(text: str, highlights: Sequence[Offsets]) -> Excerpt:
    """Return the `highlights` of `text`, with the text around them truncated."""
    segments, position = [], 0
    for start, end in sorted(highlights):
        if start >= position:
            segments.append((_truncate(text[position:start], position > 0, True), False))
            segments.append((_truncate(text[start:end], True, True, _MAX_HIGHLIGHT_CHARACTERS // 2), True))
            position = end
    segments.append((_truncate(text[position:], True, False, _CONTEXT_CHARACTERS * (1 if position else 2)), False))
    # A lone surrogate is legal in a task, but not in a page.
    return [(segment.encode(errors="replace").decode(), highlighted) for segment, highlighted in segments if segment]


def describe_disagreement(document: Document, disagreement: Disagreement) -> DisagreementRecord:
    annotated, proposed = disagreement.annotated, disagreement.proposed
    if disagreement.kind == WRONG_BOUNDARY and disagreement.annotated_span:
        spans = disagreement.annotated_span, disagreement.span
        annotated, proposed = (build_excerpt(document.text[slice(*span)], [])[0][0] for span in spans)
    return DisagreementRecord(
        task_id=int(document.id),
        kind=disagreement.kind,
        annotated=annotated,
        proposed=proposed,
        excerpt=build_excerpt(document.text, [disagreement.span]),
        confidence=round(disagreement.confidence, 4),
    )
