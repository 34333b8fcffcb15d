"""Count the imports that lose their annotations on SQLite, when they start just after another project is connected."""

import argparse
import random
import time
from dataclasses import replace
from pathlib import Path

from common import load_split, run_temporary_label_studio
from eventsift import Schema
from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.demo.launcher import create_project
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.storage.project_store import ProjectStore, get_project_key


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=100)
    parser.add_argument("--tasks", type=int, default=500, help="The number of annotated tasks in each import.")
    parser.add_argument("--max-delay", type=float, default=2, help="Imports start 0.5 to this many seconds later.")
    arguments = parser.parse_args()
    documents = load_split("phee", "train")[: max(arguments.tasks, 200)]
    xml = write_config(Schema.from_documents(documents), has_untyped_endpoints(documents))
    pool = [replace(document, labelled=False) for document in documents[:200]]
    tasks = [
        {"data": {"text": document.text}, "annotations": [{"result": build_result(document, parse_config(xml))}]}
        for document in documents[: arguments.tasks]
    ]
    rng, port, loss_count = random.Random(0), servers.find_free_port(), 0
    with run_temporary_label_studio() as (client, environment), servers.run_backend(port, environment):
        for try_count in range(1, arguments.tries + 1):
            connected_id = create_project(client, "Connected", xml, pool)
            importing_id = client.request("POST", "/api/projects/", {"title": "Importing", "label_config": xml})["id"]
            store = ProjectStore(Path(environment["MODEL_DIR"]), get_project_key(client.get_project(connected_id)))
            connection = {"project": connected_id, "url": f"http://127.0.0.1:{port}", "title": "Eventsift"}
            client.request("POST", "/api/ml/", connection)
            time.sleep(rng.uniform(0.5, arguments.max_delay))
            client.request("POST", f"/api/projects/{importing_id}/import", tasks)
            loss_count += client.get_project(importing_id)["total_annotations_number"] != len(tasks)
            # A backend that never writes would also cause no loss.
            while client.get_project(connected_id)["model_version"] != store.load_state().model_version:
                time.sleep(0.3)
            for project_id in (connected_id, importing_id):
                client.request("DELETE", f"/api/projects/{project_id}/")
            print(f"{loss_count} of {try_count} imports lost annotations", flush=True)


if __name__ == "__main__":
    main()
