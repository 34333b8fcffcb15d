"""How well each predictor ranks unseen texts by their true loss: Spearman's correlation on dev, after two rounds."""

import argparse
import random

import numpy as np
import torch

from common import load_split
from eventsift import Schema
from eventsift.modeling.losses import compute_extraction_losses
from eventsift.modeling.mblp import TOP_LOSS_COUNT, compute_importance
from eventsift.preprocessing.batching import collate_targets
from eventsift.preprocessing.targets import encode_targets
from eventsift.selection.baselines import compute_entropies, predict_losses
from eventsift.training.pipeline import TrainingOptions, train_extractor


def compute_spearman(first, second):
    def compute_ranks(values):
        _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (counts.cumsum() - (counts - 1) / 2)[indices]

    return np.corrcoef(compute_ranks(first), compute_ranks(second))[0, 1]


def compute_true_losses(extractor, documents):
    """Yield the paper's target: the mean of each text's ten largest balanced losses."""
    engine = extractor.engine
    for document in documents:
        windows = engine.build_windows(engine.tokenizer.tokenize_texts([document.text])[0])
        items = encode_targets(document, windows, extractor.schema, engine.statistics)
        batch = engine.build_batch(windows)
        targets = collate_targets(items, [frozenset()] * len(items), extractor.schema).to(batch.token_ids.device)
        with torch.inference_mode():
            losses = compute_extraction_losses(engine.network(batch, engine.statistics, targets), batch, targets)
        balanced = extractor.mblp.balance_losses([losses.words, losses.pairs])
        yield float(compute_importance(balanced, torch.zeros_like(balanced, dtype=torch.long), 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--encoder")
    arguments = parser.parse_args()
    pool, dev, extractor = load_split(arguments.corpus, "train"), load_split(arguments.corpus, "dev"), None
    labelled, texts = random.Random(0).sample(pool, 200), [document.text for document in dev]
    for count in (100, 200):
        extractor = train_extractor(
            labelled[:count], Schema.from_documents(pool), TrainingOptions(arguments.encoder), extractor
        )
    true_losses = list(compute_true_losses(extractor, dev))
    for name, estimate_losses in (("entropy", compute_entropies), ("MBLP", predict_losses)):
        correlation = compute_spearman(list(estimate_losses(extractor, texts, TOP_LOSS_COUNT)), true_losses)
        print(f"{arguments.corpus}, {name}: {correlation:.2f}")


if __name__ == "__main__":
    main()
