"""Fault injection: tasks and predictions are still served, the error is reported, and reconciliation recovers."""

import resource
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import httpx
import pytest

from eventsift import Extractor
from eventsift.training import trainer
from eventsift_backend.settings import Settings
from eventsift_backend.storage import disk_space
from eventsift_backend.workflow import training_round
from live.project import get_reconciler
from samples import CONFIG, ENCODER, NEWS

pytestmark = pytest.mark.usefixtures("short_training_schedule")


@pytest.fixture
def project(backend, make_project):
    return (
        make_project(NEWS[:40], labelled_count=4)
        .connect_backend(backend.url, held_out_share=0, queue_size=20)
        .reconcile()
    )


@pytest.fixture
def verify_recovery(backend, project, get_status, monkeypatch):
    """Return a function that asserts that `cause` is reported, calls `clear_fault`, and asserts recovery.

    The function returns the number of rounds that the recovery ran.
    """

    def assert_recovery_and_count_rounds(cause, clear_fault=lambda: None):
        assert cause in get_status(project)["now"]["error"]
        (task,) = project.label_tasks(1)
        assert task["predictions"][0]["model_version"] == project.settings["model_version"]
        body = {"project": project.store.key, "label_config": CONFIG, "tasks": [task]}
        assert httpx.post(f"{backend.url}/predict", json=body, timeout=60).json()["results"]
        clear_fault()
        monkeypatch.setattr(training_round, "_INITIAL_BACKOFF", timedelta(0))
        initial_round_count = len(project.state.rounds)
        state = project.reconcile().state
        assert project.get_next_task()["predictions"][0]["model_version"] == state.model_version
        assert any(cause in failure["message"] for failure in get_status(project)["now"]["failures"])
        assert not list(project.store.directory.glob(".draft-*/"))
        return len(state.rounds) - initial_round_count

    return assert_recovery_and_count_rounds


def test_worker_killed_at_any_stage_recovers_without_data_loss(project, verify_recovery):
    """Regression test for label-studio-transformers issue 12."""
    for stage, module, function, expected_retry_count in [
        ("training", "eventsift.training.trainer", "compute_extraction_losses", 1),
        ("saving", "safetensors.torch", "save_file", 1),
        ("ranking", "eventsift.selection.mblp_sampling", "compute_profiles", 0),
        ("publishing", "eventsift_backend.workflow.project_settings", "apply_expected_settings", 0),
    ]:
        project.start_training()
        command = [sys.executable, Path(__file__).with_name("crashing_worker.py"), project.store.key, module, function]
        assert subprocess.run(command).returncode == -signal.SIGKILL
        assert verify_recovery(f"The worker ended while {stage}") == expected_retry_count


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (httpx.ConnectError(""), "cannot reach"),
        (httpx.ReadTimeout(""), "ReadTimeout"),
        (429, "answers 429"),
        (500, "answers 500"),
        (401, "refuses LABEL"),
    ],
)
def test_round_recovers_from_label_studio_failure(
    backend, project, verify_recovery, training_spy, monkeypatch, fault, cause
):
    client = backend.reconciler.client

    def send_with_fault(request, **_):
        if isinstance(fault, Exception):
            raise fault
        return httpx.Response(fault, text=NEWS[0].text, request=request)

    with monkeypatch.context() as patch:
        patch.setattr(client._retrying, "sleep", lambda _: None)
        training_spy.on_train = lambda: patch.setattr(client._http, "send", send_with_fault)
        project.start_training()
        backend.reconciler.reconcile_project(project.store.key)
    assert len(project.state.rounds) == 2, "the completed round must be stored"
    assert NEWS[0].text not in project.state.current_error
    assert verify_recovery(cause) == 0


def test_round_recovers_from_full_disk(backend, project, verify_recovery, monkeypatch):
    project.start_training()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, limits[1]))  # causes a partial write, like a full disk
    try:
        backend.reconciler.reconcile_project(project.store.key)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert verify_recovery("Check the disk's space") == 1

    reserved_bytes = disk_space.RESERVED_BYTES
    monkeypatch.setattr(disk_space, "RESERVED_BYTES", 2**60)
    project.start_training()
    backend.reconciler.reconcile_project(project.store.key)
    assert [path.name for path in project.store.directory.glob("round-*")] == ["round-2"], (
        "older models must be deleted"
    )
    clear_fault = partial(monkeypatch.setattr, disk_space, "RESERVED_BYTES", reserved_bytes)
    assert verify_recovery("Free some space", clear_fault) == 1


def test_nan_loss_is_retried_with_backoff(backend, project, verify_recovery, training_spy, monkeypatch):
    compute_losses = trainer.compute_extraction_losses

    def compute_nan_losses(*args):
        losses = compute_losses(*args)
        return replace(losses, total=losses.total * float("nan"))

    monkeypatch.setattr(trainer, "compute_extraction_losses", compute_nan_losses)
    project.start_training()
    for _ in range(4):
        backend.reconciler.reconcile_project(project.store.key)
    assert len(training_spy.runs) == 2
    clear_fault = partial(monkeypatch.setattr, trainer, "compute_extraction_losses", compute_losses)
    assert verify_recovery("not a number", clear_fault) == 1


def test_unexpected_error_does_not_leak_task_text(backend, project, verify_recovery, training_spy, caplog):
    training_spy.on_train = lambda: {}[NEWS[0].text]
    project.start_training()
    backend.reconciler.reconcile_project(project.store.key)
    assert "training_round.py" in caplog.text and NEWS[0].text not in caplog.text + project.state.current_error
    assert verify_recovery("KeyError", lambda: setattr(training_spy, "on_train", lambda: None)) == 1


def test_corrupted_model_is_marked_damaged_and_replaced(project, get_status):
    project.start_training()
    with (project.reconcile().store.get_model_directory(2) / "weights.safetensors").open("r+b") as weights:
        weights.seek(-1000, 2)
        weights.write(b"\x7f\x7f\x7f")
    project.start_training()
    assert [record.status for record in project.reconcile().state.rounds] == ["promoted", "damaged", "promoted"]
    assert "round 2 is damaged" in get_status(project)["now"]["failures"][0]["message"]


def test_round_tolerates_concurrent_project_changes(backend, project, training_spy):
    def run_round_with_change(apply_change):
        training_spy.on_train = apply_change
        project.start_training()
        project.reconcile()
        training_spy.on_train = lambda: None
        return project.reconcile().state

    deleted_ids = [project.list_tasks()[0]["id"], *project.state.queue[:3]]
    state = run_round_with_change(
        lambda: [project.client.request("DELETE", f"/api/tasks/{task_id}/") for task_id in deleted_ids]
    )
    assert set(deleted_ids).isdisjoint(state.queue) and project.get_next_task()["id"] == state.queue[0]

    state = run_round_with_change(
        lambda: project.update_settings(
            label_config=CONFIG.replace('<Label value="Fine"', '<Label value="Sue"/><Label value="Fine"')
        )
    )
    assert "Sue" in Extractor.load(project.store.get_model_directory(state.rounds[-1].number)).schema.event_types

    training_spy.on_train = lambda: project.client.request("DELETE", f"/api/projects/{project.id}/")
    project.start_training()
    backend.reconciler.reconcile_project(project.store.key)
    assert not project.reconcile().state.connected


def test_significantly_worse_model_is_rejected_and_rollback_is_applied(
    backend, make_project, get_status, model_directory, monkeypatch
):
    def run_round_with_model(extractor):
        monkeypatch.setattr("eventsift.training.pipeline.train_extractor", lambda *_, **__: extractor)
        project.start_training()
        return project.reconcile().state

    project = make_project(NEWS[:70]).connect_backend(backend.url, held_out_share=0.5, train_every=99).reconcile()
    project.label_tasks(60)
    trained_extractor = Extractor.load(model_directory)
    run_round_with_model(trained_extractor)
    version = run_round_with_model(trained_extractor).model_version
    state = run_round_with_model(Extractor.create_untrained(trained_extractor.schema, ENCODER))
    assert ([record.status for record in state.rounds], state.model_version) == (
        ["promoted", "promoted", "rejected"],
        version,
    )
    report = get_status(project)
    assert "not promoted" in report["now"]["failures"][0]["message"] and report["model"]["number"] == 2
    trigger = report["model"]["estimates"]["trigger"]
    assert trigger["low"] <= trigger["value"] <= trigger["high"] and report["forecast"]["stop"] is False

    assert httpx.post(f"{backend.url}/roll-back", json={"project": project.store.key, "round": 1}).status_code == 200
    state = project.reconcile().state
    assert [record.status for record in state.rounds] == ["promoted", "rolled back", "rejected"]
    assert project.settings["model_version"] == state.model_version != version


def test_oversized_annotations_are_skipped_with_warning(backend, make_project):
    project = make_project([replace(NEWS[0], text="a " * 400), replace(NEWS[1], text="b " * 400), *NEWS[2:6]])
    span = {"type": "labels", "from_name": "trigger", "to_name": "text"}
    many_spans_task, many_relations_task, valid_task = project.list_tasks()[:3]
    project.submit_annotation(
        many_spans_task,
        result=[
            span | {"id": str(index), "value": {"start": 2 * index, "end": 2 * index + 1, "labels": ["Fine"]}}
            for index in range(400)
        ],
    )
    project.submit_annotation(
        many_relations_task,
        result=[span | {"id": "a", "value": {"start": 0, "end": 1, "labels": ["Fine"]}}]
        + [{"type": "relation", "from_id": "a", "to_id": "a"}] * 10_000,
    )
    project.submit_annotation(valid_task)
    state = project.connect_backend(backend.url).reconcile().state
    assert state.rounds[0].training_task_count == 1
    assert (
        "150 spans" in state.task_warnings[many_spans_task["id"]][0]
        and "10000 spans" in state.task_warnings[many_relations_task["id"]][0]
    )


@pytest.mark.parametrize("directory", ["missing", "./missing", "missing/"])
def test_missing_start_from_is_an_error_however_it_is_spelled(backend, make_project, monkeypatch, directory):
    monkeypatch.setenv("EVENTSIFT_START_FROM", directory)
    project = make_project(NEWS[:5]).connect_backend(backend.url)
    get_reconciler(Settings.from_environment()).reconcile_project(project.store.key)
    assert "missing" in project.state.current_error
