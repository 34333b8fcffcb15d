"""The request handlers, independent of the web framework. Each takes the request's JSON `body`."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from eventsift_backend.errors import BadRequestError, ConfigError, LabelStudioError, StoreError, UnreadableTaskError
from eventsift_backend.jobs.dispatcher import Dispatcher, Runner
from eventsift_backend.jobs.process_runner import ProcessRunner
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import LabelConfig, parse_config
from eventsift_backend.label_studio.predictions import UNRANKED_SCORE, select_external_result
from eventsift_backend.label_studio.task_text import read_task_text
from eventsift_backend.settings import Settings
from eventsift_backend.status.report import build_report
from eventsift_backend.storage.heartbeat import start_heartbeat
from eventsift_backend.storage.model_cache import ModelCache
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore, get_project_key, list_project_stores
from eventsift_backend.workflow.discovery import watch_for_lost_projects
from eventsift_backend.workflow.preannotation import preannotate_texts

log = logging.getLogger(__name__)

_SETUP_TIMEOUT_SECONDS = 1.0  # Label Studio waits 3 s, and a personal access token takes two requests
_SETUP_DELAY_SECONDS = 1.0  # /setup is called before the connection is saved
_CONNECT_WINDOW_SECONDS = 120
_WEBHOOK_DELAY_SECONDS = 0.5  # so that the job does not compete with the request for the next task
_MAX_CACHED_MODELS = 4
_PREDICT_DEADLINE_SECONDS = 50  # Label Studio waits 100 s, and the last chunks are finished after the deadline


def _create_runner(settings: Settings) -> Runner:
    if settings.redis_url is None:
        return ProcessRunner(settings)
    from eventsift_backend.jobs.rq_runner import RqRunner

    return RqRunner(settings)


def _get_external_result(task: Any, state: ProjectState) -> list[Json] | None:
    rows = task.get("predictions") if isinstance(task, dict) and state.prefers_external else None
    is_valid = isinstance(rows, list) and all(isinstance(row, dict) and type(row.get("id")) is int for row in rows)
    return select_external_result(rows, state.original_version) if rows and is_valid else None


class Service:
    """Handlers raise BadRequestError for an invalid `body`, and other EventsiftErrors for what cannot be served."""

    def __init__(self, settings: Settings, runner: Runner | None = None) -> None:
        try:
            settings.model_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"MODEL_DIR is {settings.model_dir}, which cannot be created: {error.strerror}."
            raise ConfigError(message) from None
        self.settings = settings
        self._model_cache = ModelCache(_MAX_CACHED_MODELS)
        self._setup_client = LabelStudioClient.from_settings(settings, _SETUP_TIMEOUT_SECONDS, max_retries=0)
        self._file_client = LabelStudioClient.from_settings(settings, timeout_seconds=10, max_retries=0)
        runner = runner or _create_runner(settings)
        self._dispatcher = Dispatcher(runner, self._list_active_keys, settings.reconcile_seconds)
        self._stopped = threading.Event()
        self._last_setups: dict[str, tuple[int, float]] = {}  # content hash and time of the last that scheduled a job

    def start(self) -> None:
        start_heartbeat(self.settings.model_dir, "server")
        self._dispatcher.start()
        threading.Thread(target=watch_for_lost_projects, args=(self.settings, self._stopped), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._dispatcher.stop()

    def _list_active_keys(self) -> Iterator[str]:
        for store in list_project_stores(self.settings.model_dir):
            try:
                state, (_, setup_at) = store.load_state(), self._last_setups.get(store.key, (0, -float("inf")))
                if state.connected or state.current_error or time.monotonic() - setup_at < _CONNECT_WINDOW_SECONDS:
                    yield store.key
            except StoreError as error:
                log.error("%s", error)

    def _get_store(self, body: Json) -> ProjectStore:
        if (key := get_project_key(body.get("project"))) is None:
            raise BadRequestError('The request has no valid "project". Send it as "<id>.<creation time>".')
        return ProjectStore(self.settings.model_dir, key)

    def _get_existing_store(self, body: Json) -> ProjectStore:
        if not (store := self._get_store(body)).exists():
            raise BadRequestError(f"The project {store.key} is unknown. Take its key from /status.json.")
        return store

    def handle_setup(self, body: Json) -> Json:
        """Label Studio calls this before every prediction, so it never waits for a model."""
        store = self._get_store(body)
        if not isinstance(xml := body.get("schema"), str):
            raise BadRequestError('The request has no label config. Send it as "schema".')
        parse_config(xml)
        options = self.settings.get_project_options(body.get("extra_params"))
        is_connected = store.exists() and store.load_state().connected
        if not is_connected:
            self._check_project_access(store)
            store.create(options.held_out_share)
        # A job can itself cause a /setup, so scheduling one for each would loop.
        content_hash, now = hash((xml, options)), time.monotonic()
        last_hash, last_time = self._last_setups.get(store.key, (0, 0.0))
        if content_hash != last_hash or (not is_connected and now - last_time > 5 * _SETUP_DELAY_SECONDS):
            self._last_setups[store.key] = content_hash, now
            self._dispatcher.schedule(store.key, _SETUP_DELAY_SECONDS)
        self._model_cache.preload_model(store, state := store.load_state())
        return {"model_version": state.model_version}

    def _check_project_access(self, store: ProjectStore) -> None:
        try:
            project = self._setup_client.get_project(store.project_id)
        except LabelStudioError as error:
            if error.timed_out:  # Label Studio is only busy
                return
            raise
        if get_project_key(project) != store.key:
            raise ConfigError(
                f"LABEL_STUDIO_URL is {self._setup_client.url}, which is another Label Studio. Point it at this one."
            )

    def handle_predict(self, body: Json) -> Json:
        """Return one prediction for each task. Without a model, return none: Label Studio would store empty ones."""
        store, tasks = self._get_store(body), body.get("tasks")
        if not isinstance(tasks, list) or not isinstance(xml := body.get("label_config"), str):
            raise BadRequestError('The request lacks "tasks", as a list, or "label_config". Send both.')
        config = parse_config(xml)
        if not store.exists():
            return {"results": []}
        state, params = store.load_state(), body.get("params")
        if isinstance(params, dict) and params.get("context") is not None:
            # The editor adds an interactive reply to what it shows, and crashes on a repeated region id.
            results: list[list[Json] | None] = [[] for _ in tasks]
        else:
            results = self._predict_tasks(tasks, config, store, state)
        fields = {"score": UNRANKED_SCORE, "model_version": state.model_version}
        # For a task without a result, an empty list makes Label Studio store nothing.
        predictions = [[] if result is None else {"result": result, **fields} for result in results]
        return {"results": predictions, "model_version": state.model_version} if any(predictions) else {"results": []}

    def _predict_tasks(
        self, tasks: list[Any], config: LabelConfig, store: ProjectStore, state: ProjectState
    ) -> list[list[Json] | None]:
        """A task that is not reached before the deadline gets None, as Label Studio discards a reply that is late."""
        deadline = time.monotonic() + _PREDICT_DEADLINE_SECONDS
        results = [_get_external_result(task, state) for task in tasks]
        if extractor := self._model_cache.get_model(store, state, config.schema).extractor:
            indices = [index for index, result in enumerate(results) if result is None]
            timely_indices = takewhile(lambda _: time.monotonic() < deadline, indices)
            texts = (self._read_text_to_predict(tasks[n], config, state, store.project_id) for n in timely_indices)
            for index, preannotation in zip(indices, preannotate_texts(extractor, texts, config), strict=False):
                results[index] = preannotation.result
            if late_count := results.count(None):
                log.warning(
                    "Project %s: %s of %s tasks were not predicted within Label Studio's timeout. Retrieve predictions "
                    "again for the rest.", store.project_id, late_count, len(tasks)
                )  # fmt: skip
        return results

    def _read_text_to_predict(self, task: Any, config: LabelConfig, state: ProjectState, project_id: int) -> str:
        """Return "" for a task that is held out, malformed or unreadable."""
        task_id = task["id"] if isinstance(task, dict) and type(task.get("id")) is int else None
        if not isinstance(task, dict) or (task_id is not None and state.is_held_out(task_id)):
            return ""
        try:
            return read_task_text(task.get("data"), config, self._file_client, task_id)
        except UnreadableTaskError as error:
            log.warning("Project %s, task %s is not pre-annotated: %s", project_id, task_id, error)
            return ""

    def handle_webhook(self, body: Json) -> Json:
        """Schedule a job for any event. A project that never called /setup is ignored."""
        store = self._get_store(body)
        if not store.exists():
            return {"status": "ignored"}
        if is_training_request := body.get("action") == "START_TRAINING":
            store.requests.request_training()
        self._dispatcher.schedule(store.key, 0 if is_training_request else _WEBHOOK_DELAY_SECONDS)
        return {"status": "queued"}

    def list_versions(self) -> Json:
        """Label Studio's request names no project, so all connected ones are listed."""
        states = [store.load_state() for store in list_project_stores(self.settings.model_dir)]
        return {"versions": [state.model_version for state in states if state.connected]}

    def get_status(self) -> Json:
        return build_report(self.settings, self._dispatcher.last_error)

    def handle_rollback(self, body: Json) -> Json:
        store, number = self._get_existing_store(body), body.get("round")
        available = store.list_restorable_rounds(store.load_state())
        if type(number) is not int or number not in available:
            raise BadRequestError(f"No checkpoint exists for round={number!r:.40}. Available rounds: {available}.")
        store.requests.request_rollback(number)
        self._dispatcher.schedule(store.key)
        return {"status": "queued"}

    def handle_check_labels(self, body: Json) -> Json:
        (store := self._get_existing_store(body)).requests.request_audit()
        self._dispatcher.schedule(store.key)
        return {"status": "queued"}

    def handle_action(self, action: str, body: Json) -> Json:
        (store := self._get_existing_store(body)).requests.request_action(action)
        self._dispatcher.schedule(store.key)
        return {"status": "queued"}

    def handle_dismiss(self, body: Json) -> Json:
        store, key = self._get_existing_store(body), body.get("key")
        if not isinstance(key, str) or not re.fullmatch(r"[0-9a-f-]{1,64}", key):
            raise BadRequestError(f"key={key!r:.40} is not a label error's key. Take it from /status.json.")
        store.dismiss_label_error(key)
        return {"status": "dismissed"}
