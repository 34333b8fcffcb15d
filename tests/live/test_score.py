"""The held-out score counts only what supports it, and unreviewed submissions are not trained on."""

from dataclasses import replace

import httpx
import pytest

from live.project import get_shown_prediction
from samples import NEWS

pytestmark = pytest.mark.usefixtures("stub_training")

DOCUMENTS = [document for document in NEWS[:200] if document.events]


def connect_with_fixed_seed(project, backend, **options):
    project.connect_backend(backend.url, **options)
    project.store.save_state(project.state.model_copy(update={"seed": 3}))
    return project.reconcile()


def submit_as_served(project, count):
    for _ in range(count):
        task = project.get_next_task()
        project.submit_annotation(task, result=get_shown_prediction(task)["result"])
    return project.reconcile()


def assert_no_score_is_shown(report, reason):
    assert reason in report["too_few"] and report["forecast"] is None
    assert {row[key] for row in report["event_types"] for key in ("precision", "recall")} == {None}


def test_near_duplicates_of_training_texts_give_no_score(backend, make_project, get_status, caplog):
    caplog.set_level("INFO", "eventsift_backend")
    documents = [*DOCUMENTS[:24], *(replace(document, text=f"{document.text} ") for document in DOCUMENTS[:24])]
    project = connect_with_fixed_seed(make_project(documents, labelled_count=24), backend, held_out_share=0.5)
    project.label_tasks(24)
    assert_no_score_is_shown(get_status(project.reconcile()), "near-duplicates")
    assert "round 2 took" in caplog.text and "F1" not in caplog.text


def test_tasks_chosen_by_a_filter_give_no_score_but_the_queue_does(backend, make_project, get_status):
    project = connect_with_fixed_seed(make_project(DOCUMENTS), backend, held_out_share=0.5)
    for task in project.list_tasks()[::5]:
        project.submit_annotation(task)
    assert_no_score_is_shown(get_status(project.reconcile()), "not labelled in the queue's order")
    project.label_tasks(26)
    report = get_status(project.reconcile())
    assert report["too_few"] is None
    rows = report["event_types"] + report["roles"]
    assert {(row["held_out"] >= 10, row["recall"] is not None) for row in rows} == {(True, True), (False, False)}


def test_unreviewed_submissions_are_reported_and_their_model_is_withdrawn(backend, make_project, get_status):
    project = make_project(DOCUMENTS[:50], labelled_count=4)
    connect_with_fixed_seed(project, backend, train_every=4, held_out_share=0.2)
    assert len(submit_as_served(project, 4).state.rounds) == 2, "there is no evidence yet"
    rounds = submit_as_served(project, 10).reconcile().state.rounds
    assert [record.status for record in rounds] == ["promoted", "rolled back", "promoted"]
    assert rounds[-1].training_task_count == 4
    assert len(submit_as_served(project, 6).state.rounds) == 3
    (notice,) = get_status(project)["notices"]
    assert notice["message"].startswith("20 tasks were submitted exactly as served")

    httpx.post(f"{backend.url}/{notice['action']}", json={"project": project.store.key})
    assert len(project.reconcile().state.round_fingerprints) == 24 and get_status(project)["notices"] == []


def test_annotator_who_accepts_good_suggestions_is_not_reported(backend, make_project, get_status):
    project = connect_with_fixed_seed(make_project(DOCUMENTS[:50], labelled_count=4), backend, held_out_share=0.1)
    for _ in range(24):
        task = project.get_next_task()
        suggestions = get_shown_prediction(task)["result"]
        project.submit_annotation(task, **({"result": suggestions} if suggestions else {}))
    assert get_status(project.reconcile())["notices"] == [] and len(project.state.round_fingerprints) == 28
