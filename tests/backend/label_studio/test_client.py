"""The client against local HTTP and HTTPS servers that imitate Label Studio and the proxies in front of it."""

import base64
import json
import shutil
import ssl
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from eventsift_backend.errors import ConfigError, LabelStudioError, UnreadableTaskError
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.task_text import read_task_text
from eventsift_backend.settings import Settings
from samples import CONFIG, require_program

PERSONAL_TOKEN, LEGACY_TOKEN = "header.payload.signature", "f" * 40
URL_CONFIG = parse_config(CONFIG.replace('value="$text"', 'value="$text" valueType="url"'))


def make_response(status=200, body="{}", **headers):
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


ACCESS_RESPONSE = make_response(body=json.dumps({"access": "access-token"}))


@pytest.fixture
def start_server():
    """Return a function that serves `responses` in order, repeating the last, and records the requests."""
    running_servers = []

    def start(*responses, ssl_context=None):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def send_next_response(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, body, headers = responses[min(len(requests), len(responses) - 1)]
                requests.append(f"{self.command} {self.path}")
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            do_GET = do_POST = do_PATCH = do_DELETE = send_next_response

        running_servers.append(server := HTTPServer(("127.0.0.1", 0), Handler))
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        return SimpleNamespace(url=url, requests=requests)

    yield start
    for server in running_servers:
        server.shutdown()
        server.server_close()


def create_client(url, token=LEGACY_TOKEN, link=None):
    """The client's `delays` has the seconds that it would have slept."""
    settings = Settings(LABEL_STUDIO_URL=url, LABEL_STUDIO_API_KEY=token, label_studio_link=link)
    client = LabelStudioClient.from_settings(settings)
    client.delays = []
    client._retrying.sleep = client.delays.append
    return client


def get_error(client, method="GET", path="/api/projects/1/"):
    with pytest.raises(LabelStudioError) as error_info:
        client.request(method, path)
    return error_info.value


@pytest.mark.parametrize(
    ("response", "cause", "request_count"),
    [
        (make_response(301, Location="/ls/api/token/refresh/"), "Set LABEL_STUDIO_URL to {url}/ls.", 1),
        (make_response(302, Location="/login?state=secret"), "redirects to {url}/login. If that is a proxy's", 1),
        (make_response(404), "including any sub-path", 1),
        (make_response(403), "a proxy blocks it", 1),
        (make_response(502), "down or overloaded", 4),
        (make_response(body="<html>"), "does not answer with JSON", 1),
        (make_response(body="{}"), "does not answer with an access token", 1),
    ],
)
def test_failed_token_refresh_names_its_cause(start_server, response, cause, request_count):
    server = start_server(response)
    error = get_error(create_client(server.url, PERSONAL_TOKEN))
    assert cause.format(url=server.url) in str(error) and "LABEL_STUDIO_API_KEY" not in str(error)
    assert server.requests == ["POST /api/token/refresh/"] * request_count


@pytest.mark.parametrize("status", [400, 401])
def test_refused_personal_token_is_reported(start_server, status):
    error = get_error(create_client(start_server(make_response(status)).url, PERSONAL_TOKEN))
    assert error.status == 401 and "refuses LABEL_STUDIO_API_KEY" in str(error)


def test_token_refresh_is_retried_after_an_outage(start_server):
    server = start_server(make_response(503), ACCESS_RESPONSE, make_response(body='{"id": 1}'))
    assert create_client(server.url, PERSONAL_TOKEN).get_project(1) == {"id": 1}


def test_redirect_is_not_followed_and_names_the_url_to_set(start_server):
    target = start_server(make_response())
    server = start_server(make_response(308, Location=f"{target.url}/ls/api/projects/1/"))
    assert str(get_error(create_client(f"{server.url}/ls"))).endswith(f"Set LABEL_STUDIO_URL to {target.url}/ls.")
    assert not target.requests


@pytest.mark.parametrize(
    ("method", "path", "right"),
    [
        ("PATCH", "/api/projects/1/", "change projects"),
        ("POST", "/api/projects/1/import/predictions", "create predictions"),
        ("DELETE", "/api/predictions/7/", "delete predictions"),
        ("GET", "/api/webhooks/", "view webhooks"),
    ],
)
def test_forbidden_request_names_the_missing_right(start_server, method, path, right):
    message = str(get_error(create_client(start_server(make_response(403)).url), method, path))
    assert f"lacks the right to {right}." in message and "LABEL_STUDIO_URL" not in message


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "DELETE"])
def test_rate_limited_request_is_retried_after_the_requested_delay(start_server, method):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    responses = [make_response(429, Retry_After=value) for value in ("17", date, "invalid")]
    client = create_client(start_server(*responses, make_response(body="[1]")).url)
    assert client.request(method, "/api/predictions/") == [1]
    assert client.delays == [17, pytest.approx(45, abs=5), 5]


def test_delay_over_the_bound_fails_without_a_retry(start_server):
    server = start_server(make_response(429, Retry_After="61"))
    assert "asks for a delay of 61 s" in str(get_error(create_client(server.url)))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("method", "request_count"), [("GET", 4), ("POST", 1)])
def test_server_error_is_retried_except_for_post(start_server, method, request_count):
    server = start_server(make_response(500))
    assert get_error(create_client(server.url), method).status == 500
    assert len(server.requests) == request_count


@pytest.fixture
def tls_server(start_server, tmp_path, monkeypatch):
    """A server whose certificate, in `ca_file`, is its own CA."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    ca_file, key_file = tmp_path / "ca.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    openssl = require_program(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *options, "-out", ca_file, "-keyout", key_file], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca_file, key_file)
    server = start_server(make_response(body='{"id": 1}'), ssl_context=context)
    server.ca_file = str(ca_file)
    return server


def test_private_ca_is_reported_until_ssl_cert_file_names_it(tls_server, monkeypatch):
    assert "TLS certificate of https://127.0.0.1" in str(get_error(create_client(tls_server.url)))
    assert not tls_server.requests
    monkeypatch.setenv("SSL_CERT_FILE", tls_server.ca_file)
    assert create_client(tls_server.url).get_project(1) == {"id": 1}
    message = str(get_error(create_client(tls_server.url.replace("127.0.0.1", "localhost"))))
    assert "is not trusted" in message and len(tls_server.requests) == 1
    monkeypatch.setenv("SSL_CERT_FILE", f"{tls_server.ca_file}.missing")
    with pytest.raises(ConfigError, match="not a readable PEM file"):
        create_client(tls_server.url)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has its CA store in a file")
def test_ca_in_the_system_store_is_trusted(tls_server, monkeypatch):
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: SimpleNamespace(cafile=None, capath=None))
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [tls_server.ca_file])
    assert create_client(tls_server.url).get_project(1) == {"id": 1}


def test_https_to_a_plain_http_port_is_reported(start_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    server = start_server(make_response())
    assert "TLS handshake" in str(get_error(create_client(server.url.replace("http:", "https:"))))


@pytest.mark.parametrize(
    ("url", "route"),
    [
        ("/data/upload/1/a.txt", "/data/upload/1/a.txt"),
        ("/ls/data/upload/1/a%20b.txt", "/data/upload/1/a%20b.txt"),
        ("{url}/ls/data/upload/1/a.txt", "/data/upload/1/a.txt"),
        ("{link}/ls/data/local-files/?d=texts/a.txt", "/data/local-files/?d=texts/a.txt"),
        ("upload/1/a #1.txt", "/data/upload/1/a%20%231.txt"),
        ("{link}/ls/storage-data/uploaded/?filepath=upload/1/a.txt", "/data/upload/1/a.txt"),
        ("s3://bucket/a.txt", f"/tasks/7/presign/?fileuri={base64.b64encode(b's3://bucket/a.txt').decode()}"),
        ("{link}/ls/tasks/7/resolve/?fileuri=czM6", "/tasks/7/resolve/?fileuri=czM6"),
    ],
)
def test_file_is_fetched_from_label_studio_url(start_server, url, route):
    server, link = start_server(make_response(body="Text é")), start_server(make_response())
    client = create_client(f"{server.url}/ls", link=f"{link.url}/ls")
    assert read_task_text({"text": url.format(url=server.url, link=link.url)}, URL_CONFIG, client, 7) == "Text é"
    assert (server.requests, link.requests) == ([f"GET /ls{route}"], [])


@pytest.mark.parametrize(
    "url",
    [
        "http://{other}/data/upload/1/a.txt",
        "//{other}/data/upload/1/a.txt",
        "{url}@{other}/data/upload/1/a.txt",
        "{url}a/data/upload/1/a.txt",
        "/api/projects/?next=/data/upload/1/a.txt",
        "/data/upload/%2e%2e/%2e%2e/api/projects/",
        "upload/../../api/projects/",
        "/storage-data/uploaded/?filepath=upload/../../api/projects/",
    ],
)
def test_other_url_is_refused_without_a_request(start_server, url):
    server, other = start_server(make_response()), start_server(make_response())
    data = {"text": url.format(url=server.url, other=other.url.removeprefix("http://"))}
    with pytest.raises(UnreadableTaskError, match="calls no other host"):
        read_task_text(data, URL_CONFIG, create_client(server.url), 7)
    assert not server.requests and not other.requests


def test_presigned_url_is_not_fetched_and_the_warning_names_the_setting(start_server):
    storage = start_server(make_response())
    server = start_server(make_response(303, Location=f"{storage.url}/a.txt?signature=secret"))
    with pytest.raises(UnreadableTaskError, match='Turn off "Use pre-signed URLs"'):
        read_task_text({"text": "gs://bucket/a.txt"}, URL_CONFIG, create_client(server.url), 7)
    assert not storage.requests


def test_download_distinguishes_a_missing_file_from_a_failure_of_label_studio(start_server):
    def download(token, *responses):
        return create_client(start_server(*responses).url, token).download_text("/data/upload/1/a.txt", 100)

    assert download(LEGACY_TOKEN, make_response(429), make_response(body="Text")) == "Text"
    with pytest.raises(UnreadableTaskError, match="answers 500 for its file"):
        download(PERSONAL_TOKEN, ACCESS_RESPONSE, make_response(500))
    with pytest.raises(LabelStudioError, match="answers 500 to POST /api/token/refresh"):
        download(PERSONAL_TOKEN, make_response(500))
