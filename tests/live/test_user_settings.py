"""What users set up themselves is respected: predictions, project settings and the webhook."""

import shutil
import threading

import httpx
import pytest

from eventsift import Document
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.label_studio.webhooks import SECRET_HEADER
from eventsift_backend.workflow import discovery
from live.project import get_shown_prediction, wait_until
from samples import NEWS

pytestmark = pytest.mark.usefixtures("stub_training")

DOCUMENTS = [document for document in NEWS[:200] if document.events][:40]


def import_external_predictions(project, transform):
    results = {
        task["id"]: build_result(transform(project.gold_by_text[task["data"]["text"]]), project.config)
        for task in project.list_tasks()
    }
    rows = [{"task": task_id, "result": result, "model_version": "theirs"} for task_id, result in results.items()]
    project.client.request("POST", f"/api/projects/{project.id}/import/predictions", rows)
    project.update_settings(model_version="theirs")
    return results


def keep_first_entity(document):
    return Document(document.text, entities=document.entities[:1])


def list_webhooks(project):
    return project.client.list_webhooks(project.id)


def resume_queue(backend, project):
    assert httpx.post(f"{backend.url}/resume-queue", json={"project": project.store.key}).is_success
    return project.reconcile()


@pytest.mark.parametrize(("transform", "is_replaced"), [(lambda gold: gold, False), (keep_first_entity, True)])
def test_imported_predictions_show_until_our_model_does_better(
    backend, make_project, get_status, transform, is_replaced
):
    project = make_project(DOCUMENTS, labelled_count=2)
    external = import_external_predictions(project, transform)
    project.connect_backend(backend.url, train_every=10).reconcile()
    served_tasks = project.label_tasks(10)
    assert [task["id"] for task in served_tasks] == project.state.queue[:10]
    assert all(get_shown_prediction(task)["result"] == external[task["id"]] for task in served_tasks)
    assert project.state.rounds[0].training_task_count == 2, "predictions are not training data"
    task = project.reconcile().get_next_task()
    assert (get_shown_prediction(task)["result"] != external[task["id"]]) is is_replaced
    assert bool(get_status(project)["notices"]) is not is_replaced
    assert sum(row["model_version"] == "theirs" for row in project.list_predictions()) == len(DOCUMENTS)


def test_another_backend_keeps_serving_until_our_model_does_better(backend, make_project, get_status, other_backend):
    project = make_project(DOCUMENTS, labelled_count=2)
    project.client.request("POST", "/api/ml/", {"project": project.id, "url": other_backend, "title": "Other"})
    project.connect_backend(backend.url, train_every=10).reconcile()
    assert {task["predictions"][0]["model_version"] for task in project.label_tasks(10)} == {"other-1"}
    assert "keeps showing the backend Other" in get_status(project)["notices"][0]["message"]
    assert project.reconcile().get_next_task()["predictions"][0]["model_version"] == project.state.model_version


def test_version_chosen_by_hand_is_respected_and_reported(backend, make_project, get_status):
    project = make_project(DOCUMENTS[:8], labelled_count=2).connect_backend(backend.url).reconcile()
    import_external_predictions(project, keep_first_entity)
    project.start_training()
    settings = project.reconcile().reconcile().settings
    assert (settings["model_version"], settings["sampling"]) == ("theirs", "Sequential sampling")
    assert "set to theirs by hand" in get_status(project)["notices"][0]["message"]
    assert resume_queue(backend, project).get_next_task()["id"] == project.state.queue[0]


def test_sampling_chosen_by_hand_is_respected_and_reported(backend, make_project, get_status):
    project = make_project(DOCUMENTS, labelled_count=2, sampling="Uniform sampling")
    project.connect_backend(backend.url, queue_size=2, reserve_size=1, held_out_share=0).reconcile()
    project.update_settings(sampling="Sequential sampling")
    served_tasks = project.reconcile().reconcile().label_tasks(4)
    assert [task["id"] for task in served_tasks] == [task["id"] for task in project.list_tasks()[2:6]]
    assert all(get_shown_prediction(task)["result"] for task in served_tasks)
    assert "Sequential sampling by hand" in get_status(project)["notices"][0]["message"]
    assert resume_queue(backend, project).settings["sampling"] == "Uncertainty sampling"
    assert get_status(project)["notices"] == []
    project.client.request("DELETE", f"/api/ml/{project.connection_id}")
    assert project.reconcile().settings["sampling"] == "Sequential sampling"


def test_lost_model_directory_is_rebuilt_with_the_original_settings(backend, make_project, monkeypatch):
    project = make_project(DOCUMENTS[:8], labelled_count=2).connect_backend(backend.url).reconcile()
    shutil.rmtree(backend.settings.model_dir)
    assert project.id in discovery.list_unknown_projects(project.client, set())
    # Earlier tests' projects are connected to ports that are closed by now.
    monkeypatch.setattr(discovery, "list_unknown_projects", lambda *_: [project.id])
    stopped = threading.Event()
    threading.Thread(target=discovery.watch_for_lost_projects, args=(backend.settings, stopped), daemon=True).start()
    wait_until(project.store.exists, 30)
    stopped.set()
    assert project.reconcile().state.rounds and project.get_next_task()["id"] == project.state.queue[0]
    project.client.request("DELETE", f"/api/ml/{project.connection_id}")
    assert project.reconcile().settings["sampling"] == "Sequential sampling" and list_webhooks(project) == []


def test_webhook_follows_the_connection_to_a_new_address(backend, make_project):
    project = make_project(DOCUMENTS[:3]).connect_backend(backend.url).reconcile()
    project.set_extra_params(new_url := backend.url.replace("127.0.0.1", "localhost"))
    assert [webhook["url"] for webhook in list_webhooks(project.reconcile())] == [f"{new_url}/webhook"]


def test_webhook_with_chosen_actions_keeps_them_and_survives_disconnecting(backend, make_project):
    project = make_project(DOCUMENTS[:3]).connect_backend(backend.url)
    choice = {"send_for_all_actions": False, "actions": ["ANNOTATION_CREATED"], "headers": {"X-Team": "7"}}
    project.client.request("PATCH", f"/api/webhooks/{list_webhooks(project)[0]['id']}/", choice)
    (webhook,) = list_webhooks(project.reconcile())
    assert webhook["actions"] == ["ANNOTATION_CREATED"] and SECRET_HEADER in webhook["headers"]
    project.client.request("DELETE", f"/api/ml/{project.connection_id}")
    assert [{key: webhook[key] for key in choice} for webhook in list_webhooks(project.reconcile())] == [choice]
