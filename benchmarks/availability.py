"""Count refused and blank tasks for six annotators who never pause, with the backend running and then stopped."""

import argparse
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import run_temporary_label_studio
from eventsift_backend.cli.demo import servers
from eventsift_backend.errors import LabelStudioError
from eventsift_backend.label_studio.predictions import list_predicted_tasks
from eventsift_backend.label_studio.result_writer import build_result
from soak import ENCODER, Project, create_annotator

ANNOTATOR_COUNT = 6


def annotate_concurrently(clients, project, request_count):
    """Return the counts of the outcomes of `request_count` requests for the next task."""
    outcomes, lock = Counter(), threading.Lock()

    def annotate_tasks(client):
        for _ in range(request_count // len(clients)):
            try:
                with project.next_task_lock:
                    task = client.request("POST", "/api/dm/actions/", {}, id="next_task", project=project.id)
            except LabelStudioError as error:
                outcome = f"status {error.status}"
            else:
                result = build_result(project.gold_by_id[task["data"]["source_id"]], project.config)
                client.request("POST", f"/api/tasks/{task['id']}/annotations/", {"result": result})
                shown = max(task["predictions"], key=lambda row: row["id"], default={"result": None})["result"]
                is_held_out = task["id"] in project.store.load_state().held_out_ids
                outcome = "pre-annotated" if shown else "held out" if is_held_out else "nothing suggested"
                outcome = "no prediction" if shown is None else outcome
            with lock:
                outcomes[outcome] += 1

    with ThreadPoolExecutor(len(clients)) as executor:
        list(executor.map(annotate_tasks, clients))
    return dict(outcomes)


def wait_for_reserve(store):
    while not (state := store.load_state()).version_round_number or store.is_locked():
        if state.current_error:
            raise SystemExit(state.current_error)
        time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=252, help="The number of requests in each phase.")
    request_count, port = parser.parse_args().requests, servers.find_free_port()
    with run_temporary_label_studio() as (client, environment):
        url, model_directory = f"http://127.0.0.1:{port}", Path(environment["MODEL_DIR"])
        project = Project(client, "phee", model_directory, url, task_count=None, uses_sqlite=True)
        clients = [create_annotator(client.url) for _ in range(ANNOTATOR_COUNT)]
        with servers.run_backend(port, environment | {"EVENTSIFT_ENCODER": ENCODER}):
            project.connect_backend()
            print("Before the first model:", annotate_concurrently(clients, project, 42), flush=True)
            wait_for_reserve(project.store)
            print("Backend running:", annotate_concurrently(clients, project, request_count), flush=True)
        create_annotator(client.url).request("POST", "/api/dm/actions/", {}, id="next_task", project=project.id)
        version = client.get_project(project.id)["model_version"]
        unlabelled_ids = {task["id"] for task in client.iterate_tasks(project.id) if not task["is_labeled"]}
        servable_count = len(unlabelled_ids & list_predicted_tasks(client, project.id, version))
        print(f"Backend stopped, and a task left open. {servable_count} unlabelled tasks have a current prediction.")
        print("Backend stopped:", annotate_concurrently(clients, project, request_count))


if __name__ == "__main__":
    main()
