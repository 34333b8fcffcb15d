"""Evaluate the status page's confidence interval, forecast and advice to stop.

One simulated run of the default strategy is scored after each round, on dev and on a reserve of training texts. Each
replay samples its held-out tasks from that reserve, one for every nine training tasks.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np

from common import RESULTS, load_split
from eventsift import Schema
from eventsift.evaluation.forecast import RoundSummary, forecast_quality
from eventsift.evaluation.intervals import (
    compute_f1_scores,
    compute_quality_gain,
    count_matches_per_task,
    estimate_scores,
)
from eventsift.selection.registry import DEFAULT_STRATEGY
from eventsift.simulation.run import SimulationConfig, SimulationRun

REPLAY_COUNT = 200
FORECAST_ROUNDS = 2
SMALL_PROJECT_ROUND = 2  # 40 abstracts, with --batch 18


def load_match_counts(arguments):
    """Return the counts on the reserve, dev and newly selected tasks, each (rounds, tasks, measures, 3)."""
    name, encoder, seed = arguments.corpus, arguments.encoder, arguments.seed
    settings = (name, encoder or "default", arguments.batch, arguments.rounds, arguments.reserve, seed)
    path = RESULTS / f"estimates-{'-'.join(map(str, settings)).replace('/', '_')}.npz"
    if not path.exists():
        documents = load_split(name, "train")
        random.Random(seed).shuffle(documents)
        test_sets = {"reserve": documents[: arguments.reserve], "dev": load_split(name, "dev")}
        schema = Schema.from_documents(documents)
        config = SimulationConfig(documents[arguments.reserve :], [], schema, arguments.batch, encoder)
        counts = {split: [] for split in [*test_sets, "new"]}
        RESULTS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as directory:
            run = SimulationRun(config, Path(directory), DEFAULT_STRATEGY, seed, arguments.rounds)
            for result in run.iterate_rounds([], []):
                counts["new"].append(count_matches_per_task((document, document) for document in result.documents))
                for split, gold in test_sets.items():
                    predicted = result.extractor.predict([document.text for document in gold])
                    counts[split].append(count_matches_per_task(zip(gold, predicted, strict=True)))
        np.savez(path, **counts)
    return dict(np.load(path))


def replay_rounds(match_counts, seed):
    """Yield the status page's estimates and forecast after each round, for a held-out set sampled with `seed`."""
    reserve, event_counts = match_counts["reserve"], match_counts["new"][:, :, 0, 2].sum(1).cumsum()
    order, rounds = np.random.default_rng(seed).permutation(reserve.shape[1]), []
    for index, counts in enumerate(reserve):
        task_count = (index + 1) * match_counts["new"].shape[1]
        held_out = order[: task_count // 9]
        gain = compute_quality_gain(counts[held_out], reserve[index - 1][held_out]) if index else None
        rounds.append(RoundSummary(task_count, event_counts[index], gain))
        estimates = estimate_scores(counts[held_out])
        yield estimates, forecast_quality(rounds, estimates["quality"])


def print_coverage(title, rounds):
    """`rounds` holds (estimates, true scores) pairs."""
    scored = [(estimates, scores) for estimates, scores in rounds if estimates["quality"].low is not None]
    if scored:
        covered = [[e.low <= s <= e.high for e, s in zip(a.values(), b, strict=True)] for a, b in scored]
        width = np.mean([estimates["quality"].high - estimates["quality"].low for estimates, _ in scored])
        rates = " ".join(f"{rate:.0%}" for rate in np.mean(covered, 0))
        print(f"  {title}: {len(scored) / len(rounds):.0%} have a score; coverage {rates}; quality width {width:.1f}")


def print_evaluation(replays, true_counts, batch_size):
    scores = compute_f1_scores(true_counts.sum(1))  # (rounds, measures + quality)
    quality, errors, stop_indices = scores[:, -1], [], []
    pairs = [[(estimates, scores[index]) for index, (estimates, _) in enumerate(rounds)] for rounds in replays]
    print("  Coverage is of trigger, argument, attached and quality.")
    print_coverage("All rounds", [pair for rounds in pairs for pair in rounds])
    print_coverage(f"Round {SMALL_PROJECT_ROUND}", [rounds[SMALL_PROJECT_ROUND - 1] for rounds in pairs])
    for rounds in replays:
        for index, (_, forecast) in enumerate(rounds[:-FORECAST_ROUNDS]):
            if forecast:
                true_gain = quality[index + FORECAST_ROUNDS] - quality[index]
                errors.append([abs(forecast.predict_gain(FORECAST_ROUNDS * batch_size) - true_gain), abs(true_gain)])
        stop_indices += [index for index, (_, forecast) in enumerate(rounds) if forecast and forecast.is_plateau][:1]
    if errors:
        print("  Mean error of the forecast {:.2f}; of no gain {:.2f}".format(*np.mean(errors, 0)))
    summary = f"  Advice to stop in {len(stop_indices)} of {len(replays)}"
    if stop_indices:
        summary += f", at {batch_size * (min(stop_indices) + 1)} to {batch_size * (max(stop_indices) + 1)} tasks"
        summary += f" and at worst {quality[-1] - quality[stop_indices].min():.1f} below the final score"
    print(summary)
    print("  Quality:", *(f"{value:.1f}" for value in quality))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--encoder")
    parser.add_argument("--batch", type=int, default=100, help="Training tasks per round.")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--reserve", type=int, default=800, help="Training texts to sample held-out tasks from.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--truth", choices=["dev", "reserve"], default="dev", help="Tune against the reserve only.")
    arguments = parser.parse_args()
    counts = load_match_counts(arguments)
    print(arguments.corpus)
    replays = [list(replay_rounds(counts, seed)) for seed in range(REPLAY_COUNT)]
    print_evaluation(replays, counts[arguments.truth], arguments.batch)


if __name__ == "__main__":
    main()
