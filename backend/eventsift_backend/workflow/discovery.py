"""Finding the projects that are connected to this backend but have no state, because MODEL_DIR was lost."""

import threading
from contextlib import suppress
from itertools import count

from eventsift.errors import EventsiftError
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.import_guard import ImportGuardedClient
from eventsift_backend.label_studio.predictions import is_own_version
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_store import get_project_key, list_project_stores

_STARTUP_DELAY_SECONDS = 2.0  # the server must be listening when Label Studio calls /setup


def list_unknown_projects(client: LabelStudioClient, known_keys: set[str]) -> list[int]:
    """Return the ids of the projects that are connected to any Eventsift and are not in `known_keys`."""
    project_ids = []
    for page_number in count(1):
        page = client.request("GET", "/api/projects/", include="id,created_at", page=page_number, page_size=100)
        project_ids += [project["id"] for project in page["results"] if get_project_key(project) not in known_keys]
        if not page["next"]:
            break
    return [n for n in project_ids if any(is_own_version(row["model_version"]) for row in client.list_connections(n))]


def watch_for_lost_projects(settings: Settings, stopped: threading.Event) -> None:
    """Search at startup, and whenever a project's directory disappears, until `stopped` is set."""
    client, previous_keys, delay_seconds = ImportGuardedClient.from_settings(settings), None, _STARTUP_DELAY_SECONDS
    while not stopped.wait(delay_seconds):
        delay_seconds = settings.reconcile_seconds
        with suppress(EventsiftError, OSError):  # retried after the delay
            settings.model_dir.mkdir(parents=True, exist_ok=True)
            keys = {store.key for store in list_project_stores(settings.model_dir)}
            if previous_keys is None or previous_keys - keys:
                for project_id in list_unknown_projects(client, keys):
                    client.wait_for_imports()
                    client.refresh_connections(project_id)  # if the connection is ours, its /setup creates the state
            previous_keys = keys
