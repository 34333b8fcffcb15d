"""The search for label errors. An annotation is compared only with a model that did not train on it."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from eventsift.data.document import Document
from eventsift.evaluation.disagreements import find_disagreements
from eventsift.evaluation.label_errors import LabelErrorScorer
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_statistics import AuditResult
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.dataset import Dataset
from eventsift_backend.workflow.excerpts import describe_disagreement

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

MIN_TASKS_FOR_AUDIT = 100
_IDLE_PERIOD = timedelta(minutes=20)
_MAX_TASKS_PER_ROUND = 200
_MAX_RECORDS_PER_TASK = 5


def record_audit_results(store: ProjectStore, dataset: Dataset, pairs: Iterable[tuple[Document, Document]]) -> None:
    """Store the disagreement patterns of the (annotation, prediction) `pairs`, and each one's likeliest errors."""
    statistics = store.load_statistics()
    results = dict(statistics.audit_results)
    audited = {int(gold.id): (gold, find_disagreements(gold, predicted)) for gold, predicted in pairs}
    patterns = {task_id: result.patterns for task_id, result in results.items()}
    patterns |= {task_id: [item.pattern for item in items] for task_id, (_, items) in audited.items()}
    scorer = LabelErrorScorer(patterns.values(), statistics.count_examples(), statistics.labelled_count)
    for task_id, (document, items) in audited.items():
        ranked = sorted(items, key=scorer.score_disagreement, reverse=True)
        records = [describe_disagreement(document, item) for item in ranked[:_MAX_RECORDS_PER_TASK]]
        results[task_id] = AuditResult(
            fingerprint=dataset.labelled_tasks[task_id].fingerprint,
            patterns=[item.pattern for item in ranked],
            top_disagreement=records[0] if records else None,
            other_disagreements=records[1:],
        )
    store.update_statistics(audit_results=results)


def audit_new_tasks(store: ProjectStore, dataset: Dataset, state: ProjectState, extractor: "Extractor") -> None:
    """Compare the training tasks that no round has seen with the predictions of `extractor`."""
    new_ids = [task_id for task_id in dataset.training_documents if task_id not in state.round_fingerprints]
    documents = [dataset.training_documents[task_id] for task_id in new_ids[-_MAX_TASKS_PER_ROUND:]]
    predictions = extractor.predict([document.text for document in documents])
    record_audit_results(store, dataset, zip(documents, predictions, strict=True))


def can_audit(dataset: Dataset) -> bool:
    return len(dataset.training_documents) >= MIN_TASKS_FOR_AUDIT


def is_audit_due(dataset: Dataset, state: ProjectState, audited_task_count: int) -> bool:
    """A full audit trains two models, so it waits for an idle project with twice `audited_task_count` tasks."""
    if not state.rounds or len(dataset.training_documents) < 2 * audited_task_count:
        return False
    last_change_at = max(state.rounds[-1].finished_at, *(task.modified_at for task in dataset.labelled_tasks.values()))
    return datetime.now(UTC) - last_change_at > _IDLE_PERIOD


def cross_validate(
    dataset: Dataset, encoder: str | None, progress: ProgressCallback
) -> list[tuple[Document, Document]]:
    """Return each training document of `dataset` with its out-of-fold prediction."""
    from eventsift.training.cross_validation import predict_out_of_fold
    from eventsift.training.pipeline import TrainingOptions

    documents = list(dataset.training_documents.values())
    predictions = predict_out_of_fold(documents, dataset.config.schema, TrainingOptions(encoder), progress)
    return list(zip(documents, predictions, strict=True))
