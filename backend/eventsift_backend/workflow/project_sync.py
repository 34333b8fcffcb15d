"""The order of the steps that bring one connected project up to date."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from eventsift.errors import CheckpointError, EventsiftError
from eventsift_backend.errors import describe_error
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.config_parser import LabelConfig, parse_config
from eventsift_backend.label_studio.import_guard import ImportGuardedClient
from eventsift_backend.label_studio.task_cache import TaskCache
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.disk_space import ensure_disk_space
from eventsift_backend.storage.model_cache import LoadedModel, ModelCache
from eventsift_backend.storage.pending_requests import ACCEPT_UNREVIEWED, RESUME_QUEUE
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.storage.round_record import RoundRecord, RoundStatus
from eventsift_backend.workflow import consolidation, label_audit, project_settings, review_check, training_round
from eventsift_backend.workflow.background_task import BackgroundTask
from eventsift_backend.workflow.consolidator import Consolidator
from eventsift_backend.workflow.dataset import Dataset, build_dataset
from eventsift_backend.workflow.external_comparison import compute_external_savings
from eventsift_backend.workflow.queue_publisher import ChunkScorerFactory, QueuePublisher
from eventsift_backend.workflow.statistics import log_new_warnings, update_statistics

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

log = logging.getLogger(__name__)

_LANGUAGE_SAMPLE_SIZE = 200


@dataclass
class ProjectSync:
    """One pass over a project. During a long computation, the queue is checked every `poll_seconds`."""

    client: ImportGuardedClient
    store: ProjectStore
    state: ProjectState
    project: Json
    options: ProjectOptions
    task_cache: TaskCache
    model_cache: ModelCache
    create_chunk_scorer: ChunkScorerFactory | None
    consolidator: Consolidator
    poll_seconds: float

    @property
    def _config(self) -> LabelConfig:
        return parse_config(self.project["label_config"])

    def run(self) -> None:
        """Apply users' requests, and then run whichever are due of a round, a consolidation, a queue and an audit."""
        store, state, requests = self.store, self.state, self.store.requests
        self._apply_user_requests()
        may_train = requests.has_unclaimed_training() or not training_round.is_in_backoff(state)
        is_forced = may_train and self._claim_forced_round()
        dataset = self._sync_dataset()
        if may_train and requests.has_unclaimed_training():  # the review check may have withdrawn a model
            is_forced, dataset = self._claim_forced_round(), self._sync_dataset()
        if may_train and dataset.training_documents and (is_forced or self._has_enough_changes(dataset)):
            self._refill_queue(dataset)
            try:
                self._run_round(dataset)
            except Exception as error:
                state.fail_round(describe_error(error))
                self._publish_queue_if_stale(dataset)  # annotators still need a queue, from the last good model
                raise
            requests.complete_training()
            dataset = self._resync_dataset()
            project_settings.record_manual_changes(self.client, self.project, state)  # our model may have won
        elif may_train:
            state.reset_attempts()
            if requests.complete_training():
                log.info("Project %s: there are no annotations to train on yet.", store.project_id)
        if not state.attempt_count:
            self._advance_consolidation(dataset)
        self._publish_queue_if_stale(dataset)
        dataset = self._update_reserve(dataset)
        if not state.attempt_count:
            was_requested = requests.has_audit()
            try:
                self._run_audit_if_due(dataset, was_requested)
            except SystemExit:  # a worker that is stopped leaves the request to the next one
                if was_requested:
                    requests.request_audit()
                raise

    def _claim_forced_round(self) -> bool:
        """Return whether a request or a changed configuration demands a round."""
        is_reconfigured = training_round.is_reconfigured(self.state, self._config.schema, self.options)
        if is_forced := self.store.requests.claim_training() or is_reconfigured:
            # Renaming a label rewrites annotations without changing their timestamps.
            self.state.invalidate_task_caches()
        return is_forced

    def _apply_user_requests(self) -> None:
        store, state = self.store, self.state
        training_round.apply_rollback(store, state)
        project_settings.record_manual_changes(self.client, self.project, state)
        for action, apply_action in (
            (RESUME_QUEUE, partial(project_settings.resume_queue, self.client, self.project, state)),
            (ACCEPT_UNREVIEWED, state.accept_unreviewed_annotations),
        ):
            if store.requests.has_action(action):
                apply_action()
                store.save_state(state)
                store.requests.complete_action(action)

    def _sync_dataset(self, checks_reviews: bool = True) -> Dataset:
        """Fetch the changed tasks, and record the resulting split and statistics."""
        self.task_cache.refresh(self.project, self.state.cache_generation)
        if checks_reviews:
            review_check.exclude_unreviewed(self.store, self.state, self.task_cache.tasks, self._count_suggested_events)
        dataset = build_dataset(self.task_cache.tasks, self._config, self.client, self.options, self.state)
        self.state.record_dataset(dataset.held_out_ids, dataset.config.schema.get_labels(), dataset.label_added_times)
        self.state.record_sample(dataset.sample_ids)
        self._record_statistics(dataset)
        return dataset

    def _count_suggested_events(self, task_ids: Sequence[int]) -> dict[int, int]:
        if not task_ids or not (extractor := self._load_model_and_retire_damaged().extractor):
            return {}
        suggestions = extractor.suggest(self.task_cache.tasks[n].read_text(self._config, self.client) for n in task_ids)
        return {task_id: len(document.events) for task_id, document in zip(task_ids, suggestions, strict=True)}

    def _resync_dataset(self, checks_reviews: bool = True) -> Dataset:
        self.project = self.client.get_project(self.store.project_id)
        return self._sync_dataset(checks_reviews)

    def _record_statistics(self, dataset: Dataset) -> None:
        warnings = dataset.collect_warnings()
        log_new_warnings(self.store.project_id, warnings, self.state.task_warnings)
        self.state.record_task_warnings(warnings)
        update_statistics(self.store, dataset, self.state, self.project["title"] or "", self.options.train_every)

    def _has_enough_changes(self, dataset: Dataset) -> bool:
        return dataset.count_changes_since(self.state.round_fingerprints) >= self.options.train_every

    def _load_model_and_retire_damaged(self) -> LoadedModel:
        """Return the serving model. Mark each newer one that failed to load as damaged, and request a round."""
        model = self.model_cache.get_model(self.store, self.state, self._config.schema)
        for record in self.state.promoted_rounds:
            if self.store.get_model_directory(record.number) in model.load_errors:
                self.state.mark_round_damaged(record.number)
                self.store.requests.request_training()
        for directory, message in model.load_errors.items():
            if self.state.start_from and directory == Path(self.state.start_from):
                raise CheckpointError(message)
        return model

    def _create_publisher(self, dataset: Dataset) -> QueuePublisher:
        inputs = self.options, self.project["label_config"], dataset
        load_model = self._load_model_and_retire_damaged
        return QueuePublisher(self.client, self.store, self.state, *inputs, load_model, self.create_chunk_scorer)

    def _sync_settings(self, has_published: bool) -> None:
        if has_published:  # a user may have changed the settings meanwhile
            self.client.wait_for_imports()
            latest = self.client.get_project(self.store.project_id)
            self.project |= {name: latest[name] for name in ("sampling", "model_version")}
        project_settings.record_manual_changes(self.client, self.project, self.state)
        project_settings.apply_expected_settings(self.client, self.project, self.state, self.options.prioritize)
        self.store.save_state(self.state)

    def _refill_queue(self, dataset: Dataset) -> None:
        if self._create_publisher(dataset).needs_refill():
            self._publish_queue_if_stale(dataset)

    def _publish_queue_if_stale(self, dataset: Dataset) -> None:
        queue_count = self.state.queue_count
        if not self.state.deferred_to_version:
            self._create_publisher(dataset).publish_queue_if_stale()
        self._sync_settings(has_published := self.state.queue_count != queue_count)
        if has_published:
            self._record_statistics(dataset)

    def _update_reserve(self, dataset: Dataset) -> Dataset:
        """Return the latest dataset, as this can take minutes."""
        if self.state.deferred_to_version or not (update := self._create_publisher(dataset).start_reserve_update()):
            return dataset
        label_config = self.project["label_config"]
        with update:
            while not update.wait(self.poll_seconds):
                self._maintain_queue()
            dataset = self._resync_dataset()
            if self.project["label_config"] == label_config:  # otherwise the next synchronization starts again
                self._create_publisher(dataset).finish_reserve_update(update.get_result())
        self._sync_settings(has_published=True)
        return dataset

    def _maintain_queue(self) -> Dataset | None:
        """Refill the queue during a long computation. An error must not abort that; a lasting one is raised later."""
        dataset = None
        with suppress(EventsiftError, OSError):
            # Reviews are checked afterwards, when the model that is being trained can be withdrawn too.
            self._refill_queue(dataset := self._resync_dataset(checks_reviews=False))
        return dataset

    def _run_round(self, dataset: Dataset) -> None:
        store, state, options, started_at = self.store, self.state, self.options, time.monotonic()
        number = state.next_round_number
        log.info("Project %s: round %s trains on %s tasks.", store.project_id, number, len(dataset.training_documents))
        # Each attempt has another seed, which may avoid a NaN loss.
        seed = state.seed + number + 1000 * state.attempt_count
        state.begin_round()
        store.save_state(state)  # before the work, so that a round that kills its worker counts as an attempt
        ensure_disk_space(store, state)
        serving = self._load_model_and_retire_damaged().extractor
        # Under other options, the serving model is neither a warm start nor a baseline.
        is_comparable = not state.rounds or state.options_digest == training_round.compute_options_digest(options)
        baseline = serving if is_comparable else None
        if baseline:
            label_audit.audit_new_tasks(store, dataset, state, baseline)
        external_savings = compute_external_savings(dataset, state, baseline) if baseline else []
        # Under its own schema, so that training can detect renamed labels.
        stored = self.model_cache.get_model(store, state).extractor if baseline and state.promoted_rounds else None
        previous = stored.copy() if stored else None
        pool_ids = islice(dataset.unlabelled_tasks, 0 if previous else _LANGUAGE_SAMPLE_SIZE)
        train = partial(
            training_round.train_model, dataset, options, seed, previous, [*map(dataset.get_text, pool_ids)]
        )
        with BackgroundTask(train, store.activity.start_stage("training")) as training:
            while not training.wait(self.poll_seconds):
                self._maintain_queue()
            extractor = training.get_result()

        store.activity.start_stage("scoring the new model")
        record, pairs = training_round.evaluate_round(number, dataset, extractor, baseline, started_at)
        self._commit_round(record, extractor, dataset, external_savings)
        if record.status is RoundStatus.PROMOTED:
            label_audit.record_audit_results(store, dataset, pairs)

    def _commit_round(
        self, record: RoundRecord, extractor: "Extractor", dataset: Dataset, external_savings: Sequence[float] = ()
    ) -> None:
        self.store.activity.start_stage("saving the new model")
        extractor.save(directory := self.store.get_model_directory(record.number))
        self.state.record_external_savings(external_savings)
        training_round.commit_round(self.store, self.state, record, dataset, self.options)
        if record.status is RoundStatus.PROMOTED:
            self.model_cache.put_model(self.store, directory, extractor)

    def _advance_consolidation(self, dataset: Dataset) -> None:
        """Start or update the background run, or make a round of its result. A failure does not affect the queue."""
        store, state = self.store, self.state
        consolidation.update_plan(store, state, dataset, self.options)
        if not (plan := state.consolidation):
            return
        files = store.get_consolidation_files(plan)
        if not files.model_directory.exists():
            self.consolidator.submit_job(consolidation.create_job(store, state, plan, dataset))
        elif (serving := self._load_model_and_retire_damaged().extractor) and files.begin_attempt():
            finish_run = partial(consolidation.finish_run, store, state, plan, dataset, serving)
            try:
                ensure_disk_space(store, state)
                with BackgroundTask(finish_run, store.activity.start_stage("completing the consolidation")) as task:
                    while not task.wait(self.poll_seconds):
                        self._maintain_queue()
                    self._commit_round(*task.get_result(), dataset)
            except Exception as error:
                files.update_progress(error=describe_error(error))

    def _run_audit_if_due(self, dataset: Dataset, was_requested: bool) -> None:
        """Run a full audit. One that was not requested is cancelled as soon as a round is due."""
        store, state = self.store, self.state
        audited_count = store.load_statistics().audited_task_count
        if was_requested:
            store.requests.clear_audit()
        if not label_audit.can_audit(dataset):
            return
        if not was_requested and not label_audit.is_audit_due(dataset, state, audited_count):
            return
        store.save_state(state)
        # Recorded first, so that an audit that fails is not retried forever.
        store.update_statistics(audited_task_count=len(dataset.training_documents))
        encoder = state.rounds[-1].encoder if state.rounds else self.options.encoder
        cross_validate = partial(label_audit.cross_validate, dataset, encoder)
        with BackgroundTask(cross_validate, store.activity.start_stage("checking the labels")) as audit:
            while not audit.wait(self.poll_seconds):
                latest = self._maintain_queue() or dataset
                if not was_requested and (store.requests.has_unclaimed_training() or self._has_enough_changes(latest)):
                    store.update_statistics(audited_task_count=audited_count)
                    return
            label_audit.record_audit_results(store, dataset, audit.get_result())
