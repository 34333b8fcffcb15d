"""Connecting to Label Studio, maintaining a project's settings, and disconnecting."""

import socket

import httpx
import pytest

from eventsift_backend.errors import LabelStudioError
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.storage.project_store import ProjectStore
from samples import CONFIG, NEWS


def get_connection_error(label_studio, project, url, **fields):
    """Connect `project` to `url`, and return the error that the connection dialog displays."""
    headers = {"Authorization": f"Token {label_studio.token}"}
    response = httpx.post(
        f"{label_studio.url}/api/ml/", json={"project": project.id, "url": url, **fields}, headers=headers
    )
    assert response.status_code == 400
    return response.text


def test_connection_error_explains_invalid_config(label_studio, backend, make_project):
    project = make_project([])
    project.update_settings(label_config=CONFIG.replace("<Text ", "<HyperText "))
    assert "Change-it-to-a-Text-tag" in get_connection_error(label_studio, project, backend.url)


def test_connection_error_explains_invalid_extra_params(label_studio, backend, make_project):
    message = get_connection_error(label_studio, make_project([]), backend.url, extra_params='{"train_every": 0}')
    assert "train_every-is-0,-but-it-should-be-greater-than-or-equal-to-1" in message


def test_connection_error_reports_invalid_token_without_leaking_it(label_studio, backend, make_project, caplog):
    backend.service._setup_client = LabelStudioClient(label_studio.url, "f" * 40, max_retries=0)
    message = get_connection_error(label_studio, make_project([]), backend.url)
    assert "refuses-LABEL_STUDIO_API_KEY" in message
    assert "f" * 40 not in message + caplog.text


def test_personal_access_token_is_accepted_and_refreshed(label_studio, make_project):
    project = make_project([])
    client = LabelStudioClient(label_studio.url, label_studio.client.request("POST", "/api/token/", {})["token"])
    assert client.get_project(project.id)["id"] == project.id
    client._access_token = client._access_token[:-4] + "AAAA"
    assert client.get_project(project.id)["id"] == project.id
    with pytest.raises(LabelStudioError, match="refuses LABEL_STUDIO_API_KEY"):
        LabelStudioClient(label_studio.url, "a.b.c").get_project(project.id)


def test_token_is_not_sent_to_proxy_or_request_hostname(label_studio, backend, make_project, monkeypatch):
    project = make_project([])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        body = {"project": project.store.key, "schema": CONFIG, "hostname": address}
        assert httpx.post(f"{backend.url}/setup", json=body).status_code == 200
        for name, value in {"http_proxy": address, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert (
            LabelStudioClient(label_studio.url, label_studio.token, timeout_seconds=10).get_project(project.id)["id"]
            == project.id
        )
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_reconcile_restores_reverted_version_and_deleted_predictions(backend, make_project):
    project = make_project(NEWS[:20]).connect_backend(backend.url, queue_size=4).reconcile()
    first_version = project.state.model_version
    project.label_tasks(3)
    second_version = project.reconcile().state.model_version
    project.update_settings(model_version=first_version)
    assert (project.reconcile().settings["model_version"], project.settings["sampling"]) == (
        second_version,
        "Uncertainty sampling",
    )
    assert f"were set to {first_version}" in project.state.failures[-1].message
    project.client.request("DELETE", f"/api/projects/{project.id}/model-versions", {"model_version": second_version})
    assert (
        project.reconcile().get_next_task()["predictions"][0]["model_version"]
        == project.state.model_version
        != second_version
    )


def test_reconciling_up_to_date_project_sends_only_reads(backend, make_project, monkeypatch):
    """Each write triggers a webhook, so an unconditional write would cause an infinite loop."""
    project = make_project(NEWS[:5]).connect_backend(backend.url).reconcile()
    requests, send_request = set(), LabelStudioClient.request
    monkeypatch.setattr(
        LabelStudioClient, "request", lambda *args, **kwargs: requests.add(args[1:3]) or send_request(*args, **kwargs)
    )
    project.reconcile()
    assert {method for method, _ in requests} == {"GET"}
    assert ("GET", "/api/ml/") not in requests, "this request writes to Label Studio's database"


@pytest.mark.parametrize("show_predictions", [True, False])
def test_disconnecting_restores_settings_and_deletes_webhook(backend, make_project, show_predictions):
    project = make_project(NEWS[:5], sampling="Uniform sampling", show_collab_predictions=show_predictions)
    if show_predictions:
        project.client.request(
            "POST", "/api/predictions/", {"task": project.list_tasks()[0]["id"], "result": [], "model_version": "old"}
        )
        project.update_settings(model_version="old")

    def get_settings():
        return [project.settings[name] or "" for name in ("sampling", "model_version", "show_collab_predictions")]

    original_settings = get_settings()
    project.connect_backend(backend.url).reconcile()
    assert get_settings() == ["Uncertainty sampling", project.state.model_version, True]
    project.client.request("DELETE", f"/api/ml/{project.connection_id}")
    assert not project.reconcile().state.connected
    assert get_settings() == original_settings
    assert project.client.request("GET", "/api/webhooks/", project=project.id) == []
    assert project.connect_backend(backend.url).reconcile().get_next_task()["id"] == project.state.queue[0]


def test_project_with_reused_id_is_distinguished_from_old_project(backend, make_project):
    project = make_project(NEWS[:5])
    old_store = ProjectStore(backend.settings.model_dir, f"{project.id}.1000")
    old_store.create(0.1)
    old_store.save_state(old_store.load_state().model_copy(update={"connected": True}))
    backend.reconciler.reconcile_project(old_store.key)
    assert not old_store.load_state().connected and project.list_predictions() == []
