"""Soak test: concurrent scripted annotators on several projects, with Label Studio, Redis, rq and injected faults.

python benchmarks/soak.py [--submissions N] [--postgresql]
"""

import argparse
import os
import random
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import psutil
import redis

from common import load_split
from eventsift import Schema
from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.demo.launcher import create_project
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.label_studio.client import LabelStudioClient, TaskFilter
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.storage.project_store import ProjectStore, get_project_key

ANNOTATOR_COUNT = 8
CORPUS_NAMES = ("cg-sparse", "phee", "cg")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2@1"
FAULT_COUNT = 24


class RestartableProcess:
    """A subprocess. `run_process` returns the context manager that starts and stops it."""

    def __init__(self, run_process):
        self._run_process, self._stack = run_process, ExitStack()
        self.start()

    def start(self):
        self.process = self._stack.enter_context(self._run_process())

    def restart(self, delay_seconds=1):
        self.process.kill()
        self.close()
        time.sleep(delay_seconds)
        self.start()

    def close(self):
        self._stack.close()


def start_postgresql(stack):
    """Start a server that `stack` stops, and set the environment variables that make Label Studio use it."""
    programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    directory, port = stack.enter_context(tempfile.TemporaryDirectory()), str(servers.find_free_port())
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    if user:
        shutil.chown(directory, user)
    run = partial(subprocess.run, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)
    run([programs / "initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "data"])
    options = f"-h 127.0.0.1 -p {port} -k {directory}"
    run([programs / "pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}"])
    stack.callback(run, [programs / "pg_ctl", "stop", "--pgdata=data"])
    os.environ.update(DJANGO_DB="default", POSTGRE_HOST="127.0.0.1", POSTGRE_PORT=port)
    os.environ.update(POSTGRE_NAME="postgres", POSTGRE_USER="postgres")


class Project:
    def __init__(self, client, corpus_name, model_dir, backend_url, task_count, uses_sqlite):
        documents = [
            replace(document, id=str(index))
            for index, document in enumerate(load_split(corpus_name, "train")[:task_count])
        ]
        xml = write_config(Schema.from_documents(documents), has_untyped_endpoints(documents))
        self.gold_by_id, self.config = {document.id: document for document in documents}, parse_config(xml)
        self.id = create_project(
            client, f"Soak {corpus_name}", xml, [replace(document, labelled=False) for document in documents]
        )
        # On SQLite, with any deterministic order, Label Studio returns the same task to concurrent requests.
        self.next_task_lock = threading.Lock() if uses_sqlite else nullcontext()
        self.store = ProjectStore(model_dir, get_project_key(client.get_project(self.id)))
        self.connect_backend = lambda: client.request(
            "POST", "/api/ml/", {"project": self.id, "url": backend_url, "title": "Eventsift"}
        )


def create_annotator(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as session:
        session.get("/user/signup/")
        form = {
            "email": f"{secrets.token_hex(4)}@example.org",
            "password": secrets.token_hex(8),
            "how_find_us": "Other",
        }
        session.post("/user/signup/", data=form | {"csrfmiddlewaretoken": session.cookies["csrftoken"]})
        return LabelStudioClient(url, session.get("/api/current-user/token").json()["token"], max_retries=0)


class SoakTest:
    def __init__(self, directory, stack, target_submission_count, uses_sqlite):
        self.directory, self.target_submission_count, self.rng = directory, target_submission_count, random.Random(0)
        self.submissions, self.error_counts, self.fault_counts, self.rss_samples = [], Counter(), Counter(), []
        self.lost_import_count = 0
        label_studio_port, redis_port, self.port = (servers.find_free_port() for _ in range(3))
        token, password, log = secrets.token_hex(20), secrets.token_hex(8), directory / "log"
        self.client, self.redis = (
            LabelStudioClient(f"http://127.0.0.1:{label_studio_port}", token),
            redis.Redis("127.0.0.1", redis_port),
        )
        environment = {
            "LABEL_STUDIO_URL": self.client.url,
            "LABEL_STUDIO_API_KEY": token,
            "MODEL_DIR": str(directory / "models"),
            "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
            "EVENTSIFT_ENCODER": ENCODER,
            "EVENTSIFT_RECONCILE_SECONDS": "4",
            "OMP_NUM_THREADS": "1",
        }
        redis_command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(redis_port),
            "--save",
            "",
            "--dir",
            str(directory),
        ]
        process_factories = [
            lambda: servers.run_label_studio(directory / "studio", label_studio_port, password, token),
            lambda: servers.run_process(redis_command, {}, directory / "redis.log"),
            lambda: servers.run_backend(self.port, environment, log),
            *[lambda: servers.run_process([sys.executable, "-m", "eventsift_backend", "worker"], environment, log)] * 2,
        ]
        processes = []
        for run_process in process_factories:
            processes.append(RestartableProcess(run_process))
            stack.callback(processes[-1].close)
        self.label_studio, self.redis_server, self.server, *self.workers = processes
        url = f"http://127.0.0.1:{self.port}"
        self.projects = [
            Project(self.client, corpus_name, directory / "models", url, target_submission_count, uses_sqlite)
            for corpus_name in CORPUS_NAMES
        ]
        self.annotators = [create_annotator(self.client.url) for _ in range(ANNOTATOR_COUNT)]
        for project in self.projects:
            project.connect_backend()

    def run_annotator(self, index):
        # Half of the annotators share one project, so that it has twice the load of the others.
        client, project = self.annotators[index], self.projects[(0, 0, 0, 0, 1, 1, 2, 2)[index]]
        while len(self.submissions) < self.target_submission_count:
            step = "next task"
            try:
                with project.next_task_lock:
                    task = client.request("POST", "/api/dm/actions/", {}, id="next_task", project=project.id)
                time.sleep(random.uniform(0, 1))
                annotation = {"result": build_result(project.gold_by_id[task["data"]["source_id"]], project.config)}
                annotation["parent_prediction"] = max((row["id"] for row in task["predictions"]), default=None)
                step = "submit"
                client.request("POST", f"/api/tasks/{task['id']}/annotations/", annotation)
                self.submissions.append((task["id"], bool(task["predictions"])))
            except LabelStudioError as error:
                self.error_counts[step, error.status or "Label Studio is down"] += 1
                time.sleep(1)

    def inject_fault(self):
        def suspend_label_studio():
            self.label_studio.process.send_signal(signal.SIGSTOP)
            time.sleep(5)
            self.label_studio.process.send_signal(signal.SIGCONT)

        def corrupt_model():
            for record in (store := self.rng.choice(self.projects[:2]).store).load_state().promoted_rounds[-1:]:
                (store.get_model_directory(record.number) / "weights.safetensors").write_bytes(b"damaged")

        def leave_task_open():
            client = create_annotator(self.client.url)
            client.request("POST", "/api/dm/actions/", {}, id="next_task", project=self.rng.choice(self.projects).id)

        def change_sampling():
            for sampling in ("Uniform sampling", "Uncertainty sampling"):
                self.client.update_project(self.projects[1].id, {"sampling": sampling})
                time.sleep(5)

        def move_port():
            self.port = servers.find_free_port()
            self.server.restart()
            for project in self.projects:
                (connection,) = self.client.list_connections(project.id)
                changes = {"project": project.id, "url": f"http://127.0.0.1:{self.port}"}
                self.client.request("PATCH", f"/api/ml/{connection['id']}", changes)

        def import_annotated_tasks():
            source = self.client.get_project(self.projects[1].id)
            documents = list(self.projects[1].gold_by_id.values())[:100]
            project_id = create_project(self.client, "Import", source["label_config"], documents)
            self.lost_import_count += self.client.get_project(project_id)["total_annotations_number"] != len(documents)

        faults = {
            "leave a task open": leave_task_open,
            "change sampling by hand": change_sampling,
            "move the port": move_port,
            "import annotated tasks": import_annotated_tasks,
            "delete a project's state": lambda: shutil.rmtree(self.projects[2].store.directory, ignore_errors=True),
            "kill a worker": lambda: self.rng.choice(self.workers).restart(),
            "kill the server": lambda: self.server.restart(3),
            "kill Redis": lambda: self.redis_server.restart(3),
            "flush Redis": self.redis.flushall,
            "suspend Label Studio": suspend_label_studio,
            "corrupt a model": corrupt_model,
        }
        name = min(faults, key=lambda name: (self.fault_counts[name], self.rng.random()))
        if self.fault_counts.total() == FAULT_COUNT // 2:
            name, faults = "kill Label Studio", {"kill Label Studio": self.label_studio.restart}
        self.fault_counts[name] += 1
        with suppress(redis.ConnectionError):
            faults[name]()

    def run(self):
        threads = [
            threading.Thread(target=self.run_annotator, args=(index,), daemon=True) for index in range(ANNOTATOR_COUNT)
        ]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            if (
                len(self.submissions)
                > (self.fault_counts.total() + 1) * self.target_submission_count / (FAULT_COUNT + 2)
                and self.fault_counts.total() < FAULT_COUNT
            ):
                self.inject_fault()
            self.rss_samples.append(
                [psutil.Process(child.process.pid).memory_info().rss >> 20 for child in (self.server, *self.workers)]
            )
            time.sleep(1)
        self.round_counts = [len(project.store.load_state().rounds) for project in self.projects]

    def count_tasks_missing_from_last_round(self, project):
        """Request a final round, since fewer than `train_every` changes trigger none, and count the tasks it omits."""
        labelled_ids = {
            task["id"]
            for task in self.client.iterate_tasks(
                project.id, TaskFilter("total_annotations", "greater", 0), include="id"
            )
        }
        project.store.requests.request_training()
        deadline = time.monotonic() + 600
        while (
            missing_ids := labelled_ids - project.store.load_state().round_fingerprints.keys()
        ) and time.monotonic() < deadline:
            time.sleep(1)
        return len(missing_ids)

    def print_report(self):
        task_ids, prediction_flags = zip(*self.submissions, strict=True)
        print(
            f"{len(task_ids)} submissions, {sum(prediction_flags)} from a queue; "
            f"served twice: {len(task_ids) - len(set(task_ids))}"
        )
        print("Faults:", dict(self.fault_counts))
        print("Failed requests:", dict(self.error_counts))
        print("Imports that lost annotations:", self.lost_import_count)
        print("Rounds during annotation:", self.round_counts)
        print(
            "Annotations missing from the last round:",
            [self.count_tasks_missing_from_last_round(project) for project in self.projects],
        )
        print("Unresolved errors:", [project.store.load_state().current_error for project in self.projects])
        quarter_length = len(self.rss_samples) // 4
        quarters = [self.rss_samples[index * quarter_length : (index + 1) * quarter_length] for index in range(4)]
        print(
            "Peak MB by quarter, server:",
            [max(row[0] for row in rows) for rows in quarters],
            "worker:",
            [max(max(row[1:]) for row in rows) for rows in quarters],
        )
        print("Model directories:", [len(list(project.store.directory.glob("round-*"))) for project in self.projects])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=2000)
    parser.add_argument("--postgresql", action="store_true", help="Run Label Studio on PostgreSQL instead of SQLite.")
    parser.add_argument("--keep", type=Path, help="A directory for the backend's log and its MODEL_DIR.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        if arguments.keep:
            stack.callback(
                shutil.copytree, directory, arguments.keep, ignore=shutil.ignore_patterns("*.safetensors", "*.sqlite3")
            )
        if arguments.postgresql:
            start_postgresql(stack)
        soak_test = SoakTest(Path(directory), stack, arguments.submissions, uses_sqlite=not arguments.postgresql)
        soak_test.run()
        soak_test.print_report()


if __name__ == "__main__":
    main()
