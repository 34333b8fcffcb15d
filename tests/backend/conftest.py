"""Fixtures for the backend's tests."""

from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from backend_fixtures import PROJECT_KEY, make_backend
from eventsift_backend.server.app import create_app
from eventsift_backend.server.handlers import Service
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from samples import NO_RUNNER


@pytest.fixture
def backend(tmp_path):
    return make_backend(tmp_path)


@pytest.fixture
def backend_without_auth(tmp_path):
    store = ProjectStore(tmp_path, PROJECT_KEY)
    store.save_state(ProjectState(connected=True))
    service = Service(Settings(MODEL_DIR=tmp_path, BASIC_AUTH_USER=None, BASIC_AUTH_PASS=None), NO_RUNNER)
    return SimpleNamespace(
        client=TestClient(create_app(service), "http://127.0.0.1:9090"), store=store, service=service
    )
