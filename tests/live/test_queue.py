"""The order in which Label Studio serves tasks, and their pre-annotations."""

import pytest

from eventsift import Extractor
from eventsift_backend.workflow import task_queue
from live.project import create_annotator, get_reconciler
from samples import NEWS

pytestmark = pytest.mark.usefixtures("short_training_schedule")


def get_ids(rows):
    return [row["id"] for row in rows]


def test_untrained_project_serves_cold_start_queue(backend, make_project):
    project = make_project(NEWS[:40]).connect_backend(backend.url, queue_size=10).reconcile()
    assert not project.state.rounds
    assert get_ids(project.label_tasks(5)) == project.state.queue[:5] != sorted(project.state.queue)[:5]


def test_queue_is_served_in_order_with_spans_and_relations(backend, make_project, stub_training):
    project = make_project(NEWS[:80], labelled_count=10)
    project.connect_backend(backend.url, queue_size=20, held_out_share=0).reconcile()
    served_tasks = project.label_tasks(6)
    assert get_ids(served_tasks) == project.state.queue[:6]
    results = [item for task in served_tasks for item in task["predictions"][0]["result"]]
    assert {item.get("from_name", item["type"]) for item in results} == {"trigger", "entity", "relation"}
    assert all(0 < item["score"] <= 1 for item in results)
    connection = project.client.request("GET", "/api/ml/", project=project.id)[0]
    versions = {
        project.settings["model_version"],
        connection["model_version"],
        served_tasks[0]["predictions"][0]["model_version"],
    }
    assert versions == {project.state.model_version}


def test_task_opened_before_round_is_submittable_and_predictions_are_retained(backend, make_project):
    project = make_project(NEWS[:40], labelled_count=5).connect_backend(backend.url, queue_size=10).reconcile()
    third_party_prediction = {"task": project.state.queue[0], "result": [], "model_version": "third-party"}
    project.client.request("POST", "/api/predictions/", third_party_prediction)
    open_task, initial_prediction_ids, version = (
        project.get_next_task(),
        get_ids(project.list_predictions()),
        project.state.model_version,
    )
    project.start_training()
    project.reconcile()
    assert project.settings["model_version"] != version
    assert set(initial_prediction_ids) < set(get_ids(project.list_predictions()))
    reloaded_task = project.get_next_task()
    assert reloaded_task["id"] == open_task["id"] and reloaded_task["predictions"]
    assert project.submit_annotation(open_task)["parent_prediction"] == open_task["predictions"][0]["id"]


def test_queue_is_refilled_when_low_and_includes_imported_tasks(backend, make_project):
    project = make_project(NEWS[:8]).connect_backend(backend.url, queue_size=6).reconcile()
    initial_queue = project.state.queue
    project.label_tasks(4)
    assert len(set(project.reconcile().state.queue) - set(initial_queue)) == 2
    version = project.state.model_version
    project.label_tasks(3)
    assert project.reconcile().state.model_version == version, "no unlabelled task is outside the queue"
    project.client.request(
        "POST", f"/api/projects/{project.id}/import", [{"text": document.text} for document in NEWS[8:12]]
    )
    assert set(get_ids(project.list_tasks()[8:])) < set(project.reconcile().state.queue)


def test_task_opened_in_data_manager_does_not_change_queue_order(backend, make_project, stub_training):
    project = make_project(NEWS[:60], labelled_count=5)
    project.connect_backend(backend.url, queue_size=4, held_out_share=0, reserve_size=5).reconcile()
    unqueued_task = next(task for task in project.list_tasks()[5:] if not task["predictions"])
    (prediction,) = project.client.request("GET", f"/api/tasks/{unqueued_task['id']}/")["predictions"]
    assert (prediction["score"], prediction["model_version"]) == (1, project.state.model_version)
    assert get_ids(project.label_tasks(3)) == project.state.queue[:3]


def test_two_annotators_get_different_tasks(backend, make_project, label_studio):
    project = make_project(NEWS[:20]).connect_backend(backend.url).reconcile()
    assert (
        get_ids([project.get_next_task(), project.get_next_task(create_annotator(label_studio))])
        == project.state.queue[:2]
    )


def test_overlapping_task_is_preannotated_for_second_annotator(backend, make_project, label_studio, stub_training):
    project = make_project(NEWS[:40], maximum_annotations=2).connect_backend(
        backend.url, queue_size=6, train_every=2, held_out_share=0
    )
    started_tasks = project.reconcile().label_tasks(2)
    assert len(project.reconcile().state.rounds) == 1
    second_annotator_tasks = project.label_tasks(2, create_annotator(label_studio))
    assert set(get_ids(second_annotator_tasks)) == set(get_ids(started_tasks))
    assert all(
        task["predictions"][0]["model_version"] == project.state.model_version for task in second_annotator_tasks
    )
    assert project.get_next_task()["id"] == project.state.queue[0]


def test_held_out_tasks_are_served_without_suggestions_and_used_only_for_evaluation(
    backend, make_project, model_directory, monkeypatch
):
    trained_ids = []

    def record_training(documents, *_, **__):
        trained_ids.extend(int(document.id) for document in documents)
        return Extractor.load(model_directory)

    monkeypatch.setattr("eventsift.training.pipeline.train_extractor", record_training)
    project = make_project(NEWS[:90], labelled_count=20)
    project.connect_backend(backend.url, queue_size=12, held_out_share=0.5, reserve_size=5).reconcile()
    held_out_ids = project.state.held_out_ids
    assert held_out_ids.isdisjoint(get_ids(project.list_tasks()[:20])), (
        "tasks labelled before connecting are not a random sample"
    )
    served_tasks = project.label_tasks(8)
    held_out_tasks = [task for task in served_tasks if task["id"] in held_out_ids]
    assert len(held_out_tasks) == 4 and all(task["predictions"][0]["result"] == [] for task in held_out_tasks)
    unqueued_id = next(
        task_id for task_id in held_out_ids if task_id not in {row["task"] for row in project.list_predictions()}
    )
    assert project.client.request("GET", f"/api/tasks/{unqueued_id}/")["predictions"][0]["result"] == []
    project.start_training()
    last_round = project.reconcile().state.rounds[-1]
    assert (last_round.training_task_count, last_round.held_out_task_count) == (24, 4)
    assert last_round.scores["entity"]["gold"] == sum(
        len(project.gold_by_text[task["data"]["text"]].entities) for task in held_out_tasks
    )
    assert held_out_ids.isdisjoint(trained_ids)


def test_disabling_prioritize_preserves_order_and_preannotates_tasks(backend, make_project, stub_training):
    project = make_project(NEWS[:20], labelled_count=5)
    project.connect_backend(backend.url, prioritize=False, held_out_share=0).reconcile()
    served_tasks = project.label_tasks(4)
    assert get_ids(served_tasks) == get_ids(project.list_tasks()[5:9])
    assert any(task["predictions"][0]["result"] for task in served_tasks)
    open_task = project.get_next_task()
    assert len(project.get_next_task()["predictions"]) == 1, "serving a task again must not add a prediction"
    project.submit_annotation(open_task)
    project.set_extra_params(backend.url, prioritize=True)
    assert project.reconcile().get_next_task()["id"] == project.state.queue[0]
    project.set_extra_params(backend.url, prioritize=False)
    assert (project.reconcile().settings["sampling"], project.settings["model_version"]) == (
        "Sequential sampling",
        "Eventsift",
    )


def test_large_pool_is_scored_in_subsets_and_cursor_persists_across_restarts(
    backend, make_project, stub_training, monkeypatch
):
    """Regression test for Label Studio issue 6422."""
    subsets, select_texts = [], task_queue.select_texts
    monkeypatch.setattr(
        task_queue,
        "select_texts",
        lambda texts, *args, **kwargs: subsets.append(texts) or select_texts(texts, *args, **kwargs),
    )
    project = make_project(NEWS[:42], labelled_count=2)
    project.connect_backend(backend.url, queue_size=2, held_out_share=0, pool_bytes=1000).reconcile()
    for _ in range(3):
        get_reconciler.cache_clear()
        project.start_training()
        project.reconcile()
    assert max(map(len, subsets[1:])) < 20 and set(subsets[1]).isdisjoint(subsets[2])
    assert set().union(*subsets[1:]) == {document.text for document in NEWS[2:42]}
