"""The backend's entry points as subprocesses: `serve`, rq workers, the label-studio-ml plugin and the demo."""

import json
import os
import re
import shutil
import signal
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import redis

from eventsift_backend.cli.demo import servers
from eventsift_backend.jobs.rq_runner import open_queue
from eventsift_backend.settings import Settings
from live.project import wait_until
from samples import NEWS, ROOT, require_program

AUTH = {"BASIC_AUTH_USER": "eventsift", "BASIC_AUTH_PASS": "pässword"}


def count_rounds(project):
    return project.store.exists() and len(project.state.rounds)


def wait_for_round_queue(project, round_count):
    """Wait until the worker has finished round `round_count` and its queue is selected. Return the model version."""

    def is_published():
        state = project.state
        return (
            not project.store.is_locked()
            and not state.current_error
            and state.queue
            and project.settings["model_version"] == state.model_version
        )

    wait_until(lambda: count_rounds(project) == round_count and is_published())
    return project.state.model_version


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def get_listening_addresses(processes):
    connections = (connection for process in processes for connection in process.net_connections())
    return {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}


def test_server_trains_with_basic_auth_and_recovers_from_sigkill_without_orphans(environment, make_project, tmp_path):
    port, environment = servers.find_free_port(), environment | AUTH | {"EVENTSIFT_RECONCILE_SECONDS": "3600"}
    url, project = f"http://127.0.0.1:{port}", make_project(NEWS[:30], labelled_count=4)
    with servers.run_backend(port, environment, tmp_path / "log") as server:
        project.connect_backend(url, tuple(AUTH.values()), train_every=2, held_out_share=0)
        wait_for_round_queue(project, 1)
        project.label_tasks(2)  # these webhooks authenticate only with the webhook secret
        version = wait_for_round_queue(project, 2)
        assert get_listening_addresses([psutil.Process(server.pid)]) == {"127.0.0.1"}
        children = psutil.Process(server.pid).children()
        server.kill()
        assert children
        wait_until(lambda: not any(map(is_alive, children)), 20)
    project.label_tasks(2)  # the server is down, so these webhooks are dropped
    with servers.run_backend(port, environment, tmp_path / "log"):
        assert project.client.request("GET", "/api/ml/", project=project.id)[0]["model_version"] == version
        wait_for_round_queue(project, 3)
    log = (tmp_path / "log").read_text()
    assert environment["LABEL_STUDIO_API_KEY"] not in log and "Traceback" not in log


def test_rq_worker_runs_rounds_and_recovers_from_redis_restart(environment, make_project, tmp_path):
    executable, redis_port, port = (
        require_program(shutil.which("redis-server"), "redis-server"),
        servers.find_free_port(),
        servers.find_free_port(),
    )
    environment |= {"REDIS_URL": f"redis://127.0.0.1:{redis_port}/0", "EVENTSIFT_RECONCILE_SECONDS": "3"}
    command = [executable, "--bind", "127.0.0.1", "--port", str(redis_port), "--save", "", "--dir", str(tmp_path)]
    redis_client, project = redis.Redis(port=redis_port), make_project(NEWS[:20], labelled_count=4)

    def get_problems():
        return " ".join(httpx.get(f"http://127.0.0.1:{port}/status.json").json()["problems"])

    with (
        servers.run_process(command, {}, tmp_path / "log") as first_redis,
        servers.run_backend(port, environment, tmp_path / "log") as server,
    ):
        project.connect_backend(f"http://127.0.0.1:{port}")
        for _ in range(3):
            project.start_training()
        queue = open_queue(Settings(**environment))
        wait_until(lambda: queue.count)
        assert queue.count == 1, "the requests must be coalesced into one job"
        assert not count_rounds(project) and not psutil.Process(server.pid).children()
        assert "No worker is running" in get_problems()
        worker_command = [sys.executable, "-m", "eventsift_backend", "worker"]
        with servers.run_process(worker_command, environment, tmp_path / "log") as worker:
            wait_until(lambda: (activity := project.store.activity.read()) and activity.completed)
            worker.terminate()
            assert worker.wait(10) == 0 and not count_rounds(project), "SIGTERM must cancel the round"
        with servers.run_process(worker_command, environment, tmp_path / "log") as worker:
            wait_for_round_queue(project, 1)
            assert not project.state.failures
            assert project.get_next_task()["id"] == project.state.queue[0]
            worker.send_signal(signal.SIGSTOP)
            project.start_training()
            wait_until(lambda: redis_client.keys("rq:job:*"))
            job_data = b"".join(
                zlib.decompress(redis_client.hget(key, "data")) for key in redis_client.keys("rq:job:*")
            )
            assert json.loads(job_data.partition(b"}]")[0] + b"}]") == [
                "eventsift_backend.jobs.rq_runner.run_reconcile_job",
                None,
                [project.store.key],
                {},
            ]
            first_redis.kill()
            worker.send_signal(signal.SIGCONT)
            wait_until(lambda: "Redis does not answer" in get_problems())
            project.label_tasks(1)
            with servers.run_process(command, {}, tmp_path / "log"):
                wait_for_round_queue(project, 2)
                redis_client.flushall()
                project.start_training()
                wait_for_round_queue(project, 3)
                wait_until(lambda: not get_problems())
                worker.terminate()
                assert worker.wait(10) == 0


def test_plugin_trains_on_start_training_and_on_submit(environment, make_project, tmp_path):
    port, bin_directory = servers.find_free_port(), Path(sys.executable).parent
    url, project = f"http://127.0.0.1:{port}", make_project(NEWS[:30], labelled_count=4)
    environment |= AUTH | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    command = [str(bin_directory / "label-studio-ml"), "start", "backend", "--root-dir", str(ROOT), "--port", str(port)]
    with servers.run_process(command, environment, tmp_path / "log", f"{url}/health") as launcher:
        # The SDK starts _wsgi.py through a shell, which does not forward signals.
        children = psutil.Process(launcher.pid).children(recursive=True)
        try:
            assert get_listening_addresses(children) == {"127.0.0.1"}
            assert httpx.post(f"{url}/predict", json={}).status_code == 401
            project.connect_backend(url, tuple(AUTH.values()), train_every=1, held_out_share=0, queue_size=4)
            wait_for_round_queue(project, 1)
            project.start_training()
            wait_for_round_queue(project, 2)
            project.label_tasks(1)
            version = wait_for_round_queue(project, 3)
            assert project.get_next_task()["id"] == project.state.queue[0]
            assert "Test project" in httpx.get(f"{url}/status", auth=tuple(AUTH.values())).text
            unqueued_task = next(task for task in project.list_tasks() if not task["predictions"])
            assert (
                project.client.request("GET", f"/api/tasks/{unqueued_task['id']}/")["predictions"][0]["model_version"]
                == version
            )
        finally:
            for process in children:
                process.kill()
    assert {path.name for path in Path(environment["MODEL_DIR"]).iterdir()} == {".alive", project.store.key}, (
        "MODEL_DIR must contain no webhook payloads"
    )


@pytest.mark.usefixtures("label_studio")
def test_demo_prints_login_once_the_first_task_is_preannotated_and_stops_on_sigterm(environment, tmp_path):
    ports = ["--port", str(servers.find_free_port()), "--label-studio-port", str(servers.find_free_port())]
    command = [sys.executable, "-m", "eventsift_backend", "demo", "--data", str(tmp_path), *ports]
    log = tmp_path / "log"
    with servers.run_process(command, {"EVENTSIFT_ENCODER": environment["EVENTSIFT_ENCODER"]}, log) as demo:
        wait_until(lambda: "Password" in log.read_text() or demo.poll() is not None, 900)
        assert re.search(r"training: \d+%.*Password.*The first task is pre-annotated", log.read_text(), re.DOTALL)
        url, email, password = re.search(
            r"Open +(http://[^/]+).*\n +Email +(\S+)\n +Password +(\S+)", log.read_text()
        ).groups()
        with httpx.Client(base_url=url) as session:
            session.get("/user/login/")
            session.post(
                "/user/login/",
                data={"email": email, "password": password, "csrfmiddlewaretoken": session.cookies["csrftoken"]},
            )
            project = session.get("/api/projects/1/").json()
            task = session.post(
                "/api/dm/actions/?id=next_task&project=1",
                json={},
                headers={"X-CSRFToken": session.cookies["csrftoken"]},
            ).json()
        assert (project["task_number"], project["total_annotations_number"]) == (len(NEWS), 120)
        assert "trigger" in {item.get("from_name") for item in task["predictions"][0]["result"]}
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGTERM)
        demo.wait(40)
        wait_until(lambda: not any(map(is_alive, children)), 20)
