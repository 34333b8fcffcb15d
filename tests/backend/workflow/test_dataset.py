from dataclasses import replace

from eventsift import Document
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.storage.project_state import HELD_OUT_SALT, ProjectState
from samples import CONFIG, NEWS, get_content
from task_fixtures import make_annotation, make_dataset, make_tasks


def test_tasks_are_split_by_submission_and_a_skip_is_neither_data_nor_pool():
    tasks = make_tasks(5, labelled_ids=[0, 1])
    tasks[1].is_finished = False
    tasks[2].annotations = [make_annotation(NEWS[2], was_cancelled=True)]
    dataset = make_dataset(tasks, ProjectState(), held_out_share=0)
    assert list(map(get_content, dataset.training_documents.values())) == list(map(get_content, NEWS[:2]))
    assert (list(dataset.started_tasks), list(dataset.unlabelled_tasks)) == ([1], [3, 4])


def test_building_a_dataset_does_not_change_the_state():
    state = ProjectState(seed=1)
    before = state.serialize()
    assert make_dataset(make_tasks(100), state, held_out_share=0.5).held_out_ids
    assert state.serialize() == before


def test_only_tasks_sampled_while_unlabelled_are_held_out():
    state = ProjectState(seed=1)
    sampled_ids = make_dataset(make_tasks(100), state, held_out_share=0.3).held_out_ids
    assert 20 <= len(sampled_ids) <= 40
    tasks = make_tasks(100, labelled_ids=range(100))
    assert not make_dataset(tasks, state, held_out_share=0.3).held_out_documents
    state.record_dataset(sampled_ids, [], {})
    dataset = make_dataset(tasks, state, held_out_share=0.3)
    assert dataset.held_out_documents.keys() == sampled_ids == tasks.keys() - dataset.training_documents.keys()


def test_pool_of_40_tasks_has_enough_held_out_tasks_under_every_seed():
    for seed in range(30):
        state = ProjectState(seed=seed)
        held_out_ids = make_dataset(make_tasks(40), state, held_out_share=0.1).held_out_ids
        state.record_dataset(held_out_ids, [], {})
        dataset = make_dataset(make_tasks(40, labelled_ids=range(25)), state, held_out_share=0.1)
        assert len(held_out_ids) >= 3 and dataset.held_out_ids == held_out_ids


def test_lowering_the_share_releases_only_tasks_that_no_round_has_evaluated():
    state = ProjectState(held_out_ids=frozenset({0, 1}), round_fingerprints={0: "fingerprint"})
    assert make_dataset(make_tasks(2), state, held_out_share=0).held_out_ids == {0}


def test_held_out_copy_of_a_training_text_is_not_evaluated_on():
    tasks = make_tasks(3, labelled_ids=range(3))
    tasks[1] = replace(tasks[0], id=1)
    dataset = make_dataset(tasks, ProjectState(held_out_ids=frozenset({1, 2})))
    assert [document.id for document in dataset.list_evaluation_documents()] == ["2"]


def test_additions_edits_and_deletions_count_as_changes():
    fingerprints = make_dataset(make_tasks(4, labelled_ids=[0, 1, 2]), ProjectState()).fingerprints
    tasks = make_tasks(4, labelled_ids=[0, 1, 3])
    tasks[1].annotations = [make_annotation(Document(NEWS[1].text))]
    assert make_dataset(tasks, ProjectState()).count_changes_since(fingerprints) == 3


def test_new_label_is_unannotated_only_in_older_annotations():
    xml, label = CONFIG.replace('<Label value="Fine"', '<Label value="Sue"/><Label value="Fine"'), ("event", "Sue")
    state, tasks = ProjectState(schema_labels=parse_config(CONFIG).schema.get_labels()), make_tasks(2, [0])
    first = make_dataset(tasks, state, xml, held_out_share=0)
    state.record_dataset(first.held_out_ids, first.config.schema.get_labels(), first.label_added_times)
    tasks[1].annotations = [make_annotation(NEWS[1], day=2)]
    documents = make_dataset(tasks, state, xml).training_documents.values()
    assert [document.unannotated_labels for document in documents] == [{label}, set()]


def test_changed_ignore_options_invalidate_the_parse_cache():
    tasks = make_tasks(2, labelled_ids=[0])
    tasks[1].annotations = [make_annotation(NEWS[1], day=9, completed_by=2, created_username="pilot@example.org, 2")]
    for options, expected_ids in [
        ({}, [0, 1]),
        ({"ignore_annotators": ["Pilot@example.org"]}, [0]),
        ({"ignore_before": "2026-01-05"}, [1]),
    ]:
        assert list(make_dataset(tasks, ProjectState(), **options).training_documents) == expected_ids


def test_unreadable_text_is_reported_and_not_trained_on():
    tasks = make_tasks(2, labelled_ids=[0, 1])
    tasks[1].data = {"title": "no text"}
    dataset = make_dataset(tasks, ProjectState())
    assert (list(dataset.training_documents), list(dataset.collect_warnings())) == ([0], [1])


def test_sample_holds_only_tasks_labelled_in_queue_order_and_survives_an_import():
    state = ProjectState(seed=1)
    held_out_ids = make_dataset(make_tasks(100), state, held_out_share=0.5).held_out_ids
    state.record_dataset(held_out_ids, [], {})
    order = sorted(held_out_ids, key=lambda task_id: state.hash_task_id(task_id, HELD_OUT_SALT))
    labelled_ids = [*order[1:6], *order[20::2]]  # the first is open in an editor, and a filter chose the last ones
    dataset = make_dataset(make_tasks(100, labelled_ids), state, held_out_share=0.5)
    assert dataset.sample_ids == set(order[1:6])
    state.record_sample(dataset.sample_ids)
    assert make_dataset(make_tasks(320, labelled_ids), state, held_out_share=0.5).sample_ids == set(order[1:6])
