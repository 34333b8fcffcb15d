"""Learning from the pool in a project's idle time."""

import threading
from types import SimpleNamespace

import httpx
import pytest

from eventsift import Extractor
from eventsift.formats.jsonl import read_jsonl
from eventsift.training import consolidation
from eventsift.training.pseudo_labels import PseudoLabels
from eventsift.training.trainer import DelayedTrainer
from eventsift_backend.workflow.model_export import export_project
from live.project import wait_until
from samples import NEWS

pytestmark = pytest.mark.usefixtures("stub_training")


@pytest.fixture
def run_spy(backend, monkeypatch):
    """Shorten consolidation to 6 steps, and record them and its pool. `on_step` is called before each step."""
    spy = SimpleNamespace(pool=set(), steps=[], on_step=lambda step: None)
    add_teacher, train_step = PseudoLabels.add_teacher, DelayedTrainer._train_step

    def record_pool(labels, teacher, texts, on_chunk):
        spy.pool.update(texts)
        add_teacher(labels, teacher, texts, on_chunk)

    def record_step(trainer, step, *arguments):
        spy.on_step(step)
        spy.steps.append(step)
        train_step(trainer, step, *arguments)

    monkeypatch.setattr(PseudoLabels, "add_teacher", record_pool)
    monkeypatch.setattr(DelayedTrainer, "_train_step", record_step)
    monkeypatch.setattr(consolidation, "compute_consolidation_schedule", lambda *_: (1, 1, 6))
    monkeypatch.setattr(consolidation, "_PASS_BYTES", 400)
    monkeypatch.setattr(consolidation, "_POOL_BYTES_PER_STEP", 100_000)
    monkeypatch.setattr("eventsift.training.schedule._MIN_POOL_BYTES", 0)
    monkeypatch.setattr("eventsift.training.schedule._MIN_CONSOLIDATION_EVENTS", 1)
    monkeypatch.setattr("eventsift_backend.workflow.consolidator._CHECKPOINT_INTERVAL_SECONDS", 0)
    yield spy
    backend.reconciler.consolidator.stop()


def join_consolidation(backend):
    backend.reconciler.consolidator._thread.join()


def test_consolidated_model_is_promoted_once_and_never_reads_held_out_texts(backend, make_project, run_spy, get_status):
    project = make_project([*NEWS[:70], *NEWS[20:70]], labelled_count=20).connect_backend(backend.url).reconcile()
    join_consolidation(backend)
    assert get_status(project)["consolidation"] == {"done": 6, "total": 6}
    assert "Learning from the unlabelled texts" in httpx.get(f"{backend.url}/status").text
    state, tasks = project.reconcile().state, project.list_tasks()
    assert [(record.is_consolidation, record.status) for record in state.rounds] == [
        (False, "promoted"),
        (True, "promoted"),
    ]
    held_out_texts = {task["data"]["text"] for task in tasks if task["id"] in state.held_out_ids}
    assert held_out_texts and run_spy.pool == {document.text for document in NEWS[20:70]} - held_out_texts
    assert sum(bool(task["annotations"]) for task in tasks) == 20

    assert project.reconcile().state.consolidation is None and run_spy.steps == list(range(6))
    assert get_status(project)["consolidation"] is None and not list(project.store.directory.glob("consolidation-*"))


def test_worse_model_is_not_promoted(backend, make_project, run_spy, monkeypatch, model_directory):
    def load_silent_model(*_, **__):
        extractor = Extractor.load(model_directory)
        extractor.engine.network.trigger_classifier.width_bias.data -= 100
        return extractor

    project = make_project(NEWS[:60], labelled_count=10).connect_backend(backend.url, held_out_share=0.5).reconcile()
    join_consolidation(backend)
    project.label_tasks(12)
    monkeypatch.setattr("eventsift.training.pipeline.train_extractor", load_silent_model)
    state = project.reconcile().state
    assert [record.status for record in state.rounds] == ["promoted", "rejected"]
    assert not state.failures and len(state.round_fingerprints) == 10, "the new labels still await a round"


def test_run_pauses_for_a_round_and_then_trains_on_its_labels(backend, make_project, run_spy, training_spy):
    project = make_project(NEWS[200:260], labelled_count=10)
    is_blocked, is_round_running, steps_during_round = threading.Event(), threading.Event(), []
    run_spy.on_step = lambda step: is_blocked.set() or is_round_running.wait(60)
    project.connect_backend(backend.url, held_out_share=0, train_every=3).reconcile()
    assert is_blocked.wait(60)

    def wait_in_round():
        is_round_running.set()
        backend.reconciler.consolidator._thread.join(2)
        steps_during_round.extend(run_spy.steps)

    training_spy.on_train = wait_in_round
    project.label_tasks(3)
    plan = project.reconcile().state.consolidation
    join_consolidation(backend)
    assert steps_during_round == [0] and run_spy.steps == list(range(6))
    model = Extractor.load(project.store.get_consolidation_files(plan).model_directory)
    assert model.training_fingerprints == set(project.state.round_fingerprints.values())


def test_run_resumes_after_a_restart_and_ends_when_it_is_disabled(backend, make_project, run_spy):
    consolidator = backend.reconciler.consolidator
    run_spy.on_step = lambda step: step == 2 and len(run_spy.steps) == 2 and consolidator._stop_requested.set()
    project = make_project(NEWS[:60], labelled_count=10).connect_backend(backend.url).reconcile()
    join_consolidation(backend)
    consolidator.stop()
    project.reconcile()
    join_consolidation(backend)
    assert run_spy.steps == [0, 1, 2, 2, 3, 4, 5]
    project.set_extra_params(backend.url, consolidation_minutes=0)
    assert len(project.reconcile().state.rounds) == 1 and not list(project.store.directory.glob("consolidation-*"))


def test_full_disk_is_reported_once_and_leaves_the_serving_model(backend, make_project, run_spy, monkeypatch):
    run_spy.on_step = lambda _: monkeypatch.setattr("eventsift_backend.storage.disk_space.RESERVED_BYTES", 2**60)
    project = make_project(NEWS[:60], labelled_count=10).connect_backend(backend.url).reconcile()
    wait_until(lambda: project.reconcile().state.failures)
    state = project.reconcile().state
    assert "Learning from the pool failed" in state.failures[0].message and "MB free" in state.failures[0].message
    assert state.consolidation is None and len(state.promoted_rounds) == 1


def test_export_learns_from_the_pool_and_writes_only_annotations(
    backend, make_project, run_spy, tmp_path, monkeypatch, extractor
):
    monkeypatch.setattr("eventsift_backend.workflow.model_export.train_extractor", lambda *_, **__: extractor)
    project = make_project(NEWS[:60], labelled_count=10)
    export_project(backend.settings, project.id, tmp_path / "out", lambda *_: None)
    assert len(run_spy.steps) == 6 and run_spy.pool < {document.text for document in NEWS[10:60]}
    assert [document.text for document in read_jsonl(tmp_path / "out/corpus.jsonl")] == [d.text for d in NEWS[:10]]
