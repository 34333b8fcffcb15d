"""The status page's figures about a project's tasks and annotations."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from statistics import median

from eventsift.evaluation.disagreements import find_disagreements
from eventsift.evaluation.metrics import compute_scores
from eventsift.formats.base import format_warning_count
from eventsift_backend.label_studio.suggestion_outcomes import OUTCOMES
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_statistics import Agreement
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.dataset import Dataset
from eventsift_backend.workflow.excerpts import describe_disagreement
from eventsift_backend.workflow.label_audit import can_audit

log = logging.getLogger(__name__)

_MAX_DISAGREEMENTS = 200


def update_statistics(store: ProjectStore, dataset: Dataset, state: ProjectState, title: str, train_every: int) -> None:
    """Recompute the statistics in `store` from `dataset` and `state`."""
    previous, schema, fingerprints = store.load_statistics(), dataset.config.schema, dataset.fingerprints
    documents = dataset.training_documents.values()
    label_counts = Counter(label for document in documents for label in document.list_label_occurrences())
    lead_times = defaultdict(list)
    outcomes: Counter[str] = Counter()
    for annotation in dataset.submissions:
        outcomes.update(annotation["suggestion_outcomes"])
        if seconds := annotation["lead_time"]:
            lead_times["with" if annotation["suggestion_outcomes"].total() else "without"].append(seconds)
    store.update_statistics(
        title=title,
        labelled_count=len(dataset.labelled_tasks),
        unlabelled_count=len(dataset.unlabelled_tasks),
        can_audit=can_audit(dataset),
        pending_change_count=dataset.count_changes_since(state.round_fingerprints),
        train_every=train_every,
        queue_remaining_count=len(dataset.filter_unlabelled(state.queue)),
        example_counts={
            kind: {name: label_counts[kind, name] for _, name in schema.get_labels(kind)} for kind in ("event", "role")
        },
        suggestion_outcomes={outcome: outcomes[outcome] for outcome in OUTCOMES},
        lead_times={kind: (round(median(times), 1), len(times)) for kind, times in lead_times.items()},
        queue_preview=[task for task in previous.queue_preview if task.task_id in dataset.unlabelled_tasks],
        audit_results={
            task_id: result
            for task_id, result in previous.audit_results.items()
            if result.fingerprint == fingerprints.get(task_id)
        },
        agreement=_compute_agreement(dataset),
    )


def _compute_agreement(dataset: Dataset) -> Agreement:
    """F1 is symmetric, so either annotation of a pair can be the gold one."""
    groups = [
        [task.document, *task.other_documents] for task in dataset.labelled_tasks.values() if task.other_documents
    ]
    pairs = [pair for documents in groups for pair in combinations(documents, 2)]
    by_label = compute_scores(pairs).by_label
    event_types, roles = (
        {name: (round(counts.f1, 1), counts.gold + counts.predicted) for name, counts in sorted(by_label[key].items())}
        for key in ("trigger", "attached")
    )
    records = [
        describe_disagreement(first, disagreements[0])
        for first, second in pairs[-_MAX_DISAGREEMENTS:]
        if (disagreements := find_disagreements(first, second, symmetric=True))
    ]
    return Agreement(task_count=len(groups), event_types=event_types, roles=roles, disagreements=records[::-1])


def log_new_warnings(project_id: int, warnings: Mapping[int, list[str]], previous: Mapping[int, list[str]]) -> None:
    """Log the `warnings` of each task whose `previous` warnings differ."""
    task_ids_by_message: dict[str, list[str]] = defaultdict(list)
    for task_id, messages in warnings.items():
        for message in messages if messages != previous.get(task_id) else ():
            task_ids_by_message[message].append(str(task_id))
    for message, task_ids in task_ids_by_message.items():
        log.warning("Project %s, %s", project_id, format_warning_count(message, len(task_ids), task_ids))
