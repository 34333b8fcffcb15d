"""Request bodies and an in-process backend, for the tests that need no Label Studio."""

import shutil
from types import SimpleNamespace

from fastapi.testclient import TestClient

from common import make_round_record
from eventsift_backend.server.app import create_app
from eventsift_backend.server.handlers import Service
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from samples import CONFIG, NO_RUNNER

PROJECT_KEY, PROJECT = "3.1767225600", {"id": 3, "created_at": "2026-01-01T00:00:00.776081Z"}
SETUP_BODY = {"project": PROJECT_KEY, "schema": CONFIG, "hostname": "http://elsewhere.invalid", "extra_params": None}
AUTH = ("user", "secret")


def make_predict_body(*texts):
    return {
        "project": PROJECT_KEY,
        "label_config": CONFIG,
        "tasks": [{"id": index, "data": {"text": text}} for index, text in enumerate(texts)],
    }


def add_round(store, model_directory):
    state = store.load_state()
    number = state.next_round_number
    shutil.copytree(model_directory, store.get_model_directory(number))
    state.complete_round(make_round_record(number), {}, "", "")
    state.reserve_version()
    state.record_published_version("digest", shows_external=False)
    store.save_state(state)


def make_backend(directory):
    settings = Settings(
        MODEL_DIR=directory, BASIC_AUTH_USER=AUTH[0], BASIC_AUTH_PASS=AUTH[1], LABEL_STUDIO_API_KEY=None
    )
    store = ProjectStore(directory, PROJECT_KEY)
    store.save_state(ProjectState(connected=True))
    service = Service(settings, NO_RUNNER)
    client = TestClient(create_app(service))
    client.auth = AUTH
    return SimpleNamespace(client=client, store=store, service=service)
