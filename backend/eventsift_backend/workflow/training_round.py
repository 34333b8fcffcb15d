"""The parts of a training round: its preconditions, training, evaluation and promotion."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.evaluation.intervals import (
    compute_quality_gain,
    count_matches_per_task,
    estimate_scores,
    is_significantly_worse,
)
from eventsift.evaluation.metrics import collect_scored_items, compute_scores
from eventsift.utils.process_setup import release_memory
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import ProjectState, compute_digest, hash_text
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.storage.round_record import RoundRecord, RoundStatus
from eventsift_backend.workflow.dataset import Dataset

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

log = logging.getLogger(__name__)

_ATTEMPTS_BEFORE_BACKOFF = 2
_INITIAL_BACKOFF, _MAX_BACKOFF = timedelta(seconds=30), timedelta(minutes=30)


def compute_schema_digest(schema: Schema) -> str:
    return hash_text(f"({schema.to_digest_text()},)")


def compute_options_digest(options: ProjectOptions) -> str:
    """Hash those `options` whose change rules out a warm start."""
    start_from = [options.start_from] if options.start_from else []
    return compute_digest(options.encoder, options.ignore_before, options.ignore_annotators, *start_from)


def is_reconfigured(state: ProjectState, schema: Schema, options: ProjectOptions) -> bool:
    """Return whether `schema` or `options` differ from those of the last round."""
    digests = compute_schema_digest(schema), compute_options_digest(options)
    return bool(state.rounds) and (state.schema_digest, state.options_digest) != digests


def is_in_backoff(state: ProjectState) -> bool:
    """Exponential backoff keeps a round that always fails from occupying the machine."""
    if state.attempt_count < _ATTEMPTS_BEFORE_BACKOFF or state.last_attempt_at is None:
        return False
    backoff = min(_INITIAL_BACKOFF * 2 ** min(state.attempt_count - _ATTEMPTS_BEFORE_BACKOFF, 10), _MAX_BACKOFF)
    return datetime.now(UTC) < state.last_attempt_at + backoff


def train_model(
    dataset: Dataset,
    options: ProjectOptions,
    seed: int,
    previous: "Extractor | None",
    pool_texts: Sequence[str],
    progress: ProgressCallback,
) -> "Extractor":
    """Train on `dataset`, starting from `previous`, which is modified. `pool_texts` help to detect the language."""
    from eventsift.training.pipeline import TrainingOptions, train_extractor

    start_from = Path(options.start_from) if options.start_from else None
    training_options = TrainingOptions(options.encoder, seed, start_from=start_from)
    documents = list(dataset.training_documents.values())
    release_memory()
    try:
        return train_extractor(documents, dataset.config.schema, training_options, previous, progress, pool_texts)
    finally:
        release_memory()


def evaluate_round(
    number: int,
    dataset: Dataset,
    extractor: "Extractor",
    baseline: "Extractor | None",
    started_at: float,
    is_consolidation: bool = False,
) -> tuple[RoundRecord, list[tuple[Document, Document]]]:
    """Compare `extractor` with `baseline` on the held-out tasks. Also return its (gold, predicted) pairs."""
    unseen = dataset.list_unseen_documents()
    texts, is_sampled = [document.text for document in unseen], [int(d.id) in dataset.sample_ids for d in unseen]
    pairs = list(zip(unseen, extractor.predict(texts), strict=True))
    counts, gain, is_rejected = count_matches_per_task(pairs), None, False
    sampled_pairs = list(compress(pairs, is_sampled))
    if baseline and unseen:
        # Two models can be compared on any unseen tasks. Only a score for the pool needs a random sample.
        baseline_counts = count_matches_per_task(zip(unseen, baseline.predict(texts), strict=True))
        if is_consolidation:  # it adds no labels, so rejecting it loses none
            is_rejected = compute_quality_gain(counts, baseline_counts) < 0
        else:
            is_rejected = is_significantly_worse(counts, baseline_counts)
        gain = compute_quality_gain(counts[is_sampled], baseline_counts[is_sampled]) if sampled_pairs else None
    training_documents = dataset.training_documents.values()
    record = RoundRecord(
        number=number,
        finished_at=datetime.now(UTC),
        duration_seconds=round(time.monotonic() - started_at, 1),
        encoder=extractor.encoder_name,
        training_task_count=len(training_documents),
        training_event_count=sum(len(collect_scored_items(document)["trigger"]) for document in training_documents),
        held_out_task_count=len(sampled_pairs),
        duplicate_task_count=len(dataset.held_out_documents) - len(unseen),
        unsampled_task_count=len(unseen) - len(sampled_pairs),
        scores=compute_scores(sampled_pairs).to_json() if sampled_pairs else None,
        estimates=estimate_scores(counts[is_sampled]) if sampled_pairs else {},
        quality_gain=gain,
        is_consolidation=is_consolidation,
        status=RoundStatus.REJECTED if is_rejected else RoundStatus.PROMOTED,
    )
    return record, pairs


def commit_round(
    store: ProjectStore, state: ProjectState, record: RoundRecord, dataset: Dataset, options: ProjectOptions
) -> None:
    """Add `record`, whose model is saved already, to `state`, and save that."""
    digests = compute_schema_digest(dataset.config.schema), compute_options_digest(options)
    state.complete_round(
        record, state.round_fingerprints if record.is_consolidation else dataset.fingerprints, *digests
    )
    if record.is_consolidation:
        state.end_consolidation()
    elif record.status is RoundStatus.REJECTED:
        state.record_failure(
            f"The model of round {record.number} scored {-(record.quality_gain or 0):.0f} points below the serving "
            "model, and was not promoted. Check the latest annotations and the likely label errors."
        )
    store.save_state(state)
    store.prune(state)
    outcome = f"It is {record.status}. Too few held-out events count for a score."
    if record.has_score:
        estimates = record.estimates
        scores = f"trigger F1 {estimates['trigger'].value:.1f}, argument F1 {estimates['argument'].value:.1f}"
        outcome = f"On {record.held_out_task_count} held-out tasks: {scores}. It is {record.status}."
    summary = "learned from the pool" if record.is_consolidation else f"took {record.duration_seconds:.0f} s"
    log.info("Project %s: round %s %s. %s", store.project_id, record.number, summary, outcome)


def apply_rollback(store: ProjectStore, state: ProjectState) -> None:
    """Promote the round that a pending request in `store` names. The next round starts from its model."""
    if (number := store.requests.get_rollback_round()) is None:
        return
    if number in store.list_restorable_rounds(state):
        state.roll_back_to(number)
        store.save_state(state)
        log.info("Project %s: rolled back to the model of round %s.", store.project_id, number)
    store.requests.complete_rollback(number)


def roll_back_before(store: ProjectStore, state: ProjectState, timestamp: datetime) -> None:
    """Promote the last restorable round that had read its data by `timestamp`, and request a round from it."""
    restorable = store.list_restorable_rounds(state)
    for record in reversed(state.promoted_rounds):
        if record.number in restorable and record.finished_at - timedelta(seconds=record.duration_seconds) < timestamp:
            state.roll_back_to(record.number)
            break
    store.requests.request_training()
