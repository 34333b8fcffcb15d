"""Detection of annotators who submit every task as it was served.

Accepting suggestions proves nothing, since they may be right. The evidence is an unbroken streak of unchanged
submissions that includes held-out tasks, which are served blank, left empty although the model finds events in them.
If the suggestions were right throughout the streak, the model would hardly be wrong on just those tasks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.result_reader import get_modified_time
from eventsift_backend.label_studio.task_cache import CachedTask
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.training_round import roll_back_before

_MIN_ACCEPTED_TASKS = 5
_MIN_IGNORED_TASKS = 2
_MIN_IGNORED_EVENTS = 5  # in a single task


class Streak(NamedTuple):
    """Consecutive unchanged submissions of one annotator. `empty_held_out_ids` are task ids."""

    annotation_ids: list[int]
    empty_held_out_ids: list[int]


def find_unchanged_streaks(tasks: Iterable[CachedTask], state: ProjectState) -> list[Streak]:
    """Return the streaks in `tasks` that accepted enough pre-annotations to be tested."""
    by_annotator: dict[str, list[tuple[int, Json]]] = defaultdict(list)
    for task in tasks:
        for annotation in task.annotations:
            if annotation["is_unchanged"] is not None and annotation["id"] > state.review_cursor:
                by_annotator[str(annotation["completed_by"])].append((task.id, annotation))
    streaks = []
    for submissions in by_annotator.values():
        submissions.sort(key=lambda pair: pair[1]["id"])
        for is_unchanged, group in groupby(submissions, key=lambda pair: pair[1]["is_unchanged"]):
            pairs = list(group)
            empty_ids = [task_id for task_id, annotation in pairs if not annotation["suggestion_outcomes"].total()]
            if is_unchanged and len(pairs) - len(empty_ids) >= _MIN_ACCEPTED_TASKS:
                held_out_ids = [task_id for task_id in empty_ids if task_id in state.held_out_ids]
                streaks.append(Streak([annotation["id"] for _, annotation in pairs], held_out_ids))
    return streaks


def find_unreviewed_annotations(streaks: Iterable[Streak], suggested_event_counts: Mapping[int, int]) -> set[int]:
    """Return the annotation ids of the `streaks` that ignored events, given their counts by held-out task."""
    annotation_ids = set()
    for streak in streaks:
        counts = [count for task_id in streak.empty_held_out_ids if (count := suggested_event_counts.get(task_id))]
        if len(counts) >= _MIN_IGNORED_TASKS or sum(counts) >= _MIN_IGNORED_EVENTS:
            annotation_ids.update(streak.annotation_ids)
    return annotation_ids


def exclude_unreviewed(
    store: ProjectStore,
    state: ProjectState,
    tasks: Mapping[int, CachedTask],
    count_suggested_events: Callable[[Sequence[int]], Mapping[int, int]],
) -> None:
    """Record the unreviewed submissions among `tasks` in `state`, and withdraw the models that trained on them."""
    streaks, counts = find_unchanged_streaks(tasks.values(), state), dict(state.suggested_event_counts)
    counts |= count_suggested_events([n for streak in streaks for n in streak.empty_held_out_ids if n not in counts])
    detected_ids = find_unreviewed_annotations(streaks, counts)
    new_ids = detected_ids - state.unreviewed_annotation_ids
    # An annotation stays excluded until it is edited, even if the evidence against its streak is.
    excluded_ids = detected_ids | state.unreviewed_annotation_ids
    unreviewed = [(task, a) for task in tasks.values() for a in task.annotations if a["id"] in excluded_ids]
    state.record_review_check(counts, (a["id"] for _, a in unreviewed if a["is_unchanged"] is not False))
    new = [(task, annotation) for task, annotation in unreviewed if annotation["id"] in new_ids]
    if any(task.id in state.round_fingerprints for task, _ in new):
        roll_back_before(store, state, min(get_modified_time(annotation) for _, annotation in new))
