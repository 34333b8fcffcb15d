from types import SimpleNamespace

import pytest

from eventsift_backend.label_studio import import_guard
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.import_guard import ImportGuardedClient


@pytest.fixture
def server(monkeypatch):
    """A simulated clock, and a project that gains a task at each of `import_times`."""
    server = SimpleNamespace(now=100.0, import_times=[])

    def request(_, method, path, body=None, **query):
        task_count = sum(time <= server.now for time in server.import_times)
        return {"results": [{"id": 1, "task_number": task_count}]} if method == "GET" else server.now

    clock = SimpleNamespace(monotonic=lambda: server.now, sleep=lambda s: setattr(server, "now", server.now + s))
    monkeypatch.setattr(import_guard, "time", clock)
    monkeypatch.setattr(LabelStudioClient, "request", request)
    return server


def test_write_waits_until_five_seconds_after_the_last_import(server):
    client, server.import_times = ImportGuardedClient("http://127.0.0.1", "token"), [102, 106]
    assert [client.request("POST", "/write") for _ in range(2)] == [111, 111]
    client.restart_quiet_period()
    assert client.request("PATCH", "/write") == 116


def test_continuous_imports_delay_writes_only_once(server):
    client, server.import_times = ImportGuardedClient("http://127.0.0.1", "token"), range(2000)
    assert client.request("POST", "/write") == 401
    server.now = 1000
    assert client.request("POST", "/write") == 1000
