"""Eventsift's speed against its baselines, in one run, with the same encoder and threads. Run it on an idle machine.

python benchmarks/speed.py MODEL_DIRECTORY CORPUS [PART ...]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import httpx

from common import CORPORA, install_model, load_split, measure_seconds, run_eventsift, splice_texts
from eventsift import Document, Extractor
from eventsift.formats.jsonl import write_jsonl
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.training.trainer import DelayedTrainer
from eventsift.utils.process_setup import configure_torch_runtime
from eventsift_backend.cli.demo import servers
from eventsift_backend.label_studio.config_writer import write_config
from eventsift_backend.process_setup import WORKER_NICENESS
from eventsift_backend.storage.project_store import ProjectStore
from peers import build_onnx_encoder, build_stock_pipeline, measure_trainer_throughput, save_encoder

POOL_TOKENS = 20_000 * 38  # 20,000 sentences of CG, or the same token count of another corpus
PROJECT_KEY = "1.1"
ONNX_BASELINE = "ONNX Runtime int8, encoder alone"


def print_comparison(name, value, baseline_name, baseline, unit):
    print(f"{name}: {value:.4g} {unit}; {baseline_name}: {baseline:.4g}; ratio {value / baseline:.2f}", flush=True)


class SpeedBenchmark:
    def __init__(self, model, name, directory):
        self.model, self.name, self.directory = model, name, directory
        self.extractor = Extractor.load(model)
        self.encoder = save_encoder(self.extractor, directory / "encoder")
        self.texts = [document.text for document in load_split(name, "dev")]
        self.token_counts = [text.count_tokens() + 2 for text in self.extractor.tokenizer.tokenize_texts(self.texts)]
        # A wide encoder gets a third of the work, so that each part takes seconds.
        self.scale = 1 if self.extractor.engine.network.encoder.config.hidden_size < 768 else 1 / 3

    def sample_texts(self, token_count):
        """Return evenly spaced texts of the dev split, with about `token_count` scaled tokens in total."""
        step = max(round(sum(self.token_counts) / (token_count * self.scale)), 1)
        return self.texts[::step]

    def measure_throughput(self, function, token_count):
        """Return the tokens per second of `function`, the better of two runs."""
        texts = self.sample_texts(token_count)
        return self.count_tokens(texts) / min(measure_seconds(lambda: function(texts)) for _ in range(2))

    def count_tokens(self, texts):
        return sum(text.count_tokens() + 2 for text in self.extractor.tokenizer.tokenize_texts(texts))

    @cached_property
    def stock_pipeline(self):
        return build_stock_pipeline(self.encoder)

    @cached_property
    def stock_throughput(self):
        return self.measure_throughput(self.stock_pipeline, 5000)

    @cached_property
    def onnx_throughput(self):
        return self.measure_throughput(build_onnx_encoder(self.encoder), 30_000)

    def write_pool(self, token_count):
        texts = list(splice_texts(self.texts, round(token_count / statistics.mean(self.token_counts))))
        write_jsonl((Document(text, labelled=False) for text in texts), self.directory / "pool.jsonl")
        return self.directory / "pool.jsonl", self.count_tokens(texts)

    @contextmanager
    def run_server(self):
        """Yield a function that calls /predict on a real server."""
        port, xml = servers.find_free_port(), write_config(self.extractor.schema, True)
        install_model(ProjectStore(self.directory / "models", PROJECT_KEY), self.extractor)
        with (
            servers.run_backend(port, {"MODEL_DIR": str(self.directory / "models")}, self.directory / "log"),
            httpx.Client(trust_env=False, timeout=600) as http,
        ):

            def request_predictions(texts):
                tasks = [{"data": {"text": text}} for text in texts]
                body = {"project": PROJECT_KEY, "label_config": xml, "tasks": tasks}
                assert len(http.post(f"http://127.0.0.1:{port}/predict", json=body).json()["results"]) == len(texts)

            request_predictions(self.texts[:2])
            yield request_predictions

    def measure_extraction(self):
        with self.run_server() as request_predictions:
            rates = {"/predict in bulk": self.measure_throughput(request_predictions, 40_000)}
        path, token_count = self.write_pool(200_000 * self.scale)
        startup_seconds = measure_seconds(lambda: run_eventsift("predict", self.model, os.devnull, "--out", os.devnull))
        output_path = self.directory / "predictions.jsonl"
        elapsed = (
            measure_seconds(lambda: run_eventsift("predict", self.model, path, "--out", output_path)) - startup_seconds
        )
        rates[f"eventsift predict, after {startup_seconds:.1f} s of start-up"] = token_count / elapsed
        for name, rate in rates.items():
            print_comparison(name, rate, "stock pipeline", self.stock_throughput, "tokens/s")
            print_comparison(name, rate, ONNX_BASELINE, self.onnx_throughput, "tokens/s")

    def measure_ranking(self):
        path, token_count = self.write_pool(POOL_TOKENS)
        output_path = self.directory / "picks"
        rate = token_count / measure_seconds(
            lambda: run_eventsift("rank", self.model, path, "--count", 100, "--out", output_path)
        )
        print_comparison("eventsift rank, start-up included", rate, ONNX_BASELINE, self.onnx_throughput, "tokens/s")

    def measure_training(self):
        """Alternate steps with and without MBLP, so that both are measured under the same load."""
        steps, step = {True: [], False: []}, DelayedTrainer._train_step

        def time_step(trainer, index, examples, _):
            trains_mblp = index % 2 == 1
            token_count = sum(example.window.token_count + 2 for example in examples)
            steps[trains_mblp].append(
                (token_count, measure_seconds(lambda: step(trainer, index, examples, trains_mblp)))
            )

        DelayedTrainer._train_step = time_step
        train_extractor(
            load_split(self.name, "train"),
            options=TrainingOptions(steps=round(60 * self.scale**0.5)),
            previous=self.copy_partly_trained(),
        )
        DelayedTrainer._train_step = step
        with_mblp, without_mblp = (
            sum(count for count, _ in rows[4:]) / sum(elapsed for _, elapsed in rows[4:]) for rows in steps.values()
        )
        baseline = measure_trainer_throughput(self.encoder, self.sample_texts(6000))
        print_comparison("Training", with_mblp, "transformers.Trainer", baseline, "tokens/s")
        print_comparison("A token of training", 1e6 / with_mblp, "without MBLP", 1e6 / without_mblp, "µs")

    def copy_partly_trained(self):
        documents = load_split(self.name, "train")
        fingerprints = frozenset(document.compute_fingerprint() for document in documents[: len(documents) // 3])
        return replace(self.extractor.copy(), training_fingerprints=fingerprints)

    def measure_latency(self):
        def measure_latencies(function, delay_seconds=0.0):
            for text in self.sample_texts(6000)[:150]:
                time.sleep(delay_seconds)
                yield 1000 * measure_seconds(lambda text=text: function([text]))

        def compute_p95(values):
            return statistics.quantiles(values, n=20)[-1]

        with self.run_server() as request_predictions:
            list(measure_latencies(request_predictions)), list(measure_latencies(self.stock_pipeline))
            idle = list(measure_latencies(request_predictions))
            baseline = statistics.median(measure_latencies(self.stock_pipeline))
            print_comparison("/predict, one text, median", statistics.median(idle), "stock pipeline", baseline, "ms")
            command = [sys.executable, "-m", "eventsift_backend", "train", CORPORA / self.name / "train.jsonl"]
            command += ["--encoder", self.encoder, "--out", self.directory / "trained"]
            command = ["nice", "-n", str(WORKER_NICENESS), *map(str, command)]
            with servers.run_process(command, {}, self.directory / "log"):
                time.sleep(12)
                busy = list(measure_latencies(request_predictions, 0.03))
            print_comparison("/predict during training, p95", compute_p95(busy), "idle", compute_p95(idle), "ms")


def main():
    parts = ["extraction", "ranking", "training", "latency"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}. [default: all]")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    configure_torch_runtime()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = SpeedBenchmark(arguments.model, arguments.corpus, Path(directory))
        mean_tokens = statistics.mean(benchmark.token_counts)
        print(f"{benchmark.extractor.encoder_name} on {arguments.corpus}, {mean_tokens:.0f} tokens per text")
        for part in arguments.parts or parts:
            getattr(benchmark, f"measure_{part}")()


if __name__ == "__main__":
    main()
