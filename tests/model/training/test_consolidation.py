"""Learning from the pool."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from eventsift import Document
from eventsift.errors import CheckpointError
from eventsift.evaluation.metrics import compute_scores
from eventsift.training import consolidation
from eventsift.training.consolidation import ConsolidationRun, consolidate_extractor
from eventsift.training.pipeline import TrainingOptions
from eventsift.training.pseudo_labels import PseudoLabels, sample_excerpt
from eventsift.training.trainer import DelayedTrainer
from samples import NEWS

LABELLED, POOL = NEWS[:200], [document.text for document in NEWS[200:280]]


@pytest.fixture
def short_passes(monkeypatch):
    monkeypatch.setattr(consolidation, "_PASS_BYTES", 500)


def start_run(extractor, steps, documents=LABELLED):
    return ConsolidationRun.start(extractor, documents, TrainingOptions(steps=steps), 20)


def get_weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).clone()


def test_student_is_accurate_and_the_initial_model_is_unchanged(extractor):
    weights, progress = get_weights(extractor.engine.network), []
    options = TrainingOptions(steps=30)
    student = consolidate_extractor(extractor, LABELLED, ["", *POOL], options, 20, lambda *row: progress.append(row))
    assert torch.equal(get_weights(extractor.engine.network), weights)
    assert not torch.equal(get_weights(student.engine.network), weights)
    assert progress == sorted(progress) and progress[-1] == (30, 30)
    assert student.training_fingerprints == extractor.training_fingerprints
    predictions = student.predict([document.text for document in NEWS[280:]])
    assert compute_scores(zip(NEWS[280:], predictions, strict=True))["trigger"].f1 > 70


def test_mblp_is_trained_on_labelled_texts_only(extractor, short_passes, monkeypatch):
    monkeypatch.setattr(consolidation.MentionReplacer, "replace_mentions", lambda _, document, *__: document)
    train_step, steps = DelayedTrainer._train_step, set()

    def record_step(trainer, step, examples, trains_mblp):
        weights = get_weights(trainer.mblp)
        train_step(trainer, step, examples, trains_mblp)
        is_changed = not torch.equal(get_weights(trainer.mblp), weights)
        steps.update((example.window.tokenized.text in POOL, is_changed) for example in examples)

    monkeypatch.setattr(DelayedTrainer, "_train_step", record_step)
    consolidate_extractor(extractor, LABELLED, POOL, TrainingOptions(steps=6), 20)
    assert {(True, False), (False, True)} <= steps and (True, True) not in steps


def test_student_reads_the_labels_of_every_teacher(extractor):
    labels = PseudoLabels()
    labels.add_teacher(extractor, POOL, lambda: None)
    labels.by_teacher.append([Document(text, id="second") for text in POOL])
    documents = list(labels.sample_documents(extractor.schema, np.random.default_rng(0)))
    assert sorted(document.text for document in documents) == sorted(POOL)
    assert 25 < sum(document.id == "second" for document in documents) < 55


def test_run_resumes_without_repeating_teachers_or_steps(extractor, short_passes, tmp_path, monkeypatch):
    teacher_seeds = []
    monkeypatch.setattr(consolidation, "compute_consolidation_schedule", lambda *_: (3, 10, 6))
    monkeypatch.setattr(consolidation, "train_extractor", lambda *a, **_: teacher_seeds.append(a[2].seed) or extractor)
    run, progress = start_run(extractor, None), []
    while not run.is_complete:
        run.advance(LABELLED, POOL, lambda *row: progress.append(row))
        run.save(tmp_path / "run")
        weights = get_weights(run._student.engine.network)
        run = ConsolidationRun.load(tmp_path / "run", TrainingOptions())
        assert torch.equal(get_weights(run._student.engine.network), weights)
    assert len(set(teacher_seeds)) == len(teacher_seeds) == 2
    assert list(dict.fromkeys(progress)) == [(done, 26) for done in (0, 10, *range(20, 27))]
    (tmp_path / "run/teacher-1.jsonl").write_text("{")
    with pytest.raises(CheckpointError, match="damaged"):
        ConsolidationRun.load(tmp_path / "run", TrainingOptions())


def test_labels_that_arrive_early_are_trained_on_and_late_ones_stay_unseen(extractor, short_passes):
    run = start_run(extractor, 8)
    while not run.is_complete:
        run.advance(NEWS[:210] if run.state.completed_steps < 6 else NEWS[:220], POOL, None)
    expected = {document.compute_fingerprint() for document in NEWS[:210]}
    assert run.finish_extractor(LABELLED).training_fingerprints == expected


def test_slow_machine_shortens_the_run_to_the_time_limit(extractor, short_passes, monkeypatch):
    monkeypatch.setattr(consolidation, "compute_consolidation_schedule", lambda *_: (3, 10, 500))
    run = start_run(extractor, None)
    while not run.is_complete:
        run.advance(LABELLED, POOL[:5], None)
        run.record_elapsed_time(10 if run.state.completed_steps else 30, 60)
    assert (run.state.teacher_count, run.state.completed_steps, run.state.elapsed_seconds) == (1, 6, 60)


def test_labels_that_no_teacher_predicts_are_not_taught_as_absent(extractor):
    (document,) = PseudoLabels([[replace(NEWS[0], id="")]]).sample_documents(extractor.schema, np.random.default_rng(0))
    assert document.unannotated_labels == set(extractor.schema.get_labels()) - NEWS[0].get_labels() != set()


def test_long_text_contributes_whole_sentences():
    excerpt = sample_excerpt("One sentence. " * 100_000, np.random.default_rng(0))
    assert 3900 < len(excerpt) <= 4000 and not excerpt.replace("One sentence. ", "")
