"""The worker's job: lock a project, check its connection, synchronize it and record any failure.

What to do is derived from Label Studio and the stored state, never from a webhook, so the job is idempotent.
"""

import logging
import traceback
from contextlib import suppress
from functools import lru_cache

from filelock import Timeout

from eventsift.errors import EventsiftError
from eventsift_backend.errors import LabelStudioError, describe_error
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio import connection as connections
from eventsift_backend.label_studio.import_guard import ImportGuardedClient
from eventsift_backend.label_studio.task_cache import TaskCache
from eventsift_backend.label_studio.webhooks import find_webhook, read_stored_settings, release_webhooks, sync_webhook
from eventsift_backend.settings import Settings
from eventsift_backend.storage.model_cache import ModelCache
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore, get_project_key
from eventsift_backend.workflow.consolidator import Consolidator
from eventsift_backend.workflow.project_sync import ProjectSync
from eventsift_backend.workflow.queue_publisher import ChunkScorerFactory

log = logging.getLogger(__name__)

_MAX_CACHED_PROJECTS = 32


class Reconciler:
    """One for each worker process: it holds the caches. `create_chunk_scorer` distributes the scoring of a pool."""

    def __init__(self, settings: Settings, create_chunk_scorer: ChunkScorerFactory | None = None) -> None:
        self.settings, self._create_chunk_scorer = settings, create_chunk_scorer
        self.client = ImportGuardedClient.from_settings(settings)
        self.model_cache = ModelCache(max_projects=1)  # two large models would leave too little memory for training
        self.consolidator = Consolidator(settings.model_dir)
        self._get_task_cache = lru_cache(_MAX_CACHED_PROJECTS)(
            lambda key, project_id: TaskCache(self.client, project_id)
        )

    def reconcile_project(self, key: str) -> None:
        """Bring the project `key` up to date, unless another worker has locked it.

        A failure is logged and stored, and the next webhook or timer tick retries. Raise StoreError or OSError only
        if the state itself cannot be loaded or saved.
        """
        store = ProjectStore(self.settings.model_dir, key)
        with suppress(Timeout), store.get_lock():
            state = store.load_state()
            if interrupted_activity := store.activity.read():
                state.record_interruption(interrupted_activity.describe_interruption())
                store.prune(state)
            store.activity.start_stage("reading Label Studio")
            try:
                self._sync_project(store, state)
                state.set_current_error(state.round_error if state.connected else None)
            except Exception as error:
                if (message := describe_error(error)) != state.current_error:
                    frames = [] if isinstance(error, EventsiftError) else traceback.format_tb(error.__traceback__)
                    log.error("Project %s: %s", store.project_id, f"{message}\n{''.join(frames)}".rstrip())
                    state.record_failure(message)
                state.set_current_error(message)
            finally:
                store.activity.clear()
            store.save_state(state)

    def _sync_project(self, store: ProjectStore, state: ProjectState) -> None:
        client, project = self.client, self._find_project(store)
        connection = project and connections.find_connection(client, store.project_id, state.version_prefix)
        if not project or not connection:
            self._disconnect_project(project, state)
            return
        webhooks = client.list_webhooks(store.project_id)
        stored_settings = read_stored_settings(find_webhook(webhooks, connection))
        is_new_connection = state.original_settings is None
        original_settings = connections.get_original_settings(project, connection, stored_settings)
        state.mark_connected(connection["title"], original_settings)
        if is_new_connection:
            if not state.rounds and project["total_annotations_number"]:
                store.requests.request_training()  # annotations from before connecting are used at once, however few
            store.save_state(state)
            client.restart_quiet_period()
            if stored_settings is None:  # only once: a user who turns pre-annotations off later does so on purpose
                connections.apply_project_settings(client, project, {"show_collab_predictions": True})
        sync_webhook(client, webhooks, connection, state.webhook_secret, state.original_settings or {})
        options = self.settings.get_project_options(connection["extra_params"])
        state.record_options(options.held_out_share, options.start_from)
        caches = self._get_task_cache(store.key, store.project_id), self.model_cache
        workers, poll_seconds = (self._create_chunk_scorer, self.consolidator), self.settings.reconcile_seconds
        ProjectSync(client, store, state, project, options, *caches, *workers, poll_seconds).run()

    def _find_project(self, store: ProjectStore) -> Json | None:
        try:
            project = self.client.get_project(store.project_id)
        except LabelStudioError as error:
            if error.status != 404:
                raise
            self.client.get_current_user()  # raises if the 404 came from a proxy in front of a stopped server
            return None
        return project if get_project_key(project) == store.key else None

    def _disconnect_project(self, project: Json | None, state: ProjectState) -> None:
        if project and state.connected:
            if original := state.original_settings:
                connections.restore_project_settings(self.client, project, original, state.connection_title)
            release_webhooks(self.client, self.client.list_webhooks(project["id"]), state.webhook_secret)
            log.info("Project %s was disconnected, and its original settings are restored.", project["id"])
        state.mark_disconnected()
