"""Shared benchmark utilities: corpus loading, the `eventsift` command and a temporary Label Studio."""

import json
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from eventsift.formats.jsonl import read_jsonl
from eventsift_backend.cli.demo import servers
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.storage.round_record import RoundRecord, RoundStatus

CORPORA = Path(os.environ.get("CORPORA", Path(__file__).parents[2] / "shared" / "corpora"))
RESULTS = Path(__file__).with_name("results")


def load_split(corpus_name, split):
    return list(read_jsonl(CORPORA / corpus_name / f"{split}.jsonl", Counter()))


def run_eventsift(*arguments):
    command = [sys.executable, "-m", "eventsift_backend", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compute_dev_scores(model_directory, corpus_name, output_directory):
    """Return the F1 of each metric on the dev split of `corpus_name`. Write predictions to `output_directory`."""
    dev_path, predictions_path = CORPORA / corpus_name / "dev.jsonl", output_directory / "dev-predicted.jsonl"
    run_eventsift("predict", model_directory, dev_path, "--out", predictions_path)
    scores = json.loads(run_eventsift("evaluate", dev_path, predictions_path, "--json"))
    return {metric: round(score["f1"], 2) for metric, score in scores.items() if score["gold"]}


def measure_seconds(function):
    started_at = time.perf_counter()
    function()
    return time.perf_counter() - started_at


def splice_texts(texts, count, seed=0):
    """Yield `count` synthetic texts. Each joins a random first half and a random second half from `texts`."""
    rng, halves = random.Random(seed), []
    for text in texts:
        middle = len(text) // 2
        split_index = max(text.find(" ", middle, middle + 20), middle)
        halves.append((text[:split_index], text[split_index:]))
    for _ in range(count):
        yield rng.choice(halves)[0] + rng.choice(halves)[1]


def get_peak_rss_megabytes(pid):
    """Return the peak resident set size of process `pid`. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


@contextmanager
def run_temporary_label_studio():
    """Yield an API client, and the environment variables that connect a backend to this Label Studio."""
    port, token = servers.find_free_port(), secrets.token_hex(20)
    client = LabelStudioClient(f"http://127.0.0.1:{port}", token)
    with (
        tempfile.TemporaryDirectory() as directory,
        servers.run_label_studio(Path(directory, "studio"), port, secrets.token_hex(8), token),
    ):
        yield (
            client,
            {"LABEL_STUDIO_URL": client.url, "LABEL_STUDIO_API_KEY": token, "MODEL_DIR": f"{directory}/models"},
        )


def make_round_record(number, encoder="", training_task_count=1):
    """Return a promoted round without held-out tasks."""
    return RoundRecord(
        number=number,
        finished_at=datetime.now(UTC),
        duration_seconds=0,
        encoder=encoder,
        training_task_count=training_task_count,
        training_event_count=0,
        held_out_task_count=0,
        scores=None,
        estimates={},
        quality_gain=None,
        status=RoundStatus.PROMOTED,
    )


def install_model(store, extractor, **state_fields):
    """Save `extractor` as round 1 of `store`, and set `state_fields` in the project state."""
    store.create(0)
    extractor.save(store.get_model_directory(1))
    record = make_round_record(1, extractor.encoder_name, len(extractor.training_fingerprints))
    store.save_state(store.load_state().model_copy(update={"rounds": [record], **state_fields}))
