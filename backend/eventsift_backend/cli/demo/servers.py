"""Starting Label Studio and the backend as child processes, for the demo, the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import httpx

from eventsift_backend.errors import ConfigError

USERNAME = "demo@example.org"
_START_TIMEOUT_SECONDS = 400  # the first start creates Label Studio's database

_LABEL_STUDIO_ENVIRONMENT = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    # Without both, it refuses a backend at a local address.
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
}


def find_free_port(preferred: int = 0) -> int:
    # Unlike a plain SO_REUSEADDR socket, this also fails on Windows if the port is in use.
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return probe.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_label_studio_executable() -> str | None:
    """Label Studio's pins conflict with ours, so `./run` installs it in a sibling environment."""
    sibling = str(Path(sys.prefix).with_name(".venv-label-studio"))
    scripts_directory = sysconfig.get_path("scripts", "venv", {"base": sibling})  # bin, or Scripts on Windows
    return (
        os.environ.get("EVENTSIFT_LABEL_STUDIO")
        or shutil.which("label-studio", path=scripts_directory)
        or shutil.which("label-studio")
    )


@contextmanager
def run_process(
    command: Sequence[str], environment: Mapping[str, str], log: Path | None, health_url: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` within the context, once `health_url` answers. Raise ConfigError if it never does."""
    with open(log or os.devnull, "ab") as stream:  # noqa: PTH123
        output = stream if log else None
        process = subprocess.Popen(command, env={**os.environ, **environment}, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        with httpx.Client(trust_env=False) as http:
            while health_url:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ConfigError(f"{Path(command[0]).name} did not start. {log or 'Its output'} has the cause.")
                with suppress(httpx.TransportError):
                    http.get(health_url)
                    break
                time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


def run_label_studio(
    data_directory: Path, port: int, password: str, token: str
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    if (executable := find_label_studio_executable()) is None:
        raise ConfigError(
            "Label Studio is not installed. Use `./run demo`, or set EVENTSIFT_LABEL_STUDIO to its executable."
        )
    data_directory.mkdir(parents=True, exist_ok=True)
    environment = _LABEL_STUDIO_ENVIRONMENT | {
        "LABEL_STUDIO_BASE_DATA_DIR": str(data_directory.resolve()),
        "LABEL_STUDIO_USERNAME": USERNAME,
        "LABEL_STUDIO_PASSWORD": password,
        "LABEL_STUDIO_USER_TOKEN": token,
    }
    command = [
        executable,
        "start",
        "--no-browser",
        "--internal-host",
        "127.0.0.1",
        "--port",
        str(port),
        "--enable-legacy-api-token",
    ]
    return run_process(command, environment, data_directory / "server.log", f"http://127.0.0.1:{port}/health")


def run_backend(
    port: int, environment: Mapping[str, str], log: Path | None = None
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "eventsift_backend", "serve", "--port", str(port)]
    return run_process(command, environment, log, f"http://127.0.0.1:{port}/health")
