import threading
from dataclasses import replace

from eventsift import Extractor
from eventsift_backend.storage.model_cache import ModelCache
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from samples import NEWS


def test_loading_one_model_does_not_block_another_project(tmp_path, model_directory, monkeypatch):
    cache, state = ModelCache(2), ProjectState(start_from=str(model_directory))
    loaded_store, slow_store = ProjectStore(tmp_path, "1.1"), ProjectStore(tmp_path, "2.1")
    extractor = cache.get_model(loaded_store, state).extractor
    is_loading, may_finish, has_finished = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(Extractor, "load", lambda _: (is_loading.set(), may_finish.wait(20), has_finished.set())[0])
    cache.preload_model(slow_store, state)
    assert is_loading.wait(60)
    assert cache.get_model(loaded_store, state).extractor is extractor and not has_finished.is_set()
    may_finish.set()


def test_label_that_was_removed_and_restored_is_predicted_again(tmp_path, model_directory):
    cache, store = ModelCache(1), ProjectStore(tmp_path, "1.1")
    state, texts = ProjectState(start_from=str(model_directory)), [document.text for document in NEWS[:40]]
    original = cache.get_model(store, state).extractor
    expected = original.predict(texts)
    reduced_schema = replace(original.schema, event_types=original.schema.event_types[1:])
    assert cache.get_model(store, state, reduced_schema).extractor.predict(texts) != expected
    assert cache.get_model(store, state, original.schema).extractor.predict(texts) == expected
