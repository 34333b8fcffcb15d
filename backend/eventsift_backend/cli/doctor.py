"""`eventsift doctor`: checks of each component from Label Studio to the worker, with a remedy for each failure."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from eventsift.data.language import get_default_encoder
from eventsift.errors import EventsiftError
from eventsift_backend.errors import ConfigError, LabelStudioError, UnreadableTaskError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio import connection as connections
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.task_text import read_task_text
from eventsift_backend.label_studio.webhooks import SECRET_HEADER, find_webhook, get_webhook_url
from eventsift_backend.settings import ProjectOptions, Settings
from eventsift_backend.status.notices import describe_paused_queue
from eventsift_backend.storage.disk_space import check_disk_space
from eventsift_backend.storage.heartbeat import NO_WORKER_MESSAGE, count_live_processes
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore, get_project_key, list_project_stores

TESTED_RELEASE = "1.23"
_LOCAL_ADDRESS_HINT = (
    "Label Studio refuses local addresses with 403, unless it is started with both ML_BLOCK_LOCAL_IP=false and "
    "SSRF_PROTECTION_ENABLED=false."
)
_DOCKER_HINT = (
    "If Label Studio runs in Docker, localhost is its own container: connect to the backend's service name, or to "
    "host.docker.internal."
)
_CONNECT_HINT = f"Connect it under Settings > Model. {_LOCAL_ADDRESS_HINT} {_DOCKER_HINT}"
_WORKER_HINT = "The worker has not processed this yet, so fix the failures above."


class CheckResult(NamedTuple):
    subject: str
    message: str
    failed: bool = False


def _run_check(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(subject, check())
    except EventsiftError as error:
        return CheckResult(subject, str(error), failed=True)


def _check_condition(subject: str, condition: object, success_message: str, failure_message: str) -> CheckResult:
    return CheckResult(subject, success_message if condition else failure_message, failed=not condition)


def run_diagnostics(project_id: int | None) -> Iterator[CheckResult]:
    """Check the installation, and then the project `project_id`, or all connected projects if it is None."""
    try:
        settings = Settings.from_environment()
    except ConfigError as error:
        yield CheckResult("Settings", str(error), failed=True)
        return
    model_dir = settings.model_dir
    yield _run_check("Disk", lambda: _check_disk(model_dir))
    message = f"None is running on {model_dir}. Start `eventsift serve`, or give this command its MODEL_DIR."
    yield _check_condition("Server", count_live_processes(model_dir, "server"), "running", message)
    if settings.redis_url:
        yield _run_check("Redis", lambda: _check_redis(settings))
        worker_count = count_live_processes(model_dir, "worker")
        yield _check_condition("Worker", worker_count, f"{worker_count} running", NO_WORKER_MESSAGE)
    else:
        yield CheckResult("Worker", "the server runs its own, as REDIS_URL is not set")

    client = LabelStudioClient.from_settings(settings, timeout_seconds=20, max_retries=0)
    for subject, check in (("URL", _check_url), ("Token", _check_token)):
        yield (result := _run_check(subject, partial(check, client)))
        if result.failed:
            return
    try:
        connected_ids = (store.project_id for store in list_project_stores(model_dir) if store.load_state().connected)
        if not (project_ids := [project_id] if project_id else list(connected_ids)):
            yield CheckResult("Projects", f"No project is connected. {_CONNECT_HINT}", failed=True)
        for checked_id in project_ids:
            for result in _check_project(settings, client, checked_id):
                yield result._replace(subject=f"Project {checked_id}, {result.subject}")
    except EventsiftError as error:
        yield CheckResult("Projects", str(error), failed=True)


def _check_disk(model_dir: Path) -> str:
    directory = next(path for path in (model_dir.resolve(), *model_dir.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise ConfigError(f"MODEL_DIR is {model_dir}, which is not writable: {error.strerror}. Set another.") from None
    if message := check_disk_space(directory):
        raise ConfigError(message)
    return f"{model_dir} is writable, and has free space"


def _check_redis(settings: Settings) -> str:
    from redis import RedisError

    from eventsift_backend.jobs.rq_runner import describe_redis_error, open_queue

    try:
        return f"{open_queue(settings).count} jobs queued"
    except RedisError as error:
        raise ConfigError(describe_redis_error(error)) from None


def _check_url(client: LabelStudioClient) -> str:
    release = client.get_version()
    suffix = "" if release.startswith(TESTED_RELEASE) else f" (tested with {TESTED_RELEASE})"
    return f"Label Studio {release} at {client.url}{suffix}"


def _check_token(client: LabelStudioClient) -> str:
    return f"accepted, for {client.get_current_user()['email']}"


def _check_project(settings: Settings, client: LabelStudioClient, project_id: int) -> Iterator[CheckResult]:
    try:
        project = client.get_project(project_id)
    except LabelStudioError as error:
        yield CheckResult("access", str(error), failed=True)
        return
    xml = project["label_config"]
    yield (config_result := _run_check("config", lambda: f"{len(parse_config(xml).schema.event_types)} event types"))
    store = ProjectStore(settings.model_dir, get_project_key(project) or "")
    rows = client.refresh_connections(project_id)
    state = store.load_state() if store.exists() else ProjectState()
    connection = connections.find_connection(client, project_id, state.version_prefix)
    # A connection that never reached this backend does not have its version.
    if (connection := connection or next((row for row in rows if row["state"] != "CO"), None)) is None:
        yield CheckResult("connection", f"This backend is not connected. {_CONNECT_HINT}", failed=True)
        return
    yield _check_connection(next(row for row in rows if row["id"] == connection["id"]))
    yield _check_webhook(client, connection, state.webhook_secret)
    try:
        options = settings.get_project_options(connection["extra_params"])
    except ConfigError as error:
        yield CheckResult("extra parameters", str(error), failed=True)
        return
    yield from _check_project_settings(project, connection, options, state)
    if not config_result.failed:
        yield _run_check("encoder", lambda: _check_encoder(client, project, options, state))
    yield _check_condition("rounds", not state.current_error, f"{len(state.rounds)} so far", state.current_error or "")


def _check_project_settings(
    project: Json, connection: Json, options: ProjectOptions, state: ProjectState
) -> Iterator[CheckResult]:
    if notice := describe_paused_queue(state):
        yield CheckResult("settings", f"{notice} The status page can resume the queue.")
        return
    is_queue_empty = state.published_version_number and not state.published_ids
    sampling, version = project["sampling"], project["model_version"]
    if options.prioritize and not is_queue_empty:
        message = f"It is {sampling}, so the queue is ignored. {_WORKER_HINT}"
        yield _check_condition("sampling", sampling == connections.UNCERTAINTY_SAMPLING, sampling, message)
    expected = state.model_version if options.prioritize else connection["title"]
    message = f"It is {version or 'empty'}, not {expected}. {_WORKER_HINT}"
    yield _check_condition("version", version == expected or is_queue_empty, str(version), message)


def _check_connection(connection: Json) -> CheckResult:
    url = connection["url"]
    if connection["state"] == "CO":
        return CheckResult("connection", f"Label Studio reaches {url}")
    if connection["state"] == "ER":
        message = f"{url} refuses /setup. Check the connection's password. The server's log has any other cause."
        return CheckResult("connection", message, failed=True)
    is_loopback = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
    hint = _DOCKER_HINT if is_loopback else "The server needs --host 0.0.0.0."
    return CheckResult("connection", f"Label Studio cannot reach {url}. {hint} {_LOCAL_ADDRESS_HINT}", failed=True)


def _check_webhook(client: LabelStudioClient, connection: Json, secret: str) -> CheckResult:
    url, webhook = get_webhook_url(connection), find_webhook(client.list_webhooks(connection["project"]), connection)
    if webhook is None:
        host, remedy = httpx.URL(url).host, f"Delete the connection and add it again. {_LOCAL_ADDRESS_HINT}"
        if "_" in host or not ("." in host or ":" in host or host == "localhost"):
            remedy = f"Label Studio creates none for the host {host}. Connect by a name with a dot and no underscore."
        return CheckResult("webhook", f"There is none for {url}. {remedy}", failed=True)
    if not webhook["send_for_all_actions"] and not webhook["actions"]:
        return CheckResult(
            "webhook", "It has no actions, so it never fires. Choose some under Settings > Webhooks.", True
        )
    if not webhook["is_active"]:
        return CheckResult("webhook", "It is off, so rounds start late. Turn it on under Settings > Webhooks.", True)
    has_secret = webhook["headers"].get(SECRET_HEADER) == secret
    return _check_condition("webhook", has_secret, url, f"It lacks our secret. {_WORKER_HINT}")


def _check_encoder(client: LabelStudioClient, project: Json, options: ProjectOptions, state: ProjectState) -> str:
    from eventsift.extractor import Extractor
    from eventsift.modeling.encoder import check_vocabulary, load_encoder
    from eventsift.modeling.hardware import Hardware

    if options.start_from:
        return f"{Extractor.load(options.start_from).encoder_name}, from {options.start_from}"
    texts, config = [], parse_config(project["label_config"])
    for task in client.get_task_page(project["id"], [], include="id,data", page_size=50)["tasks"]:
        with suppress(UnreadableTaskError):
            texts.append(read_task_text(task["data"], config, client, task["id"]))
    device = Hardware.detect().device.type
    name = options.encoder or (
        state.rounds[-1].encoder if state.rounds else get_default_encoder(texts, device == "cuda")
    )
    check_vocabulary(name, load_encoder(name)[1], texts)
    return f"{name} loads, on {device}"
