"""The diagnostics of `eventsift doctor`."""

import pytest

from eventsift_backend.cli.demo import servers
from eventsift_backend.cli.doctor import run_diagnostics
from samples import NEWS

pytestmark = pytest.mark.usefixtures("short_training_schedule")


def test_doctor_reports_each_misconfiguration_with_remedy(backend, make_project, monkeypatch):
    def get_failures(project_id=None):
        return {
            diagnostic.subject.rpartition(", ")[2]: diagnostic.message
            for diagnostic in run_diagnostics(project_id)
            if diagnostic.failed
        }

    project = make_project(NEWS[:8], labelled_count=3)
    assert "ML_BLOCK_LOCAL_IP" in get_failures(project.id)["connection"] and "Docker" in get_failures()["Projects"]
    project.connect_backend(backend.url).reconcile()
    assert get_failures() == {}
    project.update_settings(sampling="Sequential sampling", model_version="Eventsift")
    (webhook,) = project.client.request("GET", "/api/webhooks/", project=project.id)
    project.client.request("DELETE", f"/api/webhooks/{webhook['id']}/")
    assert list(get_failures()) == ["webhook", "sampling", "version"]
    assert list(get_failures(project.reconcile().id)) == ["webhook"], "a setting chosen by hand is no failure"
    unused_address = f"127.0.0.1:{servers.find_free_port()}"
    for name, value, subject, remedy in [
        ("EVENTSIFT_ENCODER", str(backend.settings.model_dir), "encoder", "could not be loaded"),
        ("REDIS_URL", f"redis://{unused_address}", "Redis", "correct REDIS_URL"),
        ("REDIS_URL", f"redis://{unused_address}", "Worker", "Start `eventsift worker`"),
        ("LABEL_STUDIO_API_KEY", "0" * 40, "Token", "personal access token"),
        ("LABEL_STUDIO_URL", f"http://{unused_address}", "URL", "localhost is the container itself"),
        ("EVENTSIFT_TRAIN_EVERY", "0", "Settings", "greater than"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert remedy in get_failures()[subject]
