"""`eventsift demo`: Label Studio, the backend and a connected project. Its own sentences are model-labelled."""

import json
import random
import secrets
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError, EventsiftError
from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.demo.readiness import wait_for_preannotation
from eventsift_backend.cli.output import print_message
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.export_format import build_task
from eventsift_backend.storage.project_state import compute_digest

DEMO_CORPUS_PATH = Path(__file__).with_name("sentences.jsonl")
_IMPORT_BATCH_SIZE = 1000


def create_project(
    client: LabelStudioClient, title: str, xml: str, documents: Sequence[Document], **settings: object
) -> int:
    """Create a project with the config `xml`, import `documents` with their annotations, and return its id."""
    project_id = client.request("POST", "/api/projects/", {"title": title[:50], "label_config": xml, **settings})["id"]
    tasks = [build_task(document, parse_config(xml)) for document in documents]
    for start in range(0, len(tasks), _IMPORT_BATCH_SIZE):
        client.request("POST", f"/api/projects/{project_id}/import", tasks[start : start + _IMPORT_BATCH_SIZE])
    return project_id


def run_demo(
    name: str,
    documents: Sequence[Document],
    schema: Schema,
    labelled_count: int,
    data_directory: Path,
    port: int,
    studio_port: int,
) -> None:
    """Run until interrupted. A later run with the same `documents` and `labelled_count` reuses the project."""
    if not schema.event_types:
        raise CorpusError(f"{name} has no events to take the labels from. Give a corpus with some labelled texts.")
    data_directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    login_file = data_directory / "login.json"
    if not login_file.exists():
        login_file.write_text(json.dumps({"password": secrets.token_hex(6), "token": secrets.token_hex(20)}))
    login = json.loads(login_file.read_text())
    port, studio_port = servers.find_free_port(port), servers.find_free_port(studio_port)
    studio_url, backend_url = f"http://127.0.0.1:{studio_port}", f"http://127.0.0.1:{port}"
    environment = {
        "LABEL_STUDIO_URL": studio_url,
        "LABEL_STUDIO_API_KEY": login["token"],
        "MODEL_DIR": str(data_directory / "models"),
        **dict.fromkeys(("REDIS_URL", "BASIC_AUTH_USER", "BASIC_AUTH_PASS"), ""),
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print_message("Starting Label Studio. The first start takes about a minute.")
    with (
        suppress(KeyboardInterrupt),
        servers.run_label_studio(
            data_directory / "label-studio", studio_port, login["password"], login["token"]
        ) as studio,
        ExitStack() as stack,
    ):
        client = LabelStudioClient(studio_url, login["token"])
        project_id = _get_or_create_project(client, name, documents, schema, labelled_count)
        # After the import, because on SQLite an import that collides with a write can lose its annotations.
        backend = stack.enter_context(servers.run_backend(port, environment))
        _connect_backend(client, project_id, backend_url)

        def check_servers() -> None:
            if studio.poll() is not None or backend.poll() is not None:
                log_directory = data_directory / "label-studio"
                raise EventsiftError(f"A server has stopped. Label Studio's log is in {log_directory}.")

        print_message("Preparing the first tasks. The login is printed when they are ready.")
        is_preannotated = wait_for_preannotation(client, project_id, backend_url, check_servers)
        remark = "The first task is pre-annotated." if is_preannotated else "Pre-annotations follow a later round."
        print(
            f"\n  Open      {studio_url}/projects/{project_id}/data\n  Email     {servers.USERNAME}\n"
            f"  Password  {login['password']}\n  Status    {backend_url}/status\n\n"
            f"Press Label All Tasks. {remark}\n"
            "One task in ten stays blank: those are held out to score the model. Ctrl-C stops the demo.\n",
            flush=True,
        )
        while True:
            check_servers()
            time.sleep(0.5)


def _connect_backend(client: LabelStudioClient, project_id: int, url: str) -> None:
    if connections := client.request("GET", "/api/ml/", project=project_id):
        if connections[0]["url"] == url:
            return
        client.request("DELETE", f"/api/ml/{connections[0]['id']}")
    client.request("POST", "/api/ml/", {"project": project_id, "url": url, "title": "Eventsift"})


def _get_or_create_project(
    client: LabelStudioClient, name: str, documents: Sequence[Document], schema: Schema, labelled_count: int
) -> int:
    description = f"Demo {compute_digest(labelled_count, [document.compute_fingerprint() for document in documents])}"
    for project in client.request("GET", "/api/projects/", page_size=100)["results"]:
        if project["description"] == description:
            return project["id"]
    labelled_indices = [index for index, document in enumerate(documents) if document.labelled]
    submitted = set(random.Random(0).sample(labelled_indices, min(labelled_count, len(labelled_indices))))
    tasks = [replace(document, labelled=index in submitted) for index, document in enumerate(documents)]
    xml = write_config(schema, has_untyped_endpoints(documents))
    return create_project(client, f"Eventsift demo: {name}", xml, tasks, description=description)
