import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from eventsift import Document
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.workflow.label_audit import record_audit_results
from samples import make_event

TEXT = "Acme bought a mill and acquired a mine."
EVENTS = (make_event(TEXT, "Buy", "bought"), make_event(TEXT, "Buy", "acquired"))
TASK_COUNT = 50


@pytest.fixture
def store(tmp_path):
    store = ProjectStore(tmp_path, "1.0")
    store.create(0)
    store.update_statistics(labelled_count=TASK_COUNT, example_counts={"event": {"Buy": 98, "Sell": 2}})
    return store


def audit_tasks(store, confidences):
    """In task 7, both events are annotated as Sell. `confidences` are those of the two predicted events."""
    documents = [Document(TEXT, str(task_id), EVENTS) for task_id in range(TASK_COUNT)]
    documents[7] = Document(TEXT, "7", tuple(replace(event, type="Sell") for event in EVENTS))
    events = tuple(replace(event, confidence=value) for event, value in zip(EVENTS, confidences, strict=True))
    dataset = SimpleNamespace(labelled_tasks=dict.fromkeys(range(TASK_COUNT), SimpleNamespace(fingerprint="0")))
    record_audit_results(store, dataset, [(document, Document(TEXT, events=events)) for document in documents])
    return store.load_statistics()


def test_each_error_is_listed_under_a_key_that_survives_the_next_audit(store):
    first, second = audit_tasks(store, [0.99, 0.9]).rank_label_errors(10, set())
    assert (first.task_id, second.task_id) == (7, 7) and re.fullmatch("[0-9a-f-]{,24}", first.key)
    assert ("bought", True) in first.excerpt and ("acquired", True) in second.excerpt

    statistics = audit_tasks(store, [0.8, 0.95])
    assert [record.key for record in statistics.rank_label_errors(10, set())] == [second.key, first.key]
    assert [record.key for record in statistics.rank_label_errors(1, {second.key})] == [first.key]
