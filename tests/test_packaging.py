"""Installation from a wheel and from git, `run`, and the Compose file."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import yaml

from eventsift_backend.cli.demo import servers
from eventsift_backend.settings import Settings
from samples import ROOT, require_program


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_serves_outside_the_checkout(source, tmp_path, monkeypatch):
    if source == "wheel":
        run_pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
        assert "eventsift_backend/cli/demo/sentences.jsonl" in zipfile.ZipFile(requirement).namelist()
    else:
        require_program((ROOT / ".git").exists() and shutil.which("git"), "git, or the repository,")
        requirement = f"git+file://{ROOT}"
    target, port = tmp_path / "site", servers.find_free_port()
    run_pip("install", "--no-deps", "--target", target, requirement)
    assert {path.name for path in target.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "eventsift",
        "eventsift_backend",
    }
    monkeypatch.chdir(tmp_path)
    environment, url = {"PYTHONPATH": str(target), "REDIS_URL": ""}, f"http://127.0.0.1:{port}/health"
    print_module_path = [sys.executable, "-c", "import eventsift_backend as b; print(b.__file__)"]
    assert subprocess.check_output(print_module_path, env=os.environ | environment, text=True).startswith(str(target))
    with servers.run_process(
        [str(target / "bin/eventsift"), "serve", "--port", str(port)], environment, tmp_path / "log", url
    ):
        assert httpx.get(url).json() == {"status": "UP"}
        assert "No project is connected" in httpx.get(url.replace("health", "status")).text


def test_compose_settings_are_valid_and_ports_bind_to_loopback(monkeypatch):
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert [port for service in services.values() for port in service.get("ports", ())] == [
        "127.0.0.1:8080:8080",
        "127.0.0.1:9090:9090",
    ]
    assert services["worker"]["volumes"] == services["backend"]["volumes"]
    for name, value in services["backend"]["environment"].items():
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:[-?](.*)}", r"\1", value))
    settings = Settings.from_environment()
    settings.check_host("0.0.0.0")
    hosts = {httpx.URL(url).host for url in (settings.label_studio_url, settings.redis_url.get_secret_value())}
    assert hosts <= services.keys()
    assert services["worker"]["env_file"] == services["backend"]["env_file"] == ".env"
    assert {services["label-studio"]["environment"][name] for name in ("SENTRY_DSN", "FRONTEND_SENTRY_DSN")} == {""}


def test_documented_compose_url_is_valid_for_a_label_studio_webhook():
    python = Path(require_program(servers.find_label_studio_executable(), "Label Studio")).with_name("python")

    def is_valid_in_django(url):
        code = "import sys; from django.core.validators import URLValidator; URLValidator()(sys.argv[1])"
        return subprocess.run([python, "-c", code, f"{url}/webhook"], capture_output=True).returncode == 0

    (url,) = re.findall(r"connect `(http\S+)`", (ROOT / "docs/running.md").read_text())
    backend = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["backend"]
    assert httpx.URL(url).host in backend["networks"]["default"]["aliases"]
    assert is_valid_in_django(url) and not is_valid_in_django("http://backend:9090")


@pytest.mark.parametrize(("os_type", "scripts"), [("linux-gnu", "bin"), ("msys", "Scripts")])
def test_run_uses_the_scripts_directory_of_the_platform(tmp_path, os_type, scripts):
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (directory := tmp_path / ".venv" / scripts).mkdir(parents=True)
    for name in ("pip", "eventsift"):
        (directory / name).write_text(f'#!/bin/sh\necho {name} "$1"\n')
        (directory / name).chmod(0o755)
    environment = os.environ | {"OSTYPE": os_type}
    output = subprocess.check_output([tmp_path / "run", "doctor"], env=environment, text=True, timeout=30)
    assert output == "pip install\neventsift doctor\n"
