"""Queue isolation and stop signals, with a real Redis and workers whose reconciler is replaced."""

import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress

import pytest
import redis

from backend_fixtures import PROJECT_KEY
from eventsift.errors import EventsiftError
from eventsift_backend.cli.demo import servers
from eventsift_backend.jobs.rq_runner import RqRunner, open_queue
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_store import ProjectStore
from live.project import wait_until
from samples import require_program

# Each job touches the file "started", and then runs a background task for `step_count` steps of `step_seconds`.
WORKER_CODE = """
import sys, time
from eventsift_backend.jobs import rq_runner
from eventsift_backend.workflow.background_task import BackgroundTask

step_count, step_seconds = int(sys.argv[1]), float(sys.argv[2])

def reconcile_project(reconciler, key):
    def train(progress):
        for step in range(step_count):
            progress(step, step_count)
            (reconciler.settings.model_dir / key / "started").touch()
            time.sleep(step_seconds)

    with BackgroundTask(train, lambda *_: None) as task:
        task.wait(600)

rq_runner.Reconciler.reconcile_project = reconcile_project
rq_runner.run_worker()
"""


@pytest.fixture
def redis_url(tmp_path):
    executable, port = require_program(shutil.which("redis-server"), "redis-server"), servers.find_free_port()
    command = [executable, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", str(tmp_path)]

    def is_ready():
        with suppress(redis.ConnectionError):
            return redis.Redis("127.0.0.1", port).ping()

    with servers.run_process(command, {}, tmp_path / "redis.log"):
        wait_until(is_ready, 30)
        yield f"redis://127.0.0.1:{port}/0"


@pytest.fixture
def start_worker(redis_url, tmp_path):
    with ExitStack() as stack:

        def start(model_dir, step_count=1, step_seconds=0.0):
            command = [sys.executable, "-c", WORKER_CODE, str(step_count), str(step_seconds)]
            environment = {"REDIS_URL": redis_url, "MODEL_DIR": str(model_dir)}
            return stack.enter_context(servers.run_process(command, environment, tmp_path / "worker.log"))

        yield start


def create_project(model_dir):
    """Return the path of the file that a job on the new project creates."""
    (store := ProjectStore(model_dir, PROJECT_KEY)).create(0)
    return store.directory / "started"


def test_worker_takes_only_the_jobs_of_its_model_dir(redis_url, start_worker, tmp_path):
    settings, copy_settings = (Settings(REDIS_URL=redis_url, MODEL_DIR=tmp_path / name) for name in ("models", "copy"))
    marker, runner = create_project(settings.model_dir), RqRunner(settings)
    shutil.copytree(settings.model_dir, copy_settings.model_dir)
    RqRunner(copy_settings).run(PROJECT_KEY)
    (tmp_path / "mount").symlink_to(settings.model_dir)
    start_worker(tmp_path / "mount")
    runner.run(PROJECT_KEY)
    wait_until(marker.exists, 60)

    shutil.rmtree(settings.model_dir)
    create_project(settings.model_dir)
    runner.run(PROJECT_KEY)
    wait_until(marker.exists, 60)

    marker.unlink()
    RqRunner(settings).run(PROJECT_KEY)  # a restarted server
    wait_until(marker.exists, 60)
    assert open_queue(copy_settings).count == 1


@pytest.mark.parametrize(
    ("signal_number", "step_seconds", "expected_job_count"),
    [(signal.SIGTERM, 0.1, 1), (signal.SIGINT, 0.1, 1), (signal.SIGTERM, 600, 0)],
)
def test_stop_signal_ends_a_busy_worker_within_ten_seconds(
    redis_url, start_worker, tmp_path, signal_number, step_seconds, expected_job_count
):
    settings = Settings(REDIS_URL=redis_url, MODEL_DIR=tmp_path / "models")
    marker = create_project(settings.model_dir)
    RqRunner(settings).run(PROJECT_KEY)
    worker = start_worker(settings.model_dir, 6000, step_seconds)
    wait_until(marker.exists, 60)
    worker.send_signal(signal_number)
    assert worker.wait(10) == 0
    assert open_queue(settings).count == expected_job_count
    assert "Traceback" not in (tmp_path / "worker.log").read_text()


@pytest.mark.parametrize("is_redis_running", [True, False])
def test_stop_signal_ends_an_idle_worker(redis_url, start_worker, tmp_path, is_redis_running):
    worker, connection = start_worker(tmp_path), redis.Redis.from_url(redis_url)
    wait_until(lambda: connection.scard("rq:workers"), 60)
    if not is_redis_running:
        connection.shutdown(nosave=True)
        time.sleep(1)
    worker.terminate()
    assert worker.wait(10) == 0


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("requirepass", "secret", "refuses the credentials"), ("min-replicas-to-write", 1, "must be writable")],
)
def test_redis_refusal_names_its_cause(redis_url, tmp_path, option, value, cause):
    redis.Redis.from_url(redis_url).config_set(option, value)
    create_project(tmp_path)
    with pytest.raises(EventsiftError, match=cause):
        RqRunner(Settings(REDIS_URL=redis_url, MODEL_DIR=tmp_path)).run(PROJECT_KEY)
