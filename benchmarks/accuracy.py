"""F1 on dev after `eventsift train`. Models are cached under results/, so an interrupted series resumes.

python benchmarks/accuracy.py cg:300 cg phee
"""

import argparse
import json
import random
import time

from common import RESULTS, compute_dev_scores, load_split, run_eventsift
from eventsift.formats.jsonl import write_jsonl


def measure_accuracy(name, size, seed, encoder):
    directory = RESULTS / "-".join(
        ["accuracy", name, size or "all", str(seed), (encoder or "default").replace("/", "_")]
    )
    if not (directory / "result.json").exists():
        documents = load_split(name, "train")
        write_jsonl(random.Random(seed).sample(documents, int(size)) if size else documents, directory / "train.jsonl")
        start_time = time.monotonic()
        encoder_options = ["--encoder", encoder] if encoder else []
        run_eventsift(
            "train", directory / "train.jsonl", "--out", directory / "model", "--seed", seed, *encoder_options
        )
        (directory / "result.json").write_text(json.dumps({"seconds": round(time.monotonic() - start_time)}))
    seconds = json.loads((directory / "result.json").read_text())["seconds"]
    return {**compute_dev_scores(directory / "model", name, directory), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="CORPUS, or CORPUS:SIZE for the mean of three random samples")
    parser.add_argument("--encoder")
    arguments = parser.parse_args()
    for run in arguments.runs:
        name, _, size = run.partition(":")
        results = [measure_accuracy(name, size, seed, arguments.encoder) for seed in range(3 if size else 1)]
        mean = {key: round(sum(result[key] for result in results) / len(results), 2) for key in results[0]}
        print(run, arguments.encoder or "default", mean, *(results if size else ()), flush=True)


if __name__ == "__main__":
    main()
