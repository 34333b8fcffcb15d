import pytest
from hypothesis import given
from hypothesis import strategies as st

from common import make_round_record
from eventsift_backend.settings import ProjectOptions
from eventsift_backend.storage.project_state import HELD_OUT_SALT, ProjectState
from eventsift_backend.workflow import queue_reserve
from task_fixtures import make_dataset, make_tasks


@given(st.integers(1, 2000), st.integers(1, 2000), st.integers(1, 100_000))
def test_each_queue_is_ranked_in_order_and_before_the_previous_one(length, previous_length, queue_number):
    scores = queue_reserve.compute_queue_scores(length, queue_number + 1)
    scores += queue_reserve.compute_queue_scores(previous_length, queue_number)
    assert scores == sorted(set(scores)) and scores[0] > 0 and scores[-1] < 0.5


def test_reserve_serves_held_out_tasks_in_their_sampling_order():
    state = ProjectState(seed=1, held_out_share=0.3)
    dataset = make_dataset(make_tasks(100), state, held_out_share=0.3)
    scores = {task_id: queue_reserve.compute_reserve_score(task_id, dataset, state) for task_id in range(100)}
    assert all(0.5 <= score < 1 for score in scores.values())
    expected = sorted(dataset.held_out_ids, key=lambda task_id: state.hash_task_id(task_id, HELD_OUT_SALT))
    assert sorted(dataset.held_out_ids, key=scores.get) == expected and scores[expected[-1]] > 0.9


@pytest.mark.parametrize(("reserve_size", "expected"), [(3, [1, 70, 2, 3, 4, 50]), (0, [1, 70])])
def test_reserve_holds_started_open_first_and_previously_predicted_tasks(reserve_size, expected):
    tasks, state = make_tasks(100, labelled_ids=[0, 1]), ProjectState(queue=[0, 70])
    tasks[1].is_finished = False
    options = ProjectOptions(reserve_size=reserve_size)
    assert queue_reserve.list_reserve_ids(make_dataset(tasks, state), state, options, {0, 50, 999}) == expected


@pytest.mark.parametrize(("task_count", "expected"), [(100, False), (149, False), (150, True), (66, True)])
def test_reserve_is_outdated_when_the_training_data_changed_by_half(task_count, expected):
    rounds = [make_round_record(1, training_task_count=100), make_round_record(2, training_task_count=task_count)]
    assert queue_reserve.is_version_model_outdated(ProjectState(rounds=rounds, version_round_number=1)) is expected


def test_reserve_of_a_rolled_back_model_is_outdated():
    state = ProjectState(rounds=[make_round_record(1), make_round_record(2)], version_round_number=2)
    state.roll_back_to(1)
    assert queue_reserve.is_version_model_outdated(state)
