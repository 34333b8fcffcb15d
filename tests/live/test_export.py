"""Exporting a project's model, and starting a project from a model directory."""

from dataclasses import replace

import pytest

from eventsift import Extractor
from eventsift.evaluation.metrics import compute_scores
from eventsift.formats.jsonl import read_jsonl
from eventsift_backend.workflow.model_export import export_project
from samples import NEWS, get_content

pytestmark = pytest.mark.usefixtures("short_training_schedule")


def test_export_contains_model_card_and_all_annotations(backend, make_project, tmp_path):
    project = make_project(NEWS[:34], labelled_count=30)
    project.update_settings(title="a | <b>")
    assert export_project(backend.settings, project.id, tmp_path / "out", lambda *_: None) == (30, [])
    assert list(map(get_content, read_jsonl(tmp_path / "out/corpus.jsonl"))) == list(map(get_content, NEWS[:30]))
    assert len(Extractor.load(tmp_path / "out").training_fingerprints) == 30
    card = (tmp_path / "out/README.md").read_text()
    assert card.startswith("# a \\| \\<b\\>\n") and "| Acquire |" in card
    assert "too few labelled events" in card and "90% interval" not in card


def test_export_is_scored_without_near_duplicates_of_its_training_data(backend, make_project, tmp_path):
    documents = [document for document in NEWS if document.events][:100]
    copies = [replace(document, text=f"{document.text} ") for document in documents]
    project = make_project([*documents, *copies], labelled_count=200)
    assert export_project(backend.settings, project.id, tmp_path / "out", lambda *_: None) == (200, [])
    card = (tmp_path / "out/README.md").read_text()
    assert "On 10 tasks sampled from the labelled ones" in card and "90% interval" in card


def test_new_project_warm_starts_from_model_directory(backend, make_project, model_directory, monkeypatch):
    monkeypatch.setenv("EVENTSIFT_START_FROM", str(model_directory))
    project = make_project(NEWS[200:230]).connect_backend(backend.url, held_out_share=0, train_every=2).reconcile()
    assert not project.state.rounds and all(task["predictions"][0]["result"] for task in project.label_tasks(2))
    extractor = Extractor.load(project.reconcile().store.get_model_directory(1))
    predictions = extractor.predict([document.text for document in NEWS[230:]])
    assert compute_scores(zip(NEWS[230:], predictions, strict=True))["trigger"].f1 > 70
