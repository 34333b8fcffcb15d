"""The label-studio-ml plugin."""

from backend_fixtures import PROJECT, add_round
from eventsift_backend import plugin
from samples import CONFIG, NEWS


def test_plugin_supports_both_sdk_versions(backend, model_directory, monkeypatch):
    monkeypatch.setattr(plugin, "get_shared_service", lambda: backend.service)
    add_round(backend.store, model_directory)
    text = next(document.text for document in NEWS if document.events)
    old_sdk_model, new_sdk_model = (
        plugin.EventsiftModel(label_config=CONFIG),
        plugin.EventsiftModel(project_id="3", label_config=CONFIG),
    )
    tasks = [{"id": 1, "project": 3, "data": {"text": text}}]
    assert (
        old_sdk_model.predict(tasks) == new_sdk_model.predict(tasks, context=None)
        and old_sdk_model.predict(tasks)[0]["result"]
    )
    old_sdk_model.fit((), event="START_TRAINING", data={"project": PROJECT}, job_id="1")
    assert backend.store.requests.claim_training()
    backend.store.requests.complete_training()
    new_sdk_model.fit("START_TRAINING", {"project": PROJECT})
    assert backend.store.requests.claim_training() and len(backend.store.load_state().rounds) == 1
