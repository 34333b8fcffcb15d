"""The status report, the status page and the label audit."""

import sys
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from eventsift.training import cross_validation, pipeline
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.workflow import label_audit
from live.project import create_annotator
from samples import CONFIG, NEWS

pytestmark = pytest.mark.usefixtures("short_training_schedule")

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'
SINGLE_EVENT_DOCUMENTS = [document for document in NEWS[:200] if len(document.events) == 1]


def corrupt_event_type(document):
    event = document.events[0]
    return replace(document, events=(replace(event, type="Fine" if event.type != "Fine" else "Acquire", arguments=()),))


def list_annotation_results(project):
    return [[annotation["result"] for annotation in task["annotations"]] for task in project.list_tasks()]


def test_report_counts_suggestion_outcomes_lead_time_label_errors_and_agreement(
    backend, make_project, label_studio, get_status, stub_training
):
    project = make_project(SINGLE_EVENT_DOCUMENTS[:20], labelled_count=3)
    project.connect_backend(backend.url, held_out_share=0, train_every=99).reconcile()
    suggestion_counts = []
    for get_result, lead_time in [(lambda task: task["predictions"][0]["result"], 10), (lambda task: [], 30)]:
        task = project.get_next_task()
        suggestion_counts.append(len(task["predictions"][0]["result"]))
        project.submit_annotation(task, result=get_result(task), lead_time=lead_time)
    report = get_status(project.reconcile())
    assert report["pre_annotations"] == {
        "accepted": suggestion_counts[0],
        "changed": 0,
        "deleted": suggestion_counts[1],
    }
    assert 0 <= report["withheld"]["withheld"] < report["withheld"]["predicted"]
    assert report["seconds"] == {"with": {"median": 20, "tasks": 2}}
    assert [item["task"] for item in report["upcoming"]] == project.state.queue[2:12]
    assert any(is_highlighted for _, is_highlighted in report["upcoming"][0]["excerpt"])
    assert [row["examples"] for row in report["event_types"]] == sorted(
        row["examples"] for row in report["event_types"]
    )

    mislabelled_task = project.get_next_task()
    gold = project.gold_by_text[mislabelled_task["data"]["text"]]
    project.submit_annotation(mislabelled_task | {"predictions": []}, create_annotator(label_studio))
    wrong_annotation = project.submit_annotation(
        mislabelled_task, result=build_result(corrupt_event_type(gold), project.config)
    )
    project.start_training()
    report = get_status(project.reconcile())
    errors = {item["task"]: item for item in report["label_errors"]["likeliest"][:2]}
    assert {task_id: item["kind"] for task_id, item in errors.items()} == {
        mislabelled_task["id"]: "wrong type",
        task["id"]: "missed event",
    }
    assert errors[mislabelled_task["id"]]["proposed"] == gold.events[0].type
    assert [(item["task"], item["kind"]) for item in report["agreement"]["disagreements"]] == [
        (mislabelled_task["id"], "wrong type")
    ]
    assert {row["f1"] for row in report["agreement"]["event_types"]} == {0}
    httpx.post(f"{backend.url}/dismiss", json={"project": project.store.key, "key": errors[task["id"]]["key"]})
    listed_ids = {item["task"] for item in get_status(project)["label_errors"]["likeliest"]}
    assert task["id"] not in listed_ids and mislabelled_task["id"] in listed_ids
    project.client.request(
        "PATCH", f"/api/annotations/{wrong_annotation['id']}/", {"result": build_result(gold, project.config)}
    )
    assert mislabelled_task["id"] not in [
        item["task"] for item in get_status(project.reconcile())["label_errors"]["likeliest"]
    ]

    families = text_string_to_metric_families(httpx.get(f"{backend.url}/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["eventsift_rounds_total"], values["eventsift_labelled_tasks"], values["eventsift_error"]) == (
        2,
        6,
        0,
    )


def test_report_counts_queue_during_first_round(backend, make_project, get_status, monkeypatch):
    snapshots, train = [], pipeline.train_extractor
    project = make_project(NEWS[:14], labelled_count=5)
    monkeypatch.setattr(
        pipeline, "train_extractor", lambda *args: snapshots.append(get_status(project)["now"]) or train(*args)
    )
    project.connect_backend(backend.url).reconcile()
    assert [
        (snapshot["activity"]["stage"], snapshot["queue_left"], snapshot["waiting_changes"]) for snapshot in snapshots
    ] == [("training", 9, 5)]


def test_full_audit_predicts_each_task_out_of_fold(backend, make_project, get_status, monkeypatch):
    folds, train = [], cross_validation.train_extractor
    monkeypatch.setattr(
        cross_validation,
        "train_extractor",
        lambda documents, *args, **kwargs: (
            folds.append({document.text for document in documents}) or train(documents, *args, **kwargs)
        ),
    )
    monkeypatch.setattr(label_audit, "MIN_TASKS_FOR_AUDIT", 13)
    project = make_project(NEWS[:14], labelled_count=12).connect_backend(backend.url).reconcile()
    assert not get_status(project)["label_errors"]["can_check"]
    monkeypatch.setattr(label_audit, "MIN_TASKS_FOR_AUDIT", 12)
    assert get_status(project.reconcile())["label_errors"]["can_check"]
    initial_results = list_annotation_results(project)
    assert get_status(project)["label_errors"]["judged"] == 0
    httpx.post(f"{backend.url}/check-labels", json={"project": project.store.key})
    with monkeypatch.context() as stopped_worker, pytest.raises(SystemExit):
        stopped_worker.setattr(label_audit, "cross_validate", lambda *_: sys.exit())
        project.reconcile()
    assert get_status(project.reconcile().reconcile())["label_errors"]["judged"] == 12
    assert len(folds) == 2 and folds[0].isdisjoint(folds[1])
    assert list_annotation_results(project) == initial_results


def test_page_escapes_markup_fits_mobile_viewport_and_rolls_back(
    browser, backend, make_project, stub_training, tmp_path
):
    xml = CONFIG.replace(
        '<Label value="Fine"', '<Label value="&lt;b&gt;' + "Long" * 20 + '&lt;/b&gt;"/><Label value="Fine"'
    )
    documents = [*NEWS[:5], *(replace(document, text=f"{MARKUP} {document.text}") for document in NEWS[5:12])]
    project = make_project(documents, 5, xml)
    project.update_settings(title="<i>Ours</i>")
    project.connect_backend(backend.url).reconcile().start_training()
    project.reconcile()
    page, request_urls, console_messages = browser.new_page(viewport={"width": 360, "height": 800}), [], []
    page.on("request", lambda request: request_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(backend.url)
    expect(page.get_by_role("heading", name="<i>Ours</i>")).to_be_visible()
    expect(page.locator("main")).to_contain_text("<b>LongLong")
    expect(page.locator("main")).to_contain_text("<script>document.title=2")
    expect(page.locator("main")).to_contain_text("Too few held-out tasks")
    assert (page.title(), page.locator("main img, main i, main script").count()) == ("Eventsift", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    link = page.get_by_role("link", name=f"Task {project.state.queue[0]}").get_attribute("href")
    assert link == f"{project.client.url}/projects/{project.id}/data?task={project.state.queue[0]}"

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_text("requested")).to_be_visible()
    project.reconcile()
    expect(page.get_by_text("rolled back")).to_be_visible(timeout=30_000)
    assert console_messages == [] and all(url.startswith(backend.url) for url in request_urls)
