"""Selection of the model disagreements that are likely label errors.

A frequent pattern, such as Growth for Proliferation, usually indicates model confusion or ambiguous guidelines.
A rare pattern on a frequent label usually indicates an annotation error.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from eventsift.evaluation.disagreements import Disagreement, DisagreementPattern

Item = TypeVar("Item")

_MIN_PROBABILITY = 1e-4
_TEMPERATURE = 2.0  # the model is overconfident
_MIN_SCORE_PER_EXAMPLE = 2.4
_MAX_TASK_FRACTION, _MIN_TASK_LIMIT = 0.2, 2


class ErrorCandidate(NamedTuple, Generic[Item]):
    task_id: int
    pattern: DisagreementPattern
    confidence: float
    item: Item


class LabelErrorScorer:
    def __init__(
        self, patterns: Collection[Iterable[DisagreementPattern]], example_counts: Mapping[str, int], task_count: int
    ) -> None:
        """`patterns` holds one iterable per audited task, with one element per disagreement.

        `example_counts` is keyed by event type or role, and covers all `task_count` labelled tasks.
        """
        task_count = max(task_count, len(patterns), 1)
        self._pattern_counts = Counter(chain.from_iterable(patterns))
        self._audited_examples = {name: count * len(patterns) / task_count for name, count in example_counts.items()}
        # A Bonferroni correction: each example in a task is one more chance of a false alarm.
        self._min_score = _MIN_SCORE_PER_EXAMPLE + math.log(max(sum(example_counts.values()) / task_count, 1))
        self._task_limit = max(int(_MAX_TASK_FRACTION * len(patterns)), _MIN_TASK_LIMIT)

    def score_pattern(self, pattern: DisagreementPattern, confidence: float) -> float:
        """Return the tempered log odds of `confidence`, minus the log frequency of `pattern` per audited example."""
        probability = min(max(confidence, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        rate = max(self._pattern_counts[pattern], 1) / (self._audited_examples.get(pattern.proposed, 0) + 1)
        return math.log(probability / (1 - probability)) / _TEMPERATURE - math.log(rate)

    def score_disagreement(self, disagreement: Disagreement) -> float:
        return self.score_pattern(disagreement.pattern, disagreement.confidence)

    def select_errors(self, candidates: Iterable[ErrorCandidate[Item]]) -> list[Item]:
        """Return the items of the `candidates` that are likely errors, most likely first.

        The list ends at the minimum score, or where it would exceed a fifth of the audited tasks.
        """
        scored = ((self.score_pattern(candidate.pattern, candidate.confidence), candidate) for candidate in candidates)
        items, task_ids = [], set()
        for score, candidate in sorted(scored, key=lambda pair: -pair[0]):
            task_ids.add(candidate.task_id)
            if score < self._min_score or len(task_ids) > self._task_limit:
                break
            items.append(candidate.item)
        return items
