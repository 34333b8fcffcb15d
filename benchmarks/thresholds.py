"""Compare the time that each round's suggestions save with that of the best confidence thresholds in hindsight.

Each run retrains after every batch, as a live project does. Even seeds select at random, and odd seeds with the default
strategy. A completed run is stored and is not repeated.
"""

import argparse
import json
import random
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from common import RESULTS, load_split
from eventsift import Document, Schema
from eventsift.evaluation.annotation_cost import ActionCosts, compute_annotation_cost
from eventsift.inference.suggestion_features import collect_confidences
from eventsift.inference.suggestion_regression import PRIOR_WEIGHTS, WeightDistribution
from eventsift.inference.thresholds import collect_observations, filter_by_confidence
from eventsift.selection.registry import select_texts
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.utils.atomic_write import write_file_atomically

THRESHOLDS = [step / 20 for step in range(7, 20)] + [1.01]
TARGET_RATIO = 0.8
NOISY_ARTICLES, SENTENCES_PER_ARTICLE = "phee-noisy-articles", 10
MAX_SLICE_SIZE, CANDIDATE_COUNT = 500, 400


def load_documents(corpus_name, split):
    """Load a corpus. `NOISY_ARTICLES` joins PHEE's sentences, without 40% of the events and 20% of the arguments."""
    if corpus_name != NOISY_ARTICLES:
        return load_split(corpus_name, split)
    rng, sentences, articles = random.Random(0), load_split("phee", split), []
    rng.shuffle(sentences)

    def shift_span(item, offset):
        return replace(item, start=item.start + offset, end=item.end + offset)

    for start in range(0, len(sentences) - SENTENCES_PER_ARTICLE + 1, SENTENCES_PER_ARTICLE):
        text, events = "", []
        for sentence in sentences[start : start + SENTENCES_PER_ARTICLE]:
            for event in sentence.events:
                if rng.random() < 0.6:
                    arguments = tuple(shift_span(a, len(text)) for a in event.arguments if rng.random() < 0.8)
                    events.append(replace(shift_span(event, len(text)), arguments=arguments))
            text += sentence.text + " "
        articles.append(Document(text, events=tuple(events)))
    return articles


def compute_threshold_costs(gold, predicted):
    """Return the seconds to annotate `gold` for each pair of a trigger threshold and an argument threshold."""
    confidences, cache, costs = collect_confidences(predicted), {}, []
    item_counts = {
        (kind, threshold): sum(key[0] == kind and value >= threshold for key, value in confidences.items())
        for kind, threshold in product(("trigger", "link"), THRESHOLDS)
    }
    for trigger, argument in product(THRESHOLDS, repeat=2):
        key = item_counts["trigger", trigger], item_counts["link", argument]
        if key not in cache:
            thresholds = {"trigger": trigger, "argument": argument, "entity": 0.5, "relation": 0.5}
            cache[key] = compute_annotation_cost(gold, filter_by_confidence(predicted, thresholds)).seconds
        costs.append(cache[key])
    return np.array(costs)


def evaluate_round(documents, predictions, suggestions):
    """Return the savings of `suggestions` and of the best thresholds, in percent of the editing time of blank tasks."""
    blank_seconds = sum(compute_annotation_cost(document).seconds for document in documents)
    editing_seconds = blank_seconds - sum(ActionCosts().compute_reading_seconds(d.text) for d in documents)
    seconds = {
        "saving": sum(cost.seconds for cost in map(compute_annotation_cost, documents, suggestions)),
        "best_saving": float(sum(map(compute_threshold_costs, documents, predictions)).min()),
    }
    return {name: 100 * round(blank_seconds - value) / editing_seconds for name, value in seconds.items()}


def simulate_rounds(corpus_name, seed, arguments):
    """Yield each round's result, on dev or on a slice of the training split that is excluded from the pool."""
    pool = load_documents(corpus_name, "train")
    schema = Schema.from_documents(pool)
    random.Random(seed).shuffle(pool)
    slice_size = min(len(pool) // 3, MAX_SLICE_SIZE)
    documents = load_documents(corpus_name, "dev") if arguments.split == "dev" else pool[:slice_size]
    pool, labelled, extractor = pool[slice_size:], [], None
    for task_count in arguments.rounds:
        indices = range(task_count - len(labelled))
        if extractor and seed % 2:
            texts = [document.text for document in pool[:CANDIDATE_COUNT]]
            picks = select_texts(texts, len(indices), extractor, seed=seed, labelled=labelled)
            indices = [pick.pool_index for pick in picks]
        labelled += [pool[index] for index in indices]
        pool = [document for index, document in enumerate(pool) if index not in indices]
        options = TrainingOptions(arguments.encoder, 1000 * seed + task_count)
        extractor = train_extractor(labelled, schema, options, extractor)
        predictions = extractor.predict([document.text for document in documents])
        result = {"tasks": task_count} | evaluate_round(
            documents, predictions, extractor.filter_predictions(predictions)
        )
        if arguments.split == "train":
            pairs = zip(documents, predictions, strict=True)
            result["observations"] = collect_observations(pairs, extractor.calibration.phrases)
        yield result


def load_run(corpus_name, seed, arguments):
    settings = [corpus_name, Path(arguments.encoder or "default").name, arguments.split, seed, *arguments.rounds]
    path = RESULTS / "thresholds" / f"{'_'.join(map(str, settings))}.json"
    if not path.exists():
        rounds = list(simulate_rounds(corpus_name, seed, arguments))
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_file_atomically(path) as stream:
            json.dump(rounds, stream)
    return json.loads(path.read_bytes())


def fit_prior(rounds):
    """Return `PRIOR_WEIGHTS` updated with the observations of `rounds`. No round counts for more than 100 items."""
    prior = {}
    for kind in PRIOR_WEIGHTS:
        samples = [result["observations"].get(kind, []) for result in rounds]
        rows = [(features, target, min(100 / len(sample), 1)) for sample in samples for features, target, _ in sample]
        distribution = WeightDistribution.create_prior(kind)
        if rows:
            distribution = distribution.fit_posterior(*zip(*rows, strict=True))
        prior[kind] = {name: round(mean, 2) for name, mean in distribution.means.items()}
    return prior


def print_rounds(corpus_name, rounds):
    savings = defaultdict(list)
    for result in rounds:
        savings[result["tasks"]].append((result["saving"], result["best_saving"]))
    cells = ("{}: {:.1f} / {:.1f}".format(tasks, *np.mean(rows, 0)) for tasks, rows in sorted(savings.items()))
    loss_count = sum(result["saving"] < 0 for result in rounds)
    miss_count = sum(result["saving"] < TARGET_RATIO * result["best_saving"] for result in rounds)
    print(corpus_name, *cells, sep=" | ")
    print(
        f"  Of {len(rounds)} rounds, {loss_count} cost time and {miss_count} are below {TARGET_RATIO:.0%} of the best"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--encoder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--rounds", type=int, nargs="+", default=[5, 20, 40, 60, 80], help="Labelled task counts.")
    parser.add_argument("--fit-prior", dest="split", action="store_const", const="train", default="dev")
    arguments = parser.parse_args()
    all_rounds = []
    for corpus_name in arguments.corpora:
        rounds = [result for seed in arguments.seeds for result in load_run(corpus_name, seed, arguments)]
        print_rounds(corpus_name, rounds)
        all_rounds += rounds
    if arguments.split == "train":
        print(json.dumps(fit_prior(all_rounds), indent=4))


if __name__ == "__main__":
    main()
