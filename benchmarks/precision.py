"""The F1 and CPU time of optimized inference (bf16, int8, packed weights) against unoptimized fp32.

python benchmarks/precision.py MODEL_DIRECTORY CORPUS
"""

import argparse
import time
from pathlib import Path

import torch

from common import load_split
from eventsift import Extractor
from eventsift.evaluation.intervals import ESTIMATED_MEASURES
from eventsift.evaluation.metrics import compute_scores
from eventsift.modeling.hardware import Hardware


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus")
    parser.add_argument("--texts", type=int, help="The maximum number of texts.")
    parser.add_argument("--avx2", action="store_true", help="Use the settings of a processor with AVX2 only.")
    arguments = parser.parse_args()
    gold, cpu = load_split(arguments.corpus, "dev")[: arguments.texts], torch.device("cpu")
    for hardware in (Hardware(cpu), Hardware(cpu, onednn=True) if arguments.avx2 else Hardware.detect()):
        extractor = Extractor.load(arguments.model, hardware)
        extractor.predict([gold[0].text])
        start_time = time.process_time()
        predicted = extractor.predict([document.text for document in gold])
        cpu_seconds, scores = time.process_time() - start_time, compute_scores(zip(gold, predicted, strict=True))
        print(
            hardware,
            f"{cpu_seconds:.1f} s of CPU;",
            *(f"{name} {scores[name].f1:.2f}" for name in ESTIMATED_MEASURES),
            flush=True,
        )


if __name__ == "__main__":
    main()
