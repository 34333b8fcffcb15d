"""The rows behind the queue: annotators never run out of tasks, and every task has a recent pre-annotation."""

import pytest

from eventsift_backend.errors import LabelStudioError
from eventsift_backend.label_studio import predictions
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.workflow import queue_publisher
from live.project import create_annotator, get_shown_prediction
from samples import NEWS

pytestmark = pytest.mark.usefixtures("stub_training")


def test_open_task_does_not_block_other_annotators_without_a_backend(backend, make_project, label_studio):
    project = make_project(NEWS[:16], labelled_count=2).connect_backend(backend.url, queue_size=4).reconcile()
    project.get_next_task(create_annotator(label_studio))
    served_tasks = project.label_tasks(13)
    assert len({task["id"] for task in served_tasks}) == 13
    assert sum(bool(get_shown_prediction(task)["result"]) for task in served_tasks) >= 7


def test_reserve_holds_the_first_tasks_by_id_and_is_refilled(backend, make_project):
    project = make_project(NEWS[:60]).connect_backend(backend.url, queue_size=2, reserve_size=20).reconcile()
    tasks = project.list_tasks()
    assert all(task["predictions"] for task in tasks[:20]) and sum(bool(task["predictions"]) for task in tasks) <= 25
    for task in tasks[:8]:
        project.submit_annotation(task)
    assert all(task["predictions"] for task in project.reconcile().list_tasks()[8:28])


@pytest.mark.usefixtures("large_reserve")
def test_large_reserve_gets_queues_appended_until_the_training_data_has_grown_by_half(backend, make_project):
    project = make_project(NEWS[:70], labelled_count=10)
    project.connect_backend(backend.url, queue_size=6, train_every=3, held_out_share=0).reconcile()
    version, row_count = project.state.model_version, len(project.list_predictions())
    project.label_tasks(3)
    assert (project.reconcile().settings["model_version"], len(project.list_predictions())) == (version, row_count + 6)
    assert [task["id"] for task in project.label_tasks(3)] == project.state.queue[:3]

    assert project.reconcile().settings["model_version"] == project.state.model_version != version
    rows = [row for row in project.list_predictions() if row["model_version"] == project.state.model_version]
    assert sorted(row["task"] for row in rows) == [
        task["id"] for task in project.list_tasks() if not task["is_labeled"]
    ]
    assert [task["id"] for task in project.label_tasks(2)] == project.state.queue[:2]


def test_task_that_left_the_reserve_does_not_keep_a_blank_row(backend, make_project):
    documents = [document for document in NEWS[:200] if document.events][:40]
    project = make_project(documents).connect_backend(backend.url, queue_size=12, reserve_size=2, held_out_share=0)
    first_queue = project.reconcile().state.queue
    project.label_tasks(1)
    project.start_training()
    version = project.reconcile().state.model_version
    rows = {row["task"]: row for row in project.list_predictions() if row["model_version"] == version}
    assert all(rows[task_id]["result"] for task_id in first_queue[1:])


def test_publishing_does_not_change_tasks(backend, make_project, label_studio):
    project = make_project(NEWS[:12], labelled_count=2).connect_backend(backend.url, queue_size=4).reconcile()
    project.label_tasks(3, create_annotator(label_studio))

    def list_task_fields():
        return [(task["updated_at"], task["updated_by"], task["data"]) for task in project.list_tasks()]

    before, version = list_task_fields(), project.state.model_version
    project.start_training()
    assert project.reconcile().state.model_version != version and list_task_fields() == before


def fail_imports(monkeypatch, status, saved_count):
    """Answer each import of predictions with `status`, after saving the rows of the first `saved_count` ones."""
    send_request, calls = LabelStudioClient.request, []

    def request(client, method, path, *args, **kwargs):
        if not path.endswith("/import/predictions"):
            return send_request(client, method, path, *args, **kwargs)
        calls.append(path)
        if len(calls) <= saved_count:
            send_request(client, method, path, *args, **kwargs)
        raise LabelStudioError("The import failed.", status)

    monkeypatch.setattr(LabelStudioClient, "request", request)


def test_project_past_sqlite_variable_limit_gets_a_queue(backend, make_project, monkeypatch):
    fail_imports(monkeypatch, 500, saved_count=99)
    project = make_project(NEWS[:12]).connect_backend(backend.url, queue_size=4).reconcile().reconcile()
    assert project.get_next_task()["id"] == project.state.queue[0] and len(project.list_predictions()) == 12


def test_failed_imports_leave_no_rows(backend, make_project, monkeypatch):
    project = make_project(NEWS[:12]).connect_backend(backend.url, queue_size=4)
    monkeypatch.setattr(predictions, "_IMPORT_BATCH_SIZE", 5)
    with monkeypatch.context() as patch:
        fail_imports(patch, 500, saved_count=2)
        backend.reconciler.reconcile_project(project.store.key)
    assert (project.state.current_error, project.list_predictions()) == ("The import failed.", [])
    assert project.reconcile().get_next_task()["id"] == project.state.queue[0]


def test_row_that_label_studio_refuses_is_replaced_and_reported(backend, make_project, monkeypatch):
    span = {"id": "a", "type": "labels", "from_name": "trigger", "to_name": "text"}
    invalid = queue_publisher.Preannotation([span | {"value": {"start": 0, "end": 1, "labels": ["Undefined"]}}])
    monkeypatch.setattr(queue_publisher, "preannotate_tasks", lambda _, ids, *__: dict.fromkeys(ids, invalid))
    project = make_project(NEWS[:3]).connect_backend(backend.url).reconcile()
    assert [row["result"] for row in project.list_predictions()] == [[]] * 3
    assert "refused 3 pre-annotations" in project.state.failures[-1].message


def test_listing_tasks_does_not_trigger_automatic_predictions(backend, make_project):
    project = make_project(NEWS[:30], labelled_count=2, evaluate_predictions_automatically=True)
    project.connect_backend(backend.url, queue_size=2, reserve_size=0).reconcile().start_training()
    project.reconcile()
    assert project.settings["evaluate_predictions_automatically"]
    assert all(row["score"] < predictions.UNRANKED_SCORE for row in project.list_predictions())
