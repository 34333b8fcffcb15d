"""The simulations behind docs/selection.md. Each resumes after an interruption.

python benchmarks/selection.py CORPUS [PART ...]
"""

import argparse
import random

from common import CORPORA, RESULTS, load_split, run_eventsift
from eventsift import Schema
from eventsift.formats.brat import write_brat
from eventsift.formats.brat_config import read_brat_config
from eventsift.formats.jsonl import write_jsonl

SMALL_ENCODER, TINY_ENCODER = "sentence-transformers/all-MiniLM-L6-v2@3", "sentence-transformers/all-MiniLM-L6-v2@1"
PUBLISHED = ["mblp-paper", "loss-prediction", "uncertainty", "diversity", "uncertainty-diversity", "ontology"]
HAN_AND_KIM = ["ontology:features=predicates", "static-entropy"]
DENSE_PARTS = {
    "default": (TINY_ENCODER, ["random", "mblp"], 3, 6),
    "published": (SMALL_ENCODER, ["random", *PUBLISHED], 3, 6),
}

# corpus: (batch size, {part: (encoder, strategies, seeds, rounds)})
EXPERIMENTS = {
    "cg": (100, DENSE_PARTS),
    "phee": (100, DENSE_PARTS),
    "cg-sparse": (100, {
        "random": (TINY_ENCODER, ["random"], 3, 6),
        "default": (TINY_ENCODER, ["mblp"], 3, 3),
        "sampler": (TINY_ENCODER, ["event-sampling"], 3, 3),
        "published": DENSE_PARTS["published"],
    }),
    "fewfc": (100, {"default": ("google-bert/bert-base-chinese@1", ["random", "mblp"], 3, 6)}),
    "cg-abstracts": (30, {
        "default": (TINY_ENCODER, ["random", "mblp"], 3, 10),
        "published": (TINY_ENCODER, HAN_AND_KIM, 1, 10),
    }),
    "gro-abstracts": (15, {"published": (TINY_ENCODER, ["random", *HAN_AND_KIM], 1, 10)}),
}  # fmt: skip
FEWFC_POOL_SIZE = 2000


def prepare_pool(name):
    if name == "fewfc":
        path = RESULTS / "fewfc-pool.jsonl"
        write_jsonl(random.Random(0).sample(load_split(name, "train"), FEWFC_POOL_SIZE), path)
        return path
    if name == "cg-abstracts":  # as brat, which stores the type hierarchy
        path = RESULTS / "cg-abstracts-pool"
        if not path.exists():
            documents = load_split(name, "train")
            write_brat(documents, Schema.from_documents(documents, read_brat_config(CORPORA / "brat" / "cg")), path)
        return path
    return CORPORA / name / "train.jsonl"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=EXPERIMENTS)
    parser.add_argument("parts", nargs="*", help="Some of the corpus's parts. [default: all]")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    corpus, (batch_size, parts) = arguments.corpus, EXPERIMENTS[arguments.corpus]
    for part in arguments.parts or parts:
        encoder, strategies, seeds, rounds = parts[part]
        options = [token for strategy in strategies for token in ("--strategy", strategy)]
        options += ["--seeds", seeds, "--rounds", rounds, "--batch", batch_size, "--jobs", arguments.jobs]
        options += ["--encoder", encoder, "--consolidation-minutes", 0, "--test", CORPORA / corpus / "dev.jsonl"]
        output_directory = RESULTS / f"selection-{corpus}-{encoder.rpartition('/')[2]}"
        print(run_eventsift("simulate", prepare_pool(corpus), "--out", output_directory, *options))


if __name__ == "__main__":
    main()
