import csv
from dataclasses import replace

import pytest

from eventsift import Schema
from eventsift.errors import EventsiftError
from eventsift.evaluation.annotation_cost import compute_annotation_cost
from eventsift.evaluation.metrics import compute_scores
from eventsift.simulation.report import write_report
from eventsift.simulation.run import SimulationConfig, read_run_file
from eventsift.simulation.runner import get_default_consolidation_minutes, run_simulation
from eventsift.training.schedule import TrainingSchedule
from samples import ENCODER, NEWS

CONFIG = SimulationConfig(NEWS[:45], NEWS[:20], Schema.from_documents(NEWS), 15, ENCODER)


def test_interrupted_or_extended_run_equals_an_uninterrupted_run(tmp_path, monkeypatch):
    monkeypatch.setattr("eventsift.training.pipeline.compute_schedule", lambda *_: TrainingSchedule(12, 256, 2))
    expected = run_simulation(CONFIG, ["mblp"], 1, 9, tmp_path / "reference")
    assert [point.tasks for point in expected] == [15, 30, 45], "the run stops when the pool is exhausted"
    assert expected[-1].unassisted_seconds == pytest.approx(
        sum(compute_annotation_cost(document).seconds for document in NEWS[:45]), abs=0.2
    )
    assert expected[0].effort_seconds == expected[0].unassisted_seconds and expected[-1].quality > 0

    def interrupt(completed_count, _):
        if completed_count == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_simulation(CONFIG, ["mblp"], 1, 3, tmp_path / "interrupted", progress=interrupt)
    run_simulation(CONFIG, ["mblp"], 1, 2, tmp_path / "extended")
    for name in ("interrupted", "extended"):
        assert run_simulation(CONFIG, ["mblp"], 1, 3, tmp_path / name) == expected
        assert not list((tmp_path / name).rglob("*.safetensors"))
    with pytest.raises(EventsiftError, match="different batch"):
        run_simulation(replace(CONFIG, batch_size=5), ["mblp"], 1, 3, tmp_path / "reference")


def test_round_measures_effort_with_suggestions_and_quality_on_the_test_set(tmp_path, monkeypatch, extractor):
    training_sets = []

    def record_training_set(documents, *_, **__):
        training_sets.append(documents)
        return extractor

    monkeypatch.setattr("eventsift.training.pipeline.train_extractor", record_training_set)
    first, second = run_simulation(CONFIG, ["random"], 1, 2, tmp_path)
    batches, _ = read_run_file(tmp_path / "runs" / "random.0.json")
    first_batch, second_batch = ([NEWS[index] for index in batch] for batch in batches)
    assert training_sets == [first_batch, first_batch + second_batch]

    suggestions = extractor.suggest([document.text for document in second_batch])
    assisted_seconds = sum(cost.seconds for cost in map(compute_annotation_cost, second_batch, suggestions))
    assert second.effort_seconds - first.effort_seconds == pytest.approx(assisted_seconds, abs=0.1)
    assert second.effort_seconds < 0.9 * second.unassisted_seconds
    scores = compute_scores(zip(CONFIG.test, extractor.predict([d.text for d in CONFIG.test]), strict=True))
    assert second.quality == round(scores.quality, 2) > 50


def test_strategies_share_seeds_and_appear_in_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("eventsift.training.pipeline.compute_schedule", lambda *_: TrainingSchedule(2, 256, 1))
    points = run_simulation(CONFIG, ["random", "uncertainty:m=10", "oracle"], 2, 2, tmp_path, all_data=True)
    first_effort = {(point.strategy, point.seed): point.effort_seconds for point in points if point.round == 1}
    assert (
        first_effort["random", 0]
        == first_effort["uncertainty", 0]
        != first_effort["random", 1]
        == first_effort["uncertainty", 1]
    )
    assert "| uncertainty | 2 | 30 |" in write_report(points, tmp_path)
    with (tmp_path / "curves.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 12
    assert ",".join(rows[0]) == (
        "strategy,seed,round,tasks,words,edits,effort_s,trigger_f1,argument_f1,attached_f1,quality,reading_s,"
        "blank_effort_s"
    )
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_consolidation_gets_the_annotators_time_up_to_the_limit_also_after_resuming(tmp_path, monkeypatch, extractor):
    calls = []

    def record_call(model, documents, pool, _, minutes):
        calls.append((len(documents), len(pool), minutes))
        return model

    monkeypatch.setattr("eventsift.training.pipeline.train_extractor", lambda *_, **__: extractor)
    monkeypatch.setattr("eventsift.training.consolidation.consolidate_extractor", record_call)
    monkeypatch.setattr("eventsift.simulation.run.can_consolidate", lambda documents, _: len(documents) > 5)
    config = replace(CONFIG, batch_size=5, consolidation_minutes=2)
    efforts = [point.effort_seconds for point in run_simulation(config, ["random"], 1, 8, tmp_path / "whole")]
    assert [(count, pool_size) for count, pool_size, _ in calls] == [(n, 45 - n) for n in (10, 15, 20, 25, 30, 40)]
    assert calls[0][2] == 2 > calls[1][2] == pytest.approx((efforts[2] - efforts[1]) / 60)
    expected, calls = calls, []
    run_simulation(config, ["random"], 1, 3, tmp_path / "extended")
    run_simulation(config, ["random"], 1, 8, tmp_path / "extended")
    assert calls[2:] == expected
    assert get_default_consolidation_minutes(tmp_path / "whole") == 2
