from itertools import pairwise

import pytest

from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.workflow import task_queue
from eventsift_backend.workflow.preannotation import preannotate_tasks
from eventsift_backend.workflow.task_queue import build_queue, should_refill_queue
from task_fixtures import make_dataset, make_tasks


def make_queue(tasks, state, extractor=None, **options):
    dataset = make_dataset(tasks, state, **options)
    return build_queue(dataset, state, ProjectOptions(**options), extractor, lambda stage: None), dataset


@pytest.mark.parametrize(
    ("remaining_count", "unlabelled_count", "prioritize", "expected"),
    [(49, 500, True, True), (50, 500, True, False), (7, 7, True, False), (7, 8, True, True), (0, 500, False, False)],
)
def test_queue_is_refilled_below_half_if_other_tasks_exist(remaining_count, unlabelled_count, prioritize, expected):
    assert should_refill_queue(remaining_count, unlabelled_count, ProjectOptions(prioritize=prioritize)) is expected


def test_held_out_tasks_are_evenly_spaced_and_not_preannotated(extractor):
    queue, dataset = make_queue(make_tasks(150), ProjectState(seed=1), extractor, queue_size=40, held_out_share=0.25)
    positions = [index for index, task_id in enumerate(queue.task_ids) if task_id in dataset.held_out_ids]
    assert (len(queue.task_ids), len(positions)) == (40, 10)
    assert {second - first for first, second in pairwise(positions)} == {4}
    preannotations = preannotate_tasks(dataset, queue.task_ids, extractor, {}, None)
    preannotated_ids = {task_id for task_id, item in preannotations.items() if item.result}
    assert len(preannotated_ids) > 20 and preannotated_ids.isdisjoint(dataset.held_out_ids)


def test_building_a_queue_is_deterministic_and_does_not_change_the_state():
    state = ProjectState(seed=1)
    before = state.serialize()
    assert make_queue(make_tasks(50), state, queue_size=5)[0] == make_queue(make_tasks(50), state, queue_size=5)[0]
    assert state.serialize() == before


def test_pool_cursor_gives_each_task_its_turn(monkeypatch):
    candidate_sets, select_texts = [], task_queue.select_texts
    monkeypatch.setattr(
        task_queue, "select_texts", lambda texts, *a, **k: candidate_sets.append(texts) or select_texts(texts, *a, **k)
    )
    state, tasks = ProjectState(seed=1), make_tasks(40)
    for _ in range(4):
        queue, _ = make_queue(tasks, state, queue_size=2, held_out_share=0, pool_bytes=1000)
        state.record_published_queue([], "", queue.pool_cursor)
    assert set(candidate_sets[0]).isdisjoint(candidate_sets[1])
    assert set().union(*candidate_sets) == {task.data["text"] for task in tasks.values()}
