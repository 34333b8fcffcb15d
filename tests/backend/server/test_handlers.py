"""The request handlers, with Label Studio's payloads and a stored model."""

import threading
from functools import partial
from itertools import count
from types import SimpleNamespace

from backend_fixtures import PROJECT, PROJECT_KEY, SETUP_BODY, add_round, make_predict_body
from eventsift import Extractor
from eventsift_backend.server import handlers
from samples import NEWS


def test_untrained_project_returns_string_version_and_no_predictions(backend):
    assert backend.client.post("/setup", json=SETUP_BODY).json() == {
        "model_version": f"eventsift-{backend.store.load_state().version_tag}-0"
    }
    assert backend.client.post("/predict", json=make_predict_body("a")).json() == {"results": []}


def test_predict_uses_setup_version_and_isolates_invalid_tasks(backend, model_directory):
    add_round(backend.store, model_directory)
    text = next(document.text for document in NEWS if document.events)
    results = backend.client.post(
        "/predict", json=make_predict_body(None, text, "", "x" * 1_000_001, "\U0001f600")
    ).json()["results"]
    assert [bool(entry["result"]) for entry in results[:4]] == [False, True, False, False]
    version = backend.client.post("/setup", json=SETUP_BODY).json()["model_version"]
    assert [(entry["score"], entry["model_version"]) for entry in results] == [(1, version)] * 5


def test_each_model_is_loaded_once_and_damaged_model_falls_back_to_previous(backend, model_directory, monkeypatch):
    loaded_names, load = [], Extractor.load
    monkeypatch.setattr(Extractor, "load", lambda directory: loaded_names.append(directory.name) or load(directory))
    for number in (1, 2):
        add_round(backend.store, model_directory)
        if number == 2:
            (backend.store.get_model_directory(number) / "weights.safetensors").write_bytes(b"")
        for _ in range(3):
            assert len(backend.client.post("/predict", json=make_predict_body("a")).json()["results"]) == 1
    assert loaded_names == ["round-1", "round-2", "round-1"]


def test_health_setup_and_webhook_respond_while_model_is_loading(backend, model_directory, monkeypatch):
    add_round(backend.store, model_directory)
    loading, may_finish = threading.Event(), threading.Event()
    monkeypatch.setattr(Extractor, "load", lambda _: loading.set() or (may_finish.wait(60) and None))
    backend.client.post("/setup", json=SETUP_BODY)
    assert loading.wait(60)
    responses = [
        backend.client.get("/health"),
        backend.client.post("/setup", json=SETUP_BODY),
        backend.client.post("/webhook", json={"project": PROJECT}),
    ]
    assert [response.status_code for response in responses] == [200] * 3
    assert backend.service._model_cache._get_entry(backend.store).lock.locked()
    may_finish.set()


def test_rejected_requests_create_no_project_directory(backend):
    response = backend.client.post("/setup", json=SETUP_BODY | {"project": "4.1"})
    assert (response.status_code, "Set-LABEL_STUDIO_API_KEY" in str(response.url)) == (422, True)
    assert backend.client.post("/webhook", json={"project": "5.1"}).json() == {"status": "ignored"}
    assert backend.client.post("/setup", json=SETUP_BODY | {"project": "../6.1"}).status_code == 400
    assert [path.name for path in backend.store.directory.parent.iterdir()] == [PROJECT_KEY]


def test_repeated_webhooks_request_one_round_and_store_no_payload(backend_without_auth):
    event = {"project": PROJECT_KEY, "action": "START_TRAINING", "task": {"data": {"text": "Secret"}}}
    for _ in range(200):
        backend_without_auth.client.post("webhook", json=event)
    assert list(backend_without_auth.service._dispatcher._due_times) == [PROJECT_KEY]
    assert {path.name: path.stat().st_size for path in backend_without_auth.store.directory.glob("t*")} == {
        "train-requested": 0
    }


def test_interactive_request_gets_an_empty_result(backend, model_directory):
    add_round(backend.store, model_directory)
    body = make_predict_body(next(document.text for document in NEWS if document.events))
    results = [
        backend.client.post("/predict", json=body | {"params": {"context": context}}).json()["results"][0]["result"]
        for context in (None, {"result": []})
    ]
    assert results[0] and results[1] == []


def test_tasks_past_the_deadline_get_no_prediction_and_the_others_do(backend, model_directory, monkeypatch, caplog):
    add_round(backend.store, model_directory)
    monkeypatch.setattr(handlers, "time", SimpleNamespace(monotonic=partial(next, count(0, 20))))
    results = backend.client.post("/predict", json=make_predict_body(*"abcde")).json()["results"]
    assert [entry == [] for entry in results] == [False, False, True, True, True] and "3 of 5 tasks" in caplog.text


def test_imported_prediction_is_returned_until_our_model_does_better(backend, model_directory):
    add_round(backend.store, model_directory)
    body, result = make_predict_body("a"), [{"id": "theirs"}]
    body["tasks"][0]["predictions"] = [{"id": 1, "model_version": "imported", "result": result}]
    assert backend.client.post("/predict", json=body).json()["results"][0]["result"] == result
    state = backend.store.load_state()
    state.record_external_savings([1.0] * 10)
    backend.store.save_state(state)
    assert backend.client.post("/predict", json=body).json()["results"][0]["result"] != result
