"""Which tasks a queue contains, in what order, and when it is replaced. Nothing here writes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eventsift.data.segmentation import count_utf8_bytes
from eventsift.selection.base import ChunkScorer
from eventsift.selection.registry import StrategySpec, select_texts
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import HELD_OUT_SALT, POOL_ORDER_SALT, ProjectState, compute_digest
from eventsift_backend.storage.project_statistics import QueuedTask
from eventsift_backend.workflow.dataset import Dataset
from eventsift_backend.workflow.excerpts import build_excerpt

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

# A prefilter passes a sixth of the pool to the model. Strategies without one get that much of `pool_bytes`.
_UNFILTERED_POOL_SHARE = 1 / 6
_MIN_CANDIDATES_PER_PICK = 2
_MAX_CANDIDATES_PER_PICK = 32  # if texts must be downloaded, or there is no model
_PREVIEW_LENGTH = 60


class TaskQueue(NamedTuple):
    task_ids: list[int]
    preview: list[QueuedTask]
    pool_cursor: int


def compute_queue_digest(state: ProjectState, options: ProjectOptions, label_config: str) -> str:
    """Hash the inputs whose change makes a queue stale."""
    queue_options = options.prioritize, options.strategy, options.held_out_share, options.start_from
    return compute_digest([record.number for record in state.promoted_rounds[-1:]], queue_options, label_config)


def should_refill_queue(remaining_count: int, unlabelled_count: int, options: ProjectOptions) -> bool:
    """Return whether under half of the queue remains while there are unlabelled tasks outside it."""
    return options.prioritize and remaining_count < min(options.queue_size / 2, unlabelled_count)


def build_queue(
    dataset: Dataset,
    state: ProjectState,
    options: ProjectOptions,
    extractor: "Extractor | None",
    start_stage: Callable[[str], ProgressCallback],
    chunk_scorer: ChunkScorer | None = None,
) -> TaskQueue:
    """Select tasks from `dataset` with `extractor`. `start_stage` reports progress."""
    if not options.prioritize:
        return TaskQueue([], [], state.pool_cursor)
    rng = np.random.default_rng([state.seed, state.queue_count])
    held_out_ids = dataset.filter_unlabelled(dataset.held_out_ids)
    held_out_ids.sort(key=lambda task_id: state.hash_task_id(task_id, HELD_OUT_SALT))
    pool_ids = [task_id for task_id in dataset.unlabelled_tasks if task_id not in dataset.held_out_ids]
    size = min(options.queue_size, len(dataset.unlabelled_tasks))
    pick_count = min(max(round(size * (1 - options.held_out_share)), size - len(held_out_ids)), len(pool_ids))

    candidate_ids = _take_candidates(pool_ids, pick_count, dataset, state, options, has_model=extractor is not None)
    picks = select_texts(
        list(map(dataset.get_text, candidate_ids)),
        pick_count,
        extractor,
        options.strategy,
        int(rng.integers(2**31)),
        labelled=list(dataset.training_documents.values()),
        event_types=dataset.config.schema.event_types,
        progress=start_stage("ranking the pool"),
        chunk_scorer=chunk_scorer,
    )
    salient_spans = {candidate_ids[pick.pool_index]: pick.salient_spans for pick in picks}
    order = list(salient_spans)

    # Evenly spaced from a random offset, so that every part of the queue has its share.
    held_out_ids, offset = held_out_ids[: size - pick_count], rng.random()
    for index, task_id in enumerate(held_out_ids):
        order.insert(int((index + offset) * size / len(held_out_ids)), task_id)
    preview = [
        QueuedTask(
            task_id=task_id,
            is_held_out=task_id in dataset.held_out_ids,
            excerpt=build_excerpt(dataset.get_text(task_id), salient_spans.get(task_id, ())),
        )
        for task_id in order[:_PREVIEW_LENGTH]
    ]
    cursor = state.hash_task_id(candidate_ids[-1], POOL_ORDER_SALT) if candidate_ids else state.pool_cursor
    return TaskQueue(order, preview, cursor)


def _take_candidates(
    pool_ids: list[int],
    pick_count: int,
    dataset: Dataset,
    state: ProjectState,
    options: ProjectOptions,
    has_model: bool,
) -> list[int]:
    """Take tasks in a fixed random order that starts after the pool cursor, so that each is eventually ranked."""
    uses_prefilter = StrategySpec.parse(options.strategy).uses_prefilter
    byte_budget = options.pool_bytes * (1 if uses_prefilter else _UNFILTERED_POOL_SHARE)
    limit = pick_count * _MAX_CANDIDATES_PER_PICK if dataset.config.text_is_url or not has_model else len(pool_ids)
    hashes = {task_id: state.hash_task_id(task_id, POOL_ORDER_SALT) for task_id in pool_ids}
    order = sorted(pool_ids, key=lambda task_id: (hashes[task_id] <= state.pool_cursor, hashes[task_id]))
    candidate_ids: list[int] = []
    for task_id in order[:limit]:
        if byte_budget <= 0 and len(candidate_ids) >= pick_count * _MIN_CANDIDATES_PER_PICK:
            break
        candidate_ids.append(task_id)
        byte_budget -= count_utf8_bytes(dataset.get_text(task_id)) + 1
    return candidate_ids
