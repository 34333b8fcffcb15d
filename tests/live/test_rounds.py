"""The triggers of a training round, and the annotations that it trains on."""

from dataclasses import replace

import httpx
import pytest

from eventsift import Extractor
from eventsift.errors import TrainingError
from eventsift_backend.label_studio import client
from eventsift_backend.label_studio.result_writer import build_result
from live.project import create_annotator, wait_until
from samples import CONFIG, NEWS

pytestmark = pytest.mark.usefixtures("short_training_schedule")


def test_train_every_counts_new_edited_and_deleted_annotations(backend, make_project, training_spy):
    project = make_project(NEWS[:20], labelled_count=6)
    project.connect_backend(backend.url, train_every=3, held_out_share=0).reconcile()
    assert [len(run) for run in training_spy.runs] == [6], "existing annotations must trigger a round on connecting"
    edited_task, cleared_task = project.list_tasks()[:2]
    project.label_tasks(1)
    project.client.request("DELETE", f"/api/annotations/{cleared_task['annotations'][0]['id']}/")
    assert len(project.reconcile().state.rounds) == 1
    project.client.request("PATCH", f"/api/annotations/{edited_task['annotations'][0]['id']}/", {"result": []})
    assert len(project.reconcile().state.rounds) == 2
    assert cleared_task["id"] not in training_spy.runs[1] and not training_spy.runs[1][edited_task["id"]].entities


def test_training_excludes_skipped_tasks_and_includes_empty_annotations(backend, make_project, training_spy):
    project = make_project(NEWS[:20], labelled_count=2).connect_backend(backend.url, held_out_share=0).reconcile()
    project.submit_annotation(skipped_task := project.get_next_task(), result=[], was_cancelled=True)
    project.submit_annotation(empty_task := project.get_next_task(), result=[])
    project.start_training()
    project.reconcile()
    assert empty_task["id"] in training_spy.runs[-1]
    assert skipped_task["id"] not in [*training_spy.runs[-1], *project.state.queue]


def test_start_training_forces_round_and_concurrent_requests_coalesce(backend, make_project, training_spy):
    project = make_project(NEWS[:10], labelled_count=3).connect_backend(backend.url).reconcile()
    project.start_training()
    training_spy.on_train = lambda: [project.start_training() for _ in range(3)]
    project.reconcile()
    training_spy.on_train = lambda: None
    assert [len(project.reconcile().state.rounds) for _ in range(2)] == [3, 3]
    for _ in range(3):
        project.start_training()
        project.reconcile()
    assert sorted(path.name for path in project.store.directory.glob("round-*")) == [
        f"round-{number}" for number in range(2, 7)
    ]


def test_failed_round_retains_model_and_training_request(backend, make_project, training_spy):
    project = make_project(NEWS[:10], labelled_count=3).connect_backend(backend.url).reconcile()
    version = project.state.model_version

    def raise_training_error():
        raise TrainingError("The loss is not a number.")

    training_spy.on_train = raise_training_error
    project.start_training()
    backend.reconciler.reconcile_project(project.store.key)
    assert (project.state.current_error, project.settings["model_version"]) == ("The loss is not a number.", version)
    training_spy.on_train = lambda: None
    assert len(project.reconcile().state.rounds) == 2


def test_queue_is_refilled_during_long_round(backend, make_project, training_spy, monkeypatch):
    monkeypatch.setenv("EVENTSIFT_RECONCILE_SECONDS", "0.001")
    project = make_project(NEWS[:30], labelled_count=3).connect_backend(backend.url, queue_size=4).reconcile()
    initial_version_number = project.state.published_version_number

    def drain_queue_and_wait_for_refill():
        project.label_tasks(len(project.state.queue) - 1)
        wait_until(lambda: project.state.published_version_number > initial_version_number)

    training_spy.on_train = drain_queue_and_wait_for_refill
    project.start_training()
    assert project.reconcile().state.published_version_number == initial_version_number + 2, (
        "expected one version during the round and one after it"
    )


def test_renamed_label_is_not_marked_unannotated(backend, make_project, training_spy):
    # Label Studio's bulk rename fails on results with relations.
    documents = [
        replace(document, events=tuple(replace(event, type="Fine", arguments=()) for event in document.events))
        for document in NEWS
        if document.events
    ][:4]
    project = make_project(documents, labelled_count=4).connect_backend(backend.url).reconcile()
    project.update_settings(
        label_config=CONFIG.replace('<Label value="Fine"', '<Label value="Penalty"/><Label value="Fine"')
    )
    project.reconcile()
    rename_request = {"project": project.id, "old_label": ["Fine"], "new_label": ["Penalty"]}
    project.client.request("POST", "/api/labels/bulk", rename_request)
    project.start_training()
    project.reconcile()
    training_documents = training_spy.runs[-1].values()
    assert any(event.type == "Penalty" for document in training_documents for event in document.events)
    assert not any(document.unannotated_labels for document in training_documents)


def test_projects_have_separate_schemas_and_models(backend, make_project):
    other_config = CONFIG.replace('"Fine"', '"Penalty"')
    projects = [
        make_project(NEWS[:10], 5, xml).connect_backend(backend.url).reconcile() for xml in (CONFIG, other_config)
    ]
    event_types = [Extractor.load(project.store.get_model_directory(1)).schema.event_types[-1] for project in projects]
    assert event_types == ["Fine", "Penalty"]
    expected = [project.state.model_version for project in sorted(projects, key=lambda project: project.store.key)]
    assert httpx.get(f"{backend.url}/versions").json() == {"versions": expected}


def test_label_is_marked_unannotated_in_older_annotations(backend, make_project, training_spy):
    project = make_project(NEWS[:10], labelled_count=3).connect_backend(backend.url, held_out_share=0).reconcile()
    project.update_settings(
        label_config=CONFIG.replace('<Label value="Fine"', '<Label value="Sue"/><Label value="Fine"')
    )
    project.reconcile()
    (newer_task,) = project.label_tasks(1)
    project.start_training()
    project.reconcile()
    unannotated_labels = {task_id: document.unannotated_labels for task_id, document in training_spy.runs[-1].items()}
    assert unannotated_labels.pop(newer_task["id"]) == frozenset()
    assert list(unannotated_labels.values()) == [{("event", "Sue")}] * 3


def test_annotations_are_ignored_by_annotator_or_date(backend, make_project, label_studio, training_spy):
    project = make_project(NEWS[:10], labelled_count=2)
    ignored_annotator = create_annotator(label_studio)
    (ignored_task,) = project.label_tasks(1, ignored_annotator)
    latest_annotation = project.submit_annotation(project.get_next_task())
    email = ignored_annotator.request("GET", "/api/current-user/whoami")["email"]
    project.connect_backend(backend.url, ignore_annotators=[email]).reconcile()
    assert len(training_spy.runs[-1]) == 3 and ignored_task["id"] not in training_spy.runs[-1]
    project.set_extra_params(backend.url, ignore_before=latest_annotation["updated_at"])
    project.reconcile()
    assert list(training_spy.runs[-1]) == [latest_annotation["task"]]


def test_conversion_warnings_are_reported_per_task_without_failing_round(backend, make_project, caplog):
    document = next(document for document in NEWS if len(document.events) == 1)
    project = make_project([document, *NEWS[-3:]])
    result = build_result(document, project.config)
    result[-1]["direction"] = "left"
    task_id = project.submit_annotation(project.get_next_task(), result=result)["task"]
    project.client.request("POST", f"/api/projects/{project.id}/import", [{"text": "x" * 1_000_001}])
    warnings = project.connect_backend(backend.url, held_out_share=0).reconcile().state.task_warnings
    assert "reversed" in warnings[task_id][0] and "longer than" in warnings[task_id + 4][0]
    assert f"(tasks {task_id})" in caplog.text
    assert len(project.state.rounds) == 1


def test_text_urls_are_fetched_only_from_label_studio_uploads(backend, make_project, label_studio, training_spy):
    project = make_project([], xml=CONFIG.replace('value="$text"', 'value="$text" valueType="url"'))
    text = "😀 One.\r\nThe bank bought a mill."
    upload_id = httpx.post(
        f"{label_studio.url}/api/projects/{project.id}/import?commit_to_project=false",
        files={"file": ("note.txt", text.encode())},
        headers={"Authorization": f"Token {label_studio.token}"},
    ).json()["file_upload_ids"][0]
    upload_path = project.client.request("GET", f"/api/import/file-upload/{upload_id}")["file"]
    span = {"id": "a", "type": "labels", "from_name": "trigger", "to_name": "text"}
    annotations = [{"result": [span | {"value": {"start": 17, "end": 23, "labels": ["Acquire"]}}]}]
    urls = [
        "/data/" + upload_path[upload_path.index("upload/") :],
        f"{backend.url}/health",
        "/data/upload/../../api/projects/",
    ]
    tasks = [{"data": {"text": url}, "annotations": annotations} for url in urls]
    project.client.request("POST", f"/api/projects/{project.id}/import", tasks)
    warnings = project.connect_backend(backend.url).reconcile().state.task_warnings
    (document,) = training_spy.runs[0].values()
    assert document.text == text and text[document.events[0].start : document.events[0].end] == "bought"
    assert ["calls no other host" in warning for (warning,) in warnings.values()] == [True, True]


def test_iterate_tasks_reads_all_pages(make_project, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 4)
    assert [task["data"]["text"] for task in make_project(NEWS[:12]).list_tasks()] == [
        document.text for document in NEWS[:12]
    ]


def test_reconcile_fetches_only_updated_tasks(backend, make_project, monkeypatch):
    project = make_project(NEWS[:20], labelled_count=5).connect_backend(backend.url).reconcile()
    project.label_tasks(1)
    project.submit_annotation(project.get_next_task(), result=[], was_cancelled=True)
    filter_arguments, iterate_tasks = [], client.LabelStudioClient.iterate_tasks
    monkeypatch.setattr(
        client.LabelStudioClient,
        "iterate_tasks",
        lambda *args, **kwargs: filter_arguments.append(args[2:]) or iterate_tasks(*args, **kwargs),
    )
    project.reconcile()
    assert filter_arguments and all(filters[0][0] == "updated_at" for filters in filter_arguments)
