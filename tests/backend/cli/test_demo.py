"""The demo's wait for its first pre-annotation, on scripted status reports and predictions."""

from itertools import chain, repeat
from types import SimpleNamespace

import httpx
import pytest

from eventsift_backend.cli.demo import readiness
from samples import CONFIG

TRIGGER, ENTITY = {"from_name": "trigger"}, {"from_name": "entity"}
TRAINING = {"stage": "training", "done": 57, "total": 100}
PUBLISHING = {"stage": "publishing the queue", "done": 0, "total": 0}


def make_report(activity=None, error=None, labelled_count=120, model=None):
    now = {"activity": activity, "error": error, "labelled": labelled_count}
    return {"problems": [], "projects": [{"id": 1, "now": now, "model": model, "upcoming": [{"task": 1}]}]}


@pytest.fixture
def run_wait(monkeypatch):
    """Return a function that waits on `reports`, of which the last repeats, with `results` queued in that order."""

    def run(reports, results):
        rows = [
            {"id": index, "score": index / 10, "result": result, "model_version": "current"}
            for index, result in enumerate(results)
        ]
        old_row = {"id": 99, "score": 0, "result": [TRIGGER], "model_version": "old"}
        client = SimpleNamespace(
            get_project=lambda _: {"label_config": CONFIG, "model_version": "current"},
            iterate_tasks=lambda *_: [{"predictions": [row.copy()]} for row in [old_row, *rows]],
            request=lambda _, path, body: rows[int(path.split("/")[-2])].update(body),
        )
        remaining_reports, polls = chain(reports, repeat(reports[-1], 100)), []
        monkeypatch.setattr(readiness, "_POLL_SECONDS", 0)
        monkeypatch.setattr(
            httpx,
            "get",
            lambda url, **_: httpx.Response(200, json=next(remaining_reports), request=httpx.Request("GET", url)),
        )
        is_ready = readiness.wait_for_preannotation(client, 1, "http://127.0.0.1", lambda: polls.append(None))
        return is_ready, len(polls), [row["score"] for row in rows]

    return run


def test_wait_prints_progress_and_puts_a_task_with_an_event_first(run_wait, capsys):
    reports = [make_report(TRAINING)] * 50 + [make_report(a, model={"number": 1}) for a in (PUBLISHING, None)]
    assert run_wait(reports, [[], [ENTITY], [ENTITY, TRIGGER], [TRIGGER]]) == (True, 52, [0.2, 0.1, 0, 0.3])
    assert capsys.readouterr().err == "  training: 50%\n  publishing the queue\n"


@pytest.mark.parametrize(
    ("report", "expected_poll_count", "expected_output"),
    [
        (make_report(labelled_count=0), 1, ""),
        (make_report(error="The encoder cannot be loaded."), 30, "The encoder cannot be loaded.\n"),
        (make_report(model={"number": 1}), 30, ""),
        ({"problems": ["The disk is full."], "projects": []}, 30, "The disk is full.\n"),
    ],
)
def test_wait_ends_if_no_suggestion_can_be_expected(run_wait, capsys, report, expected_poll_count, expected_output):
    assert run_wait([report], [[], []]) == (False, expected_poll_count, [0, 0.1])
    assert capsys.readouterr().err == expected_output
