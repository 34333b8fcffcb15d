"""insights.json: the figures that the worker computes for the status page. The loop does not depend on them."""

import hashlib
from collections import Counter
from collections.abc import Container
from typing import Annotated

from eventsift.evaluation.disagreements import DisagreementPattern
from eventsift.evaluation.label_errors import ErrorCandidate, LabelErrorScorer
from eventsift_backend.storage.stored_model import StoredModel, stored_as

Excerpt = list[tuple[str, bool]]
"""Consecutive segments of a task's text, each with whether it is highlighted."""


class QueuedTask(StoredModel):
    task_id: Annotated[int, stored_as("task")]
    is_held_out: Annotated[bool, stored_as("held_out")]
    excerpt: Annotated[Excerpt, stored_as("excerpt")]


class DisagreementRecord(StoredModel):
    """A model or a second annotator has `proposed` for the highlighted span, where the annotation has `annotated`."""

    task_id: Annotated[int, stored_as("task")]
    kind: Annotated[str, stored_as("kind")]
    annotated: Annotated[str, stored_as("given")]
    proposed: Annotated[str, stored_as("proposed")]
    excerpt: Annotated[Excerpt, stored_as("excerpt")]
    confidence: Annotated[float, stored_as("confidence")]

    @property
    def key(self) -> str:
        """An identifier that is equal in every audit. The excerpt identifies the span."""
        content = ascii((self.kind, self.annotated, self.proposed, self.excerpt))
        return f"{self.task_id}-{hashlib.blake2b(content.encode(), digest_size=6).hexdigest()}"


class AuditResult(StoredModel):
    """An annotation compared with a model that did not train on it. `patterns` starts with those of the records."""

    fingerprint: Annotated[str, stored_as("fingerprint")]
    patterns: Annotated[list[DisagreementPattern], stored_as("patterns")]
    top_disagreement: Annotated[DisagreementRecord | None, stored_as("dispute")]
    other_disagreements: Annotated[list[DisagreementRecord], stored_as("other_disputes")] = []

    def list_disagreements(self) -> list[tuple[DisagreementPattern, DisagreementRecord]]:
        records = [self.top_disagreement, *self.other_disagreements] if self.top_disagreement else []
        return list(zip(self.patterns, records, strict=False))


class Agreement(StoredModel):
    """Inter-annotator agreement on tasks with several annotations. Each label has its F1 and its item count."""

    task_count: Annotated[int, stored_as("tasks")] = 0
    event_types: Annotated[dict[str, tuple[float, int]], stored_as("event_types")] = {}
    roles: Annotated[dict[str, tuple[float, int]], stored_as("roles")] = {}
    disagreements: Annotated[list[DisagreementRecord], stored_as("disputes")] = []


class ProjectStatistics(StoredModel):
    title: Annotated[str, stored_as("title")] = ""
    labelled_count: Annotated[int, stored_as("labelled")] = 0
    unlabelled_count: Annotated[int, stored_as("unlabelled")] = 0
    can_audit: Annotated[bool, stored_as("can_audit")] = False
    pending_change_count: Annotated[int, stored_as("waiting_changes")] = 0
    train_every: Annotated[int, stored_as("train_every")] = 0
    queue_remaining_count: Annotated[int, stored_as("queue_left")] = 0
    example_counts: Annotated[dict[str, dict[str, int]], stored_as("examples")] = {}  # by label kind and name
    suggestion_outcomes: Annotated[dict[str, int], stored_as("uptake")] = {}
    # (median seconds, annotation count), for tasks "with" and "without" suggestions
    lead_times: Annotated[dict[str, tuple[float, int]], stored_as("seconds")] = {}
    queue_preview: Annotated[list[QueuedTask], stored_as("upcoming")] = []
    audit_results: Annotated[dict[int, AuditResult], stored_as("verdicts")] = {}
    audited_task_count: Annotated[int, stored_as("audited_tasks")] = 0  # at the last full audit
    agreement: Annotated[Agreement, stored_as("agreement")] = Agreement()

    def count_examples(self) -> Counter[str]:
        return Counter(self.example_counts.get("event")) + Counter(self.example_counts.get("role"))

    def rank_label_errors(self, count: int, dismissed_keys: Container[str] = ()) -> list[DisagreementRecord]:
        """Return up to `count` likely annotation errors, most likely first, except those in `dismissed_keys`."""
        results = self.audit_results.values()
        scorer = LabelErrorScorer([result.patterns for result in results], self.count_examples(), self.labelled_count)
        # Dismissal comes after selection, so that it shortens the list and admits no weaker item.
        records = scorer.select_errors(
            ErrorCandidate(record.task_id, pattern, record.confidence, record)
            for result in results
            for pattern, record in result.list_disagreements()
        )
        records_by_key = {record.key: record for record in records}
        return [record for key, record in records_by_key.items() if key not in dismissed_keys][:count]
