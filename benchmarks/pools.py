"""The time and memory of `eventsift rank` as the pool grows.

python benchmarks/pools.py MODEL_DIRECTORY CORPUS SIZE [SIZE ...]
"""

import argparse
import resource
import tempfile
from pathlib import Path

from common import load_split, run_eventsift, splice_texts
from eventsift import Document
from eventsift.formats.jsonl import write_jsonl


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("sizes", type=int, nargs="+")
    arguments = parser.parse_args()
    texts, cpu_seconds = [document.text for document in load_split(arguments.corpus, "train")], 0
    with tempfile.TemporaryDirectory() as name:
        pool, output_path = Path(name, "pool.jsonl"), Path(name, "selected.jsonl")
        for size in sorted(arguments.sizes):  # ru_maxrss is the maximum over all previous runs
            write_jsonl((Document(text, labelled=False) for text in splice_texts(texts, size)), pool)
            run_eventsift("rank", arguments.model, pool, "--count", 100, "--out", output_path)
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            previous_seconds, cpu_seconds = cpu_seconds, usage.ru_utime + usage.ru_stime
            print(f"{size}: {cpu_seconds - previous_seconds:.0f} s of CPU, {usage.ru_maxrss >> 10} MB", flush=True)


if __name__ == "__main__":
    main()
