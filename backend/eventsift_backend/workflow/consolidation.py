"""When a project consolidates, on which texts, and whether the resulting model is promoted."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from eventsift.data.document import Document
from eventsift.data.duplicates import filter_near_duplicates
from eventsift.data.segmentation import count_utf8_bytes
from eventsift.training.schedule import MAX_POOL_BYTES, can_consolidate, is_consolidation_due
from eventsift.utils.process_setup import release_memory
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import ConsolidationPlan, ProjectState, compute_digest
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.storage.round_record import RoundRecord
from eventsift_backend.workflow import training_round
from eventsift_backend.workflow.consolidator import ConsolidationJob
from eventsift_backend.workflow.dataset import Dataset

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

log = logging.getLogger(__name__)

_MAX_DOWNLOADED_TEXTS = 1000


def update_plan(store: ProjectStore, state: ProjectState, dataset: Dataset, options: ProjectOptions) -> None:
    """In `state`, end a run that failed, drop one that is outdated, and plan one that is due."""
    minutes = options.consolidation_minutes
    digest = compute_digest(state.schema_digest, state.options_digest, options.held_out_share, minutes)
    is_allowed = minutes > 0 and bool(state.promoted_rounds)
    is_allowed = is_allowed and not training_round.is_reconfigured(state, dataset.config.schema, options)
    if plan := state.consolidation:
        if error := store.get_consolidation_files(plan).load_progress().error:
            log.error("Project %s: consolidation failed. %s", store.project_id, error)
            state.record_failure(f"Learning from the pool failed, and is retried after more labels. {error}")
            state.end_consolidation()
        elif not is_allowed or plan.digest != digest:
            state.set_consolidation(None)
    is_due = is_consolidation_due(state.unconsolidated_change_count, state.consolidated_task_count)
    if is_allowed and is_due and not state.consolidation:
        documents = list(restrict_to_last_round(dataset, state).training_documents.values())
        if can_consolidate(documents, map(dataset.get_text, _list_pool_ids(dataset, state.seed))):
            state.set_consolidation(ConsolidationPlan(minutes=minutes, digest=digest))
    if state.consolidation != plan:
        store.save_state(state)
        store.prune(state)


def restrict_to_last_round(dataset: Dataset, state: ProjectState) -> Dataset:
    """Remove the training documents that the last round did not read: the next one needs them to be unseen."""
    fingerprints = dataset.fingerprints
    documents = {
        n: d for n, d in dataset.training_documents.items() if state.round_fingerprints.get(n) == fingerprints[n]
    }
    return replace(dataset, training_documents=documents)


def _list_pool_ids(dataset: Dataset, seed: int) -> list[int]:
    pool_ids = sorted(dataset.unlabelled_tasks.keys() - dataset.held_out_ids)
    Random(seed).shuffle(pool_ids)
    return pool_ids[: _MAX_DOWNLOADED_TEXTS if dataset.config.text_is_url else None]


def sample_pool(dataset: Dataset, seed: int, test_documents: Sequence[Document] = ()) -> list[str]:
    """Return random unlabelled texts, without held-out ones and the near-duplicates of those or of `test_documents`."""
    documents, byte_count = [], 0
    for text in map(dataset.get_text, _list_pool_ids(dataset, seed)):
        documents.append(Document(text))
        if (byte_count := byte_count + count_utf8_bytes(text)) >= MAX_POOL_BYTES:
            break
    # Unlabelled held-out texts are not downloaded for this comparison alone.
    held_out_ids = dataset.held_out_documents if dataset.config.text_is_url else dataset.held_out_ids & {*dataset.tasks}
    references = [*map(dataset.get_text, held_out_ids), *(document.text for document in test_documents)]
    return [document.text for document in filter_near_duplicates(documents, references)]


def create_job(store: ProjectStore, state: ProjectState, plan: ConsolidationPlan, dataset: Dataset) -> ConsolidationJob:
    documents = list(restrict_to_last_round(dataset, state).training_documents.values())
    return ConsolidationJob(store, plan, documents, partial(sample_pool, dataset, plan.seed))


def finish_run(
    store: ProjectStore,
    state: ProjectState,
    plan: ConsolidationPlan,
    dataset: Dataset,
    serving: "Extractor",
    progress: ProgressCallback,
) -> tuple[RoundRecord, "Extractor"]:
    """Train the model of the run `plan` on the labels that it missed, and compare it with `serving`."""
    from eventsift.extractor import Extractor
    from eventsift.training.pipeline import TrainingOptions, train_extractor

    started_at, dataset = time.monotonic(), restrict_to_last_round(dataset, state)
    documents = list(dataset.training_documents.values())
    extractor = Extractor.load(store.get_consolidation_files(plan).model_directory)
    if extractor.training_fingerprints != {document.compute_fingerprint() for document in documents}:
        options = TrainingOptions(extractor.encoder_name, plan.seed)
        extractor = train_extractor(documents, dataset.config.schema, options, extractor, progress)
        release_memory()
    record, _ = training_round.evaluate_round(
        state.next_round_number, dataset, extractor, serving, started_at, is_consolidation=True
    )
    return record, extractor
