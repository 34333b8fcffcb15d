"""Han and Kim's Table 3 on GRO: the fraction of a sentence's N concepts among the N most probable."""

import argparse

import numpy as np

from common import load_split
from eventsift.selection.concept_model import ConceptModel, get_feature_extractor
from eventsift.selection.registry import STRATEGIES

FOLD_COUNT = 10


def compute_prediction_rates(sentences, measure):
    """Return the rate by Eq. 4 alone, and with the prior of Eq. 2."""
    rates = []
    for fold in np.array_split(np.arange(len(sentences)), FOLD_COUNT):  # in order, so that abstracts are not split
        model = ConceptModel(sentences[: fold[0]] + sentences[fold[-1] + 1 :], measure)
        for features, concepts in (sentences[index] for index in fold if sentences[index][1]):
            scores = model.compute_likelihoods(features), model.compute_posteriors(features)
            rankings = (
                [column for column in np.argsort(-score)[: len(concepts)] if score[column] > 0] for score in scores
            )
            rates.append(
                [sum(model.concepts[column] in concepts for column in ranking) / len(concepts) for ranking in rankings]
            )
    return np.mean(rates, 0)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    documents, options = load_split("gro", "train") + load_split("gro", "dev"), STRATEGIES["ontology"].options
    print("| Weight |", " | ".join(options["features"]), "|")
    for measure in options["weight"]:
        cells = []
        for extract_features in map(get_feature_extractor, options["features"]):
            sentences = [
                (extract_features(d.text), {c for c in d.get_labels() if c[0] in ("event", "entity")})
                for d in documents
            ]
            cells.append("{:.3f} ({:.3f})".format(*compute_prediction_rates(sentences, measure)))
        print(f"| {measure} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
