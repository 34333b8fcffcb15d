"""Score one pool with one rq worker and with two, on one thread each. The selections must be identical.

python benchmarks/workers.py MODEL_DIRECTORY CORPUS
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import torch

from common import install_model, load_split, splice_texts
from eventsift import Extractor
from eventsift.selection.registry import select_texts
from eventsift.utils.process_setup import configure_torch_runtime
from eventsift_backend.cli.demo import servers
from eventsift_backend.jobs.rq_runner import create_chunk_scorer
from eventsift_backend.settings import Settings
from eventsift_backend.storage.heartbeat import start_heartbeat
from eventsift_backend.storage.model_cache import ModelCache
from eventsift_backend.storage.project_store import ProjectStore


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("--pool", type=int, default=10_000)
    arguments = parser.parse_args()
    configure_torch_runtime()
    torch.set_num_threads(1)
    pool = list(splice_texts([document.text for document in load_split(arguments.corpus, "train")], arguments.pool))
    port = servers.find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        model_dir = Path(directory)
        os.environ |= {"MODEL_DIR": directory, "REDIS_URL": f"redis://127.0.0.1:{port}/0", "OMP_NUM_THREADS": "1"}
        store = ProjectStore(model_dir, "1.1")
        install_model(store, Extractor.load(arguments.model))
        model = ModelCache(1).get_model(store, store.load_state())
        start_heartbeat(model_dir, "worker")  # this process acts as the worker that holds the project lock

        def time_selection(texts, chunk_scorer):
            started_at = time.perf_counter()
            picks = select_texts(texts, 100, model.extractor, "mblp:screen=off", chunk_scorer=chunk_scorer)
            return picks, time.perf_counter() - started_at

        redis_command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", directory]
        worker_command = [sys.executable, "-m", "eventsift_backend", "worker"]
        with (
            servers.run_process(redis_command, {}, model_dir / "log"),
            servers.run_process(worker_command, {}, model_dir / "log"),
        ):
            while not (chunk_scorer := create_chunk_scorer(Settings.from_environment(), store, model)):
                time.sleep(0.2)  # until the second worker has started
            time_selection(pool[:4000], chunk_scorer)  # warm-up: the first job loads the model
            print("Timing started.", file=sys.stderr, flush=True)
            local_picks, local_seconds = time_selection(pool, None)
            distributed_picks, distributed_seconds = time_selection(pool, chunk_scorer)
            print("Timing finished.", file=sys.stderr, flush=True)
    print(
        f"One worker: {local_seconds:.1f} s; two: {distributed_seconds:.1f} s; "
        f"ratio {local_seconds / distributed_seconds:.2f}; identical selections: {local_picks == distributed_picks}"
    )


if __name__ == "__main__":
    main()
