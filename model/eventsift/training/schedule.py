"""When to consolidate, and the step count, batch size and learning rate as functions of the corpus size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from eventsift.data.document import Document
from eventsift.data.segmentation import count_utf8_bytes

CONSOLIDATION_MINUTES, MAX_CONSOLIDATION_MINUTES = 20, 24 * 60
MAX_POOL_BYTES = 2_000_000  # a default consolidation reads less than this

_MIN_BATCH_TOKENS, MAX_BATCH_TOKENS = 512, 1024
_MIN_INITIAL_STEPS = 100
_MIN_CONTINUED_STEPS = 30
_MIN_EPOCHS = 3
_CONTINUED_RATE_SCALE = 0.5
_MAX_NEW_TEACHERS = 2
_MIN_STUDENT_RATIO, _MAX_STUDENT_RATIO = 2, 3  # of the student's steps to a teacher's
_STEP_SECONDS, _STEP_SECONDS_PER_WEIGHT = 0.12, 5e-8
_MIN_CONSOLIDATION_EVENTS = 50
_MIN_POOL_BYTES = 20_000
_MIN_POOL_RATIO = 0.5  # of the labelled bytes
_MIN_CHANGE_RATIO = 0.2
CONSOLIDATION_REQUIREMENTS = (
    f"that takes {_MIN_CONSOLIDATION_EVENTS} labelled events, and a pool of at least {_MIN_POOL_BYTES // 1000} kB and "
    f"{_MIN_POOL_RATIO:.0%} of the labelled text"
)


@dataclass(frozen=True)
class TrainingSchedule:
    steps: int
    batch_tokens: int
    rate_scale: float


def _compute_token_budget(token_count: int) -> float:
    """Epochs decrease with corpus size: about 19 for 300 sentences, 6 for 3,000, and 3 from 12,000."""
    return max(2100 * math.sqrt(token_count), _MIN_EPOCHS * token_count)


def compute_schedule(token_count: int, trained_tokens: int = 0, overlap: float = 1.0) -> TrainingSchedule:
    """Schedule `token_count` tokens, `trained_tokens` of them already trained on. Windows add the factor `overlap`."""
    budget = (_compute_token_budget(token_count) - _compute_token_budget(trained_tokens)) * overlap
    # Each step has a fixed cost, so a long run uses larger batches and a higher learning rate.
    batch_tokens = int(min(max(budget / 600, _MIN_BATCH_TOKENS), MAX_BATCH_TOKENS))
    steps, rate_scale = math.ceil(budget / batch_tokens), math.sqrt(batch_tokens / _MIN_BATCH_TOKENS)
    if trained_tokens:
        return TrainingSchedule(steps + _MIN_CONTINUED_STEPS, batch_tokens, rate_scale * _CONTINUED_RATE_SCALE)
    return TrainingSchedule(max(steps, _MIN_INITIAL_STEPS), batch_tokens, rate_scale)


def compute_consolidation_schedule(token_count: int, max_steps: int | None) -> tuple[int, int, int]:
    """Divide up to `max_steps` full batches, for `token_count` labelled tokens, between teachers and the student.

    Return the teacher count, which includes the initial model, the steps of each other teacher, and the student's.
    """
    teacher_steps = math.ceil(_compute_token_budget(token_count) / MAX_BATCH_TOKENS)
    steps = min((_MAX_NEW_TEACHERS + _MAX_STUDENT_RATIO) * teacher_steps, max_steps or math.inf)
    new_count = int(min(max(steps // teacher_steps - _MIN_STUDENT_RATIO, 0), _MAX_NEW_TEACHERS))
    return 1 + new_count, teacher_steps, int(steps) - new_count * teacher_steps


def estimate_max_steps(minutes: float, weight_count: int) -> int:
    """Return the consolidation steps that two AVX2 cores take in `minutes`, with `weight_count` encoder weights."""
    return math.ceil(60 * minutes / (_STEP_SECONDS + _STEP_SECONDS_PER_WEIGHT * weight_count))


def can_consolidate(documents: Sequence[Document], pool: Iterable[str]) -> bool:
    """Return whether a model of `documents` can label `pool`, and whether that is large enough to add to them."""
    if sum(len(document.events) for document in documents) < _MIN_CONSOLIDATION_EVENTS:
        return False
    labelled_bytes = sum(count_utf8_bytes(document.text) for document in documents)
    min_bytes = min(max(_MIN_POOL_RATIO * labelled_bytes, _MIN_POOL_BYTES), MAX_POOL_BYTES)
    return any(byte_count >= min_bytes for byte_count in accumulate(map(count_utf8_bytes, pool)))


def is_consolidation_due(change_count: int, consolidated_count: int) -> bool:
    """`change_count` tasks were labelled or edited since the last consolidation, which had `consolidated_count`."""
    return change_count >= _MIN_CHANGE_RATIO * consolidated_count
