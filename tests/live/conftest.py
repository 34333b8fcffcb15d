"""Integration fixtures: one Label Studio for all tests, and a backend that reconciles only when a test calls it."""

import secrets
import shutil
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from playwright.sync_api import sync_playwright

from eventsift import Extractor
from eventsift.training import pipeline
from eventsift.training.schedule import TrainingSchedule
from eventsift_backend.cli.demo import servers
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.server.app import create_app
from eventsift_backend.server.handlers import Service
from eventsift_backend.settings import Settings
from live.project import Project, get_reconciler
from samples import CONFIG, ENCODER, NO_RUNNER, require_program


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    require_program(servers.find_label_studio_executable(), "Label Studio")
    port, password, token = servers.find_free_port(), secrets.token_hex(8), secrets.token_hex(20)
    with servers.run_label_studio(tmp_path_factory.mktemp("label-studio"), port, password, token):
        url = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(url=url, password=password, token=token, client=LabelStudioClient(url, token))


@pytest.fixture
def environment(label_studio, tmp_path):
    return {
        "LABEL_STUDIO_URL": label_studio.url,
        "LABEL_STUDIO_API_KEY": label_studio.token,
        "MODEL_DIR": str(tmp_path / "models"),
        "EVENTSIFT_ENCODER": ENCODER,
        "REDIS_URL": "",
    }


@pytest.fixture
def backend(environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("eventsift_backend.server.handlers.watch_for_lost_projects", lambda *_: None)
    monkeypatch.setattr("eventsift_backend.label_studio.import_guard._QUIET_SECONDS", 0)
    settings, port = Settings.from_environment(), servers.find_free_port()
    service = Service(settings, NO_RUNNER)
    server = uvicorn.Server(uvicorn.Config(create_app(service), port=port, log_level="warning"))
    thread = threading.Thread(target=server.run)
    thread.start()
    while not server.started:
        time.sleep(0.02)
    yield SimpleNamespace(
        url=f"http://127.0.0.1:{port}", settings=settings, service=service, reconciler=get_reconciler(settings)
    )
    server.should_exit = True
    thread.join()


@pytest.fixture
def other_backend():
    """Serve an ML backend that finds nothing, and yield its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"model_version": "other-1", "results": [{"result": []}]}')

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def large_reserve(monkeypatch):
    """Treat every reserve as too large to be pre-annotated with each queue."""
    monkeypatch.setattr("eventsift_backend.workflow.queue_publisher._SMALL_RESERVE_LENGTH", 0)
    monkeypatch.setattr("eventsift_backend.workflow.queue_publisher._MAX_BLOCKING_BYTES", 0)


@pytest.fixture
def make_project(label_studio, environment):
    projects = []

    def create_test_project(documents, labelled_count=0, xml=CONFIG, **settings):
        projects.append(Project(label_studio, environment["MODEL_DIR"], documents, labelled_count, xml, settings))
        return projects[-1]

    yield create_test_project
    for project in projects:
        with suppress(LabelStudioError):  # the test may have deleted it
            for webhook in label_studio.client.request("GET", "/api/webhooks/", project=project.id):
                label_studio.client.request("DELETE", f"/api/webhooks/{webhook['id']}/")


@pytest.fixture
def short_training_schedule(monkeypatch):
    """Train for 3 steps, in tests that do not depend on the model's accuracy."""
    monkeypatch.setattr("eventsift.training.pipeline.compute_schedule", lambda *_: TrainingSchedule(3, 512, 1))


@pytest.fixture
def training_spy(monkeypatch):
    """Record each training run's documents by task id in `runs`, and call `on_train` when the run starts."""
    spy, train = SimpleNamespace(runs=[], on_train=lambda: None), pipeline.train_extractor

    def record_and_train(documents, *args, **kwargs):
        spy.runs.append({int(document.id): document for document in documents})
        spy.on_train()
        return train(documents, *args, **kwargs)

    monkeypatch.setattr(pipeline, "train_extractor", record_and_train)
    return spy


@pytest.fixture
def stub_training(monkeypatch, model_directory):
    """Replace training with loading the model in `model_directory`."""
    monkeypatch.setattr("eventsift.training.pipeline.train_extractor", lambda *_, **__: Extractor.load(model_directory))


@pytest.fixture
def browser():
    executable = require_program(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable, args=flags) as browser:
        yield browser


@pytest.fixture
def get_status(backend):
    """Return a function that fetches a project's entry in /status.json."""

    def get_project_status(project):
        entries = httpx.get(f"{backend.url}/status.json").json()["projects"]
        return next(entry for entry in entries if entry["key"] == project.store.key)

    return get_project_status
