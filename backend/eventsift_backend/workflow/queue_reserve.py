"""The reserve: tasks that have a row behind the queue, and the scores that order both. Nothing here writes.

While any unfinished task has a row of the current version, Label Studio serves only such tasks, and tells annotators
that nothing is left if those are all open in editors. Label Tasks As Displayed also shows only rows of that version.
"""

from collections.abc import Collection, Sequence

from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import HELD_OUT_SALT, POOL_ORDER_SALT, ProjectState, compute_digest
from eventsift_backend.storage.round_record import RoundStatus
from eventsift_backend.workflow.dataset import Dataset

# Shares of `reserve_size`. The margin covers open tasks, and the gap between the two makes refills rare.
_REFILL_BELOW, _REFILL_TO = 1.05, 1.15
_MAX_STARTED_TASKS = 500
_MAX_OPEN_TASKS = 10
_MAX_DATA_GROWTH = 1.5  # geometric, so that the rows of all versions stay proportional to those of the last


def compute_queue_scores(length: int, queue_number: int) -> list[float]:
    """Return ascending scores below 0.5, and below those of any queue with a smaller `queue_number`."""
    return [1 / (queue_number + 3 - rank / (length + 1)) for rank in range(1, length + 1)]


def compute_reserve_score(task_id: int, dataset: Dataset, state: ProjectState) -> float:
    """Return a uniformly random score in [0.5, 1). Held-out tasks keep the order in which they were sampled."""
    if task_id in dataset.held_out_ids and state.is_sampled_as_held_out(task_id, state.held_out_share):
        return 0.5 + state.hash_task_id(task_id, HELD_OUT_SALT) / state.held_out_share / 2**49
    return 0.5 + state.hash_task_id(task_id, POOL_ORDER_SALT) / 2**49


def _list_first_unlabelled(dataset: Dataset, options: ProjectOptions, share: float) -> list[int]:
    """By id, which is the Data Manager's default order."""
    return sorted(dataset.unlabelled_tasks)[: round(options.reserve_size * share) if options.prioritize else 0]


def is_reserve_short(dataset: Dataset, state: ProjectState, options: ProjectOptions) -> bool:
    return not state.published_ids.issuperset(_list_first_unlabelled(dataset, options, _REFILL_BELOW))


def list_reserve_ids(
    dataset: Dataset, state: ProjectState, options: ProjectOptions, predicted_ids: Collection[int]
) -> list[int]:
    """Return the tasks that need a row. `predicted_ids` have an older one, which the Data Manager would show."""
    # Label Studio serves started tasks first, and gives annotators their open task again.
    started_ids = list(dataset.started_tasks)[:_MAX_STARTED_TASKS] if options.prioritize else []
    open_ids = dataset.filter_unlabelled(state.queue)[:_MAX_OPEN_TASKS]
    outdated_ids = dataset.filter_unfinished(sorted(predicted_ids)) if options.reserve_size else []
    first_ids = _list_first_unlabelled(dataset, options, _REFILL_TO)
    return list(dict.fromkeys([*started_ids, *open_ids, *first_ids, *outdated_ids]))


def compute_version_digest(state: ProjectState, label_config: str, external_versions: Sequence[str]) -> str:
    """Hash the inputs, other than the round, whose change invalidates every row."""
    has_model = bool(state.promoted_rounds)
    options_digest = state.options_digest if has_model else state.start_from
    return compute_digest(label_config, has_model, options_digest, state.held_out_share, list(external_versions))


def is_version_model_outdated(state: ProjectState) -> bool:
    """Return whether the model behind the reserve's rows was withdrawn, or had much less or more training data."""
    author = next((record for record in state.rounds if record.number == state.version_round_number), None)
    if author is None or author.status is not RoundStatus.PROMOTED:
        return author is not None
    smaller, larger = sorted((author.training_task_count, state.promoted_rounds[-1].training_task_count))
    return larger >= _MAX_DATA_GROWTH * smaller
