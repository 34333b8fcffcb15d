"""Writing the queue and the reserve to Label Studio.

A model version has one row for each task in the reserve. A new queue is appended to the current version with lower
scores, and the editor shows a task's newest row. Another version is served only once all its rows are imported.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from eventsift.data.segmentation import count_utf8_bytes
from eventsift.selection.base import ChunkScorer
from eventsift_backend import VERSION_PREFIX
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio import predictions
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.predictions import PredictionRow
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.model_cache import LoadedModel
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow import queue_reserve, task_queue
from eventsift_backend.workflow.background_task import BackgroundTask
from eventsift_backend.workflow.dataset import Dataset
from eventsift_backend.workflow.preannotation import Preannotation, preannotate_tasks

_SMALL_RESERVE_LENGTH = 300  # such a reserve is pre-annotated again with every queue
_MAX_BLOCKING_BYTES = 400_000  # a larger reserve is pre-annotated after the queue is served

ChunkScorerFactory = Callable[[ProjectStore, LoadedModel], ChunkScorer | None]


@dataclass
class QueuePublisher:
    """Publishes for `dataset`, which was parsed under `label_config`. The caller then selects the current version."""

    client: LabelStudioClient
    store: ProjectStore
    state: ProjectState
    options: ProjectOptions
    label_config: str
    dataset: Dataset
    load_model: Callable[[], LoadedModel]
    create_chunk_scorer: ChunkScorerFactory | None

    def needs_refill(self) -> bool:
        remaining_count = len(self.dataset.filter_unlabelled(self.state.queue))
        return task_queue.should_refill_queue(remaining_count, len(self.dataset.unlabelled_tasks), self.options)

    def publish_queue_if_stale(self) -> None:
        """Publish a queue if the current one is outdated, short or deleted."""
        store, state, options, dataset = self.store, self.state, self.options, self.dataset
        # Users can delete predictions, and no webhook reports it.
        for task_id in dataset.filter_unlabelled(state.queue)[:1]:
            if not predictions.list_scores(self.client, task_id, state.model_version):
                state.discard_version()
        compute_queue_digest = partial(task_queue.compute_queue_digest, state, options, self.label_config)
        if state.version_digest and compute_queue_digest() == state.queue_digest and not self.needs_refill():
            return
        model = self.load_model()
        scorer = self.create_chunk_scorer(store, model) if self.create_chunk_scorer and model.extractor else None
        queue = task_queue.build_queue(dataset, state, options, model.extractor, store.activity.start_stage, scorer)
        is_replaced = not options.reserve_size or self._is_version_stale()
        is_replaced = is_replaced or len(dataset.filter_unfinished(state.published_ids)) <= _SMALL_RESERVE_LENGTH
        reserve_ids = self._list_reserve_ids() if is_replaced else []
        sizes = accumulate(count_utf8_bytes(dataset.get_text(task_id)) for task_id in reserve_ids)
        if options.reserve_size and model.extractor and any(size > _MAX_BLOCKING_BYTES for size in sizes):
            is_replaced, reserve_ids = not state.version_digest, []
        preannotations = self._preannotate([*queue.task_ids, *reserve_ids])
        self._import_rows(preannotations, queue.task_ids, is_replaced)
        shown = [preannotations[task_id] for task_id in queue.task_ids]
        item_counts = sum(item.predicted_count for item in shown), sum(item.suggested_count for item in shown)
        state.record_published_queue(queue.task_ids, compute_queue_digest(), queue.pool_cursor, item_counts)
        store.save_state(state)
        store.update_statistics(queue_preview=queue.preview)

    def start_reserve_update(self) -> BackgroundTask[dict[int, Preannotation]] | None:
        """Start pre-annotating the reserve if it is stale, or its missing tasks if it is short."""
        if self._is_version_stale():
            task_ids = [*self.dataset.filter_unlabelled(self.state.queue), *self._list_reserve_ids()]
        elif queue_reserve.is_reserve_short(self.dataset, self.state, self.options):
            task_ids = [task_id for task_id in self._list_reserve_ids() if task_id not in self.state.published_ids]
        else:
            return None
        task_ids, progress = (
            list(dict.fromkeys(task_ids)),
            self.store.activity.start_stage("pre-annotating the reserve"),
        )
        arguments = self.dataset, task_ids, self.load_model().extractor, self._fetch_external_results(task_ids)
        return BackgroundTask(partial(preannotate_tasks, *arguments), progress)

    def finish_reserve_update(self, preannotations: Mapping[int, Preannotation]) -> None:
        """Import those `preannotations` whose tasks are still unfinished."""
        state, is_replaced = self.state, self._is_version_stale()
        current = {task_id: preannotations[task_id] for task_id in self.dataset.filter_unfinished(preannotations)}
        queue_ids = self.dataset.filter_unlabelled(state.queue) if is_replaced else []
        current |= self._preannotate([task_id for task_id in queue_ids if task_id not in current])
        self._import_rows(current, queue_ids, is_replaced)
        self.store.save_state(state)

    def _list_external_versions(self) -> list[str]:
        """Return the other sources' versions, while their predictions are shown instead of ours."""
        if not self.state.prefers_external:
            return []
        return predictions.list_external_versions(self.client, self.store.project_id)

    def _is_version_stale(self) -> bool:
        digest = queue_reserve.compute_version_digest(self.state, self.label_config, self._list_external_versions())
        return digest != self.state.version_digest or queue_reserve.is_version_model_outdated(self.state)

    def _list_reserve_ids(self) -> list[int]:
        predicted_ids = predictions.list_predicted_tasks(self.client, self.store.project_id, VERSION_PREFIX)
        return queue_reserve.list_reserve_ids(self.dataset, self.state, self.options, predicted_ids)

    def _fetch_external_results(self, task_ids: Sequence[int]) -> dict[int, list[Json]]:
        if not task_ids or not self._list_external_versions():
            return {}
        version = self.state.original_version
        return predictions.fetch_external_results(self.client, self.store.project_id, task_ids, version)

    def _preannotate(self, task_ids: Sequence[int]) -> dict[int, Preannotation]:
        task_ids, progress = list(dict.fromkeys(task_ids)), self.store.activity.start_stage("pre-annotating")
        external_results = self._fetch_external_results(task_ids)
        return preannotate_tasks(self.dataset, task_ids, self.load_model().extractor, external_results, progress)

    def _import_rows(self, preannotations: Mapping[int, Preannotation], queue_ids: list[int], is_new: bool) -> None:
        """Import `preannotations` under a new version or the current one, with `queue_ids` served first."""
        client, store, state = self.client, self.store, self.state
        store.activity.start_stage("publishing the queue")
        queue_number = state.reserve_queue_number()
        scores = dict(zip(queue_ids, queue_reserve.compute_queue_scores(len(queue_ids), queue_number), strict=True))
        rows = [
            PredictionRow(n, item.result, scores.get(n) or queue_reserve.compute_reserve_score(n, self.dataset, state))
            for n, item in preannotations.items()
        ]
        self._delete_unpublished_versions()
        external_versions = self._list_external_versions()
        version = state.reserve_version() if is_new else state.model_version
        store.save_state(state)
        try:
            refused_count = predictions.import_predictions(client, store.project_id, version, rows)
        except LabelStudioError:
            with suppress(LabelStudioError):  # the next attempt tries again
                self._delete_unpublished_versions()
            raise
        if is_new:
            digest = queue_reserve.compute_version_digest(state, self.label_config, external_versions)
            state.record_published_version(digest, bool(external_versions))
        state.record_published_rows(preannotations)
        if refused_count:
            state.record_failure(
                f"Label Studio refused {refused_count} pre-annotations that do not match the label config. "
                "Their tasks are served without one."
            )

    def _delete_unpublished_versions(self) -> None:
        for version in self.state.list_unpublished_versions():
            predictions.delete_version(self.client, self.store.project_id, version)
        self.state.release_unpublished_versions()
