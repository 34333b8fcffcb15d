"""Measure a round's latency, from the last submit in Label Studio to the new queue, and its worker's peak memory.

python benchmarks/rounds.py MODEL_DIRECTORY CORPUS LABELLED:POOL [LABELLED:POOL ...]

MODEL_DIRECTORY is installed as the previous round's model. Sizes that exceed the corpus use copies and synthetic texts.
"""

import argparse
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import psutil

from common import (
    get_peak_rss_megabytes,
    install_model,
    load_split,
    measure_seconds,
    run_temporary_label_studio,
    splice_texts,
)
from eventsift import Document, Extractor, Schema
from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.demo.launcher import create_project
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_reader import parse_result
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_store import ProjectStore, get_project_key
from eventsift_backend.workflow.training_round import compute_options_digest, compute_schema_digest
from peers import build_stock_pipeline, measure_trainer_throughput, save_encoder

NEW_TASK_COUNT = 20
STOCK_EPOCH_COUNT = 3


def build_documents(corpus_name, labelled_count, pool_count, text_length):
    source = load_split(corpus_name, "train")
    labelled = [
        replace(document, id=str(index), text=f"{document.text} {index}")
        for index, document in enumerate(islice(cycle(source), labelled_count))
    ]
    texts = splice_texts([document.text for document in source], 10**9)
    pool = []
    for _ in range(pool_count):
        text = next(texts)
        while len(text) < text_length:
            text += " " + next(texts)
        pool.append(Document(text[: text_length or None], labelled=False))
    return labelled, pool


def wait_until_idle(store, round_count):
    while True:
        state = store.load_state()
        if state.current_error:
            raise SystemExit(state.current_error)
        if len(state.rounds) == round_count and state.queue and not store.is_locked():
            return
        time.sleep(0.2)


def measure_round(client, environment, model_directory, labelled, pool):
    xml = write_config(Schema.from_documents(labelled), has_untyped_endpoints(labelled))
    config, old_documents, new_documents = parse_config(xml), labelled[:-NEW_TASK_COUNT], labelled[-NEW_TASK_COUNT:]
    project_id = create_project(
        client,
        "Rounds",
        xml,
        [*old_documents, *(replace(document, labelled=False) for document in new_documents), *pool],
    )
    store = ProjectStore(Path(environment["MODEL_DIR"]), get_project_key(client.get_project(project_id)))
    task_ids = [task["id"] for task in islice(client.iterate_tasks(project_id, include="id"), len(labelled))]
    fingerprints = {
        task_id: parse_result(document.text, build_result(document, config), config)[0].compute_fingerprint()
        for task_id, document in zip(task_ids, old_documents, strict=False)
    }
    # Hold out 10% of the labelled tasks, as in a project that was connected from the start.
    held_out_ids = set(list(fingerprints)[::10])
    extractor = Extractor.load(model_directory).with_schema(config.schema)
    extractor = replace(
        extractor,
        training_fingerprints=frozenset(
            value for task_id, value in fingerprints.items() if task_id not in held_out_ids
        ),
    )
    digests = {
        "schema_digest": compute_schema_digest(config.schema),
        "options_digest": compute_options_digest(ProjectOptions()),
    }
    install_model(
        store,
        extractor,
        round_fingerprints=fingerprints,
        held_out_ids=frozenset(held_out_ids),
        last_version_number=1,
        **digests,
    )

    port = servers.find_free_port()
    with servers.run_backend(
        port, environment | {"EVENTSIFT_TRAIN_EVERY": str(NEW_TASK_COUNT)}, Path(environment["MODEL_DIR"], "log")
    ) as server:
        connection = client.request(
            "POST", "/api/ml/", {"project": project_id, "url": f"http://127.0.0.1:{port}", "title": "Eventsift"}
        )
        first_queue_seconds = measure_seconds(lambda: wait_until_idle(store, 1))
        queue_digest = store.load_state().queue_digest
        for submission_count, (task_id, document) in enumerate(
            zip(task_ids[-NEW_TASK_COUNT:], new_documents, strict=True), 1
        ):
            if submission_count == NEW_TASK_COUNT:
                print("Timing started.", file=sys.stderr, flush=True)
                time.sleep(2)
                started_at = time.perf_counter()
            client.request("POST", f"/api/tasks/{task_id}/annotations/", {"result": build_result(document, config)})
        wait_until_idle(store, 2)
        round_seconds = time.perf_counter() - started_at
        assert store.load_state().queue_digest != queue_digest
        assert store.load_state().model_version == client.get_project(project_id)["model_version"]
        peak_megabytes = max(get_peak_rss_megabytes(child.pid) for child in psutil.Process(server.pid).children())
        client.request("DELETE", f"/api/ml/{connection['id']}")
    store.save_state(store.load_state().model_copy(update={"connected": False}))
    return round_seconds, peak_megabytes, first_queue_seconds


def estimate_stock_round_seconds(model_directory, labelled, pool):
    """Extrapolate the official backend's time from samples: training on `labelled`, then inference on `pool`."""
    extractor, texts = Extractor.load(model_directory), [document.text for document in labelled]
    token_count = sum(
        min(len(token_ids), 512) for token_ids in extractor.tokenizer.pretrained(texts, verbose=False)["input_ids"]
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        encoder_directory = save_encoder(extractor, Path(temporary_directory))
        pipeline, sample = build_stock_pipeline(encoder_directory), [document.text for document in pool[:200]]
        training_seconds = STOCK_EPOCH_COUNT * token_count / measure_trainer_throughput(encoder_directory, texts[:120])
        return training_seconds + len(pool) / len(sample) * measure_seconds(lambda: pipeline(sample))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("sizes", nargs="+")
    parser.add_argument("--characters", type=int, default=0, help="The length of each text in the pool.")
    parser.add_argument(
        "--stock", action="store_true", help="Also estimate the official backend's time at the first size."
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with run_temporary_label_studio() as (client, environment):
        for size in arguments.sizes:
            labelled, pool = build_documents(arguments.corpus, *map(int, size.split(":")), arguments.characters)
            round_seconds, peak_megabytes, first_queue_seconds = measure_round(
                client, environment, arguments.model, labelled, pool
            )
            print(
                f"{size}: round {round_seconds:.1f} s, worker {peak_megabytes} MB, "
                f"first queue after {first_queue_seconds:.0f} s",
                flush=True,
            )
            if arguments.stock and size == arguments.sizes[0]:
                stock_seconds = estimate_stock_round_seconds(arguments.model, labelled, pool)
                print(f"Official backend: {stock_seconds:.0f} s; ratio {stock_seconds / round_seconds:.1f}", flush=True)
            print("Timing finished.", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
