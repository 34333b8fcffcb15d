"""Submit gold annotations through Label Studio's API, then evaluate the final model on the dev split.

The backend uses its default settings. At about 25 s per task, a round ends before the next one is due. This script
submits without delay, so it reproduces that order by waiting for each round to finish.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

from common import compute_dev_scores, load_split, run_temporary_label_studio
from eventsift import Schema
from eventsift.evaluation.annotation_cost import compute_annotation_cost
from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.demo.launcher import create_project
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_reader import parse_result
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_store import ProjectStore, get_project_key


def wait_for_new_queue(client, store, queue_digest):
    """Wait until the project serves a queue whose digest is not `queue_digest`, and return the new digest."""
    while True:
        if (state := store.load_state()).current_error:
            raise SystemExit(state.current_error)
        is_served = state.model_version == client.get_project(store.project_id)["model_version"]
        if is_served and state.queue_digest not in ("", queue_digest):
            return state.queue_digest
        time.sleep(0.5)


def annotate_tasks(client, store, config, gold_by_id, task_count):
    queue_digest = wait_for_new_queue(client, store, None)
    cost_seconds = {"with pre-annotation": 0, "without": 0}
    submit_latencies, round_latencies = [], []
    for submission_count in range(1, task_count + 1):
        task = client.request("POST", "/api/dm/actions/", {}, id="next_task", project=store.project_id)
        document = gold_by_id[task["data"]["source_id"]]
        prediction = max(task["predictions"], key=lambda row: row["id"])  # the editor shows the newest row
        cost_seconds["with pre-annotation"] += compute_annotation_cost(
            document, parse_result(document.text, prediction["result"], config)[0]
        ).seconds
        cost_seconds["without"] += compute_annotation_cost(document).seconds
        started_at = time.monotonic()
        annotation = {"result": build_result(document, config), "parent_prediction": prediction["id"]}
        client.request("POST", f"/api/tasks/{task['id']}/annotations/", annotation)
        submit_latencies.append(time.monotonic() - started_at)
        if submission_count % ProjectOptions().train_every == 0:
            queue_digest = wait_for_new_queue(client, store, queue_digest)
            round_latencies.append(time.monotonic() - started_at)
    print("Modelled annotation cost in seconds:", {name: round(value) for name, value in cost_seconds.items()})
    print(f"Submit latency: median {statistics.median(submit_latencies):.2f} s, max {max(submit_latencies):.2f} s")
    print(
        f"Latency from submit to new queue: median {statistics.median(round_latencies):.0f} s, "
        f"max {max(round_latencies):.0f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="phee")
    parser.add_argument("--tasks", type=int, default=300)
    arguments = parser.parse_args()
    documents = [
        replace(document, id=str(index)) for index, document in enumerate(load_split(arguments.corpus, "train"))
    ]
    xml = write_config(Schema.from_documents(documents), has_untyped_endpoints(documents))
    port = servers.find_free_port()
    with run_temporary_label_studio() as (client, environment):
        model_dir = Path(environment["MODEL_DIR"])
        with servers.run_backend(port, environment):
            project_id = create_project(
                client, "Benchmark", xml, [replace(document, labelled=False) for document in documents]
            )
            client.request(
                "POST", "/api/ml/", {"project": project_id, "url": f"http://127.0.0.1:{port}", "title": "Eventsift"}
            )
            store = ProjectStore(model_dir, get_project_key(client.get_project(project_id)))
            annotate_tasks(
                client, store, parse_config(xml), {document.id: document for document in documents}, arguments.tasks
            )
        last_round = store.load_state().rounds[-1]
        print(
            f"Round {last_round.number}: {last_round.training_task_count} training tasks, "
            f"{last_round.held_out_task_count} held out"
        )
        print(
            "F1 on dev:", compute_dev_scores(store.get_model_directory(last_round.number), arguments.corpus, model_dir)
        )


if __name__ == "__main__":
    main()
