"""Compare training on N random sentences, the same with the pool, and training on 2N. Completed runs are stored.

python benchmarks/consolidation.py cg:300 phee:300 --seeds 0 1 2
"""

import argparse
import json
import random
import time

import numpy as np

from common import RESULTS, load_split
from eventsift import Extractor, Schema
from eventsift.evaluation.metrics import compute_scores
from eventsift.training.consolidation import consolidate_extractor
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.training.schedule import CONSOLIDATION_MINUTES
from eventsift.utils.process_setup import configure_torch_runtime

ROUND_SIZE, SLICE_FRACTION = 20, 0.25
VARIANTS = {
    "labels": "one training",
    "pool": "one training, then consolidation",
    "double": "one training on twice the labels",
    "rounds": f"rounds of {ROUND_SIZE}",
    "rounds-pool": f"rounds of {ROUND_SIZE}, then consolidation",
}


def load_result(variant, name, size, seed, arguments):
    """Return the quality and the minutes of `variant`. It is scored on dev, or on the end of the training split."""
    settings = [name, size, seed, arguments.split, (arguments.encoder or "default").replace("/", "_")]
    directory = RESULTS / "consolidation" / "-".join(map(str, settings))
    if not (path := directory / f"{variant}.json").exists():
        documents, test = load_split(name, "train"), load_split(name, "dev")
        if arguments.split == "train":
            boundary = round(len(documents) * (1 - SLICE_FRACTION))
            documents, test = documents[:boundary], documents[boundary:]
        schema, options = Schema.from_documents(documents), TrainingOptions(arguments.encoder, seed)
        random.Random(seed).shuffle(documents)
        start_variant = {"pool": "labels", "rounds-pool": "rounds"}.get(variant)
        if start_variant:
            load_result(start_variant, name, size, seed, arguments)
        started_at, extractor = time.monotonic(), None
        if start_variant:
            teacher, pool = Extractor.load(directory / start_variant), [d.text for d in documents[size:]]
            extractor = consolidate_extractor(teacher, documents[:size], pool, options, CONSOLIDATION_MINUTES)
        elif variant == "rounds":
            for count in range(ROUND_SIZE, size + 1, ROUND_SIZE):
                round_options = TrainingOptions(arguments.encoder, 1000 * seed + count)
                extractor = train_extractor(documents[:count], schema, round_options, extractor)
        else:
            extractor = train_extractor(documents[: size * (2 if variant == "double" else 1)], schema, options)
        minutes = (time.monotonic() - started_at) / 60
        extractor.save(directory / variant)
        scores = compute_scores(zip(test, extractor.predict([document.text for document in test]), strict=True))
        path.write_text(json.dumps([scores.quality, scores["trigger"].f1, scores["attached"].f1, minutes]))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="CORPUS:SIZE")
    parser.add_argument("--encoder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["labels", "pool", "double"])
    parser.add_argument("--split", choices=["dev", "train"], default="dev", help="Tune on train only.")
    arguments = parser.parse_args()
    configure_torch_runtime()
    for run in arguments.runs:
        name, size = run.split(":")
        for variant in arguments.variants:
            results = [load_result(variant, name, int(size), seed, arguments) for seed in arguments.seeds]
            summary = "quality {:.1f} (trigger {:.1f}, attached {:.1f}), {:.1f} min".format(*np.mean(results, 0))
            print(f"{run}, {VARIANTS[variant]}: {summary}; by seed", *(f"{r[0]:.1f}" for r in results), flush=True)


if __name__ == "__main__":
    main()
