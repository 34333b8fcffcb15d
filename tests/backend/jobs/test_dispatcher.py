"""Coalescing and concurrency of jobs."""

import threading
from types import SimpleNamespace

from eventsift_backend.jobs.dispatcher import Dispatcher


def test_requests_during_job_are_coalesced_without_starving_other_projects():
    executed_keys, started, may_finish, done = [], threading.Event(), threading.Event(), threading.Event()

    def run_job(key):
        executed_keys.append(key)
        started.set()
        may_finish.wait(60)
        if key == "last":
            done.set()
        return True

    dispatcher = Dispatcher(
        SimpleNamespace(capacity=1, run=run_job, close=lambda: None), lambda: ["busy"], interval_seconds=3600
    )
    dispatcher.start()
    assert started.wait(60)
    for key in ["busy", "other", *["busy"] * 50, "last"]:
        dispatcher.schedule(key)
    may_finish.set()
    assert done.wait(60)
    dispatcher.stop()
    assert executed_keys == ["busy", "busy", "other", "last"]


def test_long_job_blocks_only_its_own_project():
    started_keys, may_finish, other_finished = [], threading.Event(), threading.Event()

    def run_job(key):
        started_keys.append(key)
        return may_finish.wait(60) if key == "long" else other_finished.set() or True

    dispatcher = Dispatcher(
        SimpleNamespace(capacity=2, run=run_job, close=lambda: None), lambda: ["long"], interval_seconds=0.01
    )
    dispatcher.start()
    dispatcher.schedule("other", 0.2)
    assert other_finished.wait(60) and started_keys == ["long", "other"]
    dispatcher.stop()
    may_finish.set()
