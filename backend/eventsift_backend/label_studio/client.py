"""Label Studio's HTTP API. The token is sent only to the configured URL."""

import json
import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

import httpx
import truststore
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from eventsift_backend.errors import ConfigError, LabelStudioError, UnreadableTaskError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.file_urls import get_file_route, is_storage_route
from eventsift_backend.label_studio.request_errors import TOKEN_REFRESH_PATH, ResponseError, build_transport_error
from eventsift_backend.settings import Settings

MAX_RETRY_AFTER_SECONDS = 60  # a longer delay fails the request, and a later synchronization repeats it
_MAX_IDS_PER_REQUEST = 100
_PAGE_SIZE = 1000
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_compute_backoff = wait_exponential(0.5, 5, exp_base=4)


class TaskFilter(NamedTuple):
    """A Data Manager filter."""

    field: str
    operator: str
    value: Any
    value_type: str = "Number"


def _compute_retry_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_compute_backoff(state), error.retry_after_seconds if isinstance(error, ResponseError) else 0)


def _create_ssl_context() -> ssl.SSLContext:
    """Trust the system's CA store, and the CAs in SSL_CERT_FILE and SSL_CERT_DIR, which only OpenSSL reads itself."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca_file, ca_directory = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    if ca_file or ca_directory:
        try:
            context.load_verify_locations(ca_file, ca_directory)
        except OSError:
            raise ConfigError(f"SSL_CERT_FILE is {ca_file}, which is not a readable PEM file. Correct it.") from None
    return context


def _explain_file_error(route: str, status: int) -> str:
    if status == 403:
        return "The user of LABEL_STUDIO_API_KEY lacks the right to view its file. Grant it, or use another's token."
    if not is_storage_route(route):  # Label Studio answers 500 for a deleted upload
        return f"Label Studio answers {status} for its file. Upload it again."
    if httpx.codes.is_redirect(status):
        return (
            "Label Studio only redirects to a presigned URL for its file, and the backend calls no other host. Turn "
            'off "Use pre-signed URLs" in the source storage, so that Label Studio proxies the file.'
        )
    return f"Label Studio answers {status} for its storage URI. Check that a source storage of the project has it."


def build_id_filters(task_ids: Sequence[int]) -> Iterator[TaskFilter]:
    """Yield filters that together match `task_ids`, each short enough for one request."""
    for start in range(0, len(task_ids), _MAX_IDS_PER_REQUEST):
        yield TaskFilter("id", "in_list", task_ids[start : start + _MAX_IDS_PER_REQUEST], "List")


class LabelStudioClient:
    """`timeout_seconds` applies per request; `max_retries=0` disables retries. Methods raise LabelStudioError."""

    def __init__(self, url: str, token: str | None, timeout_seconds: float = 120, max_retries: int = 3) -> None:
        self.url, self._token = url, (token or "").strip()
        self._base_urls = [url]  # those under which a task may name a file
        self._retrying = Retrying(stop=stop_after_attempt(1 + max_retries), wait=_compute_retry_delay, reraise=True)
        ssl_context = _create_ssl_context()
        # An explicit transport disables HTTP_PROXY, which would see the token. HTTPS is encrypted through a proxy.
        transport = httpx.HTTPTransport(verify=ssl_context) if url.startswith("http://") else None
        self._http = httpx.Client(
            base_url=url, timeout=timeout_seconds, follow_redirects=False, verify=ssl_context, transport=transport
        )
        self._access_token: str | None = None

    @classmethod
    def from_settings(cls, settings: Settings, timeout_seconds: float = 120, max_retries: int = 3) -> Self:
        token = settings.api_key.get_secret_value() if settings.api_key else None
        client = cls(settings.label_studio_url, token, timeout_seconds, max_retries)
        if settings.label_studio_link:
            client._base_urls.append(settings.label_studio_link)
        return client

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Send `body` as JSON to `path`, with the parameters in `query`, and return the parsed response."""
        return self._parse_json(self._send_authorized(method, path, body, query))

    def get_version(self) -> str:
        """Return Label Studio's release. This needs no token."""
        about = self._parse_json(self._send("GET", "/api/version/", None))
        return str(about.get("release", "")) if isinstance(about, dict) else ""

    def get_current_user(self) -> Json:
        return self.request("GET", "/api/current-user/whoami")

    def get_project(self, project_id: int) -> Json:
        return self.request("GET", f"/api/projects/{project_id}/")

    def update_project(self, project_id: int, changes: Json) -> None:
        self.request("PATCH", f"/api/projects/{project_id}/", changes)

    def list_connections(self, project_id: int) -> list[Json]:
        """Return the ML backend connections as stored, without side effects."""
        query = {"extended": "true", "include_live_models": "true", "limit": 1}
        return self.request("GET", f"/api/projects/{project_id}/model-versions/", **query)["live"] or []

    def refresh_connections(self, project_id: int) -> list[Json]:
        """Make Label Studio call each connection's /setup and store the replies, and return the connections."""
        return self.request("GET", "/api/ml/", project=project_id)

    def list_webhooks(self, project_id: int) -> list[Json]:
        return self.request("GET", "/api/webhooks/", project=project_id)

    def iterate_tasks(self, project_id: int, *filters: TaskFilter, include: str | None = None) -> Iterator[Json]:
        """Yield the tasks that match all `filters`: whole, or only the comma-separated fields in `include`."""
        # The export API would leave a file behind each time. Paging by id is stable when tasks are added or deleted.
        last_id = 0
        while True:
            page = self.get_task_page(project_id, [*filters, TaskFilter("id", "greater", last_id)], include)
            yield from page["tasks"]
            if len(page["tasks"]) >= page["total"] or not page["tasks"]:
                return
            last_id = page["tasks"][-1]["id"]

    def get_task_page(
        self, project_id: int, filters: Sequence[TaskFilter], include: str | None = None, page_size: int = 0
    ) -> Json:
        """Return {"tasks": the first `page_size` tasks that match `filters`, "total": the count of all matches}."""
        items = [
            {"filter": f"filter:tasks:{field}", "operator": operator, "type": value_type, "value": value}
            for field, operator, value, value_type in filters
        ]
        view = json.dumps({"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]})
        query = {"project": project_id, "page_size": page_size or _PAGE_SIZE, "query": view, "resolve_uri": "false"}
        # Without it, a project with evaluate_predictions_automatically calls /predict for every listed task.
        query["review"] = "true"
        return self.request("GET", "/api/tasks/", **query, **({"include": include} if include else {"fields": "all"}))

    def download_text(self, url: str, max_bytes: int) -> str:
        """Read the file at `url`, stopping past `max_bytes`. Raise UnreadableTaskError unless Label Studio has it."""
        route, content = get_file_route(url, self._base_urls), bytearray()
        try:
            with closing(self._send_authorized("GET", route, None, None, stream=True)) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > max_bytes:
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UnreadableTaskError(
                f"Its file could not be fetched ({type(error).__name__}). Check its URL."
            ) from None
        except ResponseError as error:
            if error.is_token_refresh or error.status in (401, 429, 502, 503, 504):  # not specific to this task
                raise
            raise UnreadableTaskError(_explain_file_error(route, error.status or 0)) from None
        return content.decode("utf-8-sig", errors="replace")

    def _parse_json(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise LabelStudioError(f"{self.url} does not answer with JSON. Correct LABEL_STUDIO_URL.") from None

    def _send_authorized(
        self, method: str, path: str, body: Any, query: Json | None, stream: bool = False
    ) -> httpx.Response:
        if not self._token or not (self._token.isascii() and self._token.isprintable()):
            raise LabelStudioError(
                "The backend has no token. Set LABEL_STUDIO_API_KEY to one from Account and Settings.", 401
            )
        if self._token.count(".") != 2:
            return self._send(method, path, body, query, f"Token {self._token}", stream)
        # A personal access token is a refresh JWT. The access token that it buys expires after five minutes.
        if self._access_token:
            try:
                return self._send(method, path, body, query, f"Bearer {self._access_token}", stream)
            except LabelStudioError as error:
                if error.status != 401:
                    raise
        tokens = self._parse_json(self._send("POST", TOKEN_REFRESH_PATH, {"refresh": self._token}))
        if not isinstance(tokens, dict) or "access" not in tokens:
            raise LabelStudioError(f"{self.url} does not answer with an access token. Correct LABEL_STUDIO_URL.")
        self._access_token = tokens["access"]
        return self._send(method, path, body, query, f"Bearer {self._access_token}", stream)

    def _send(
        self, method: str, path: str, body: Any, query: Json | None = None, credentials: str = "", stream: bool = False
    ) -> httpx.Response:
        headers = {"Content-Type": "application/json"} | ({"Authorization": credentials} if credentials else {})
        content = None if body is None else json.dumps(body)
        request = self._http.build_request(method, path, content=content, params=query or None, headers=headers)
        # A POST that fails with 5xx may have been applied, and 500 is permanent for a file. 429 precedes any effect.
        is_repeatable = path == TOKEN_REFRESH_PATH or not (method == "POST" or stream)

        def should_retry(error: BaseException) -> bool:
            return (
                isinstance(error, ResponseError)
                and error.status in (_TRANSIENT_STATUSES if is_repeatable else (429,))
                and error.retry_after_seconds <= MAX_RETRY_AFTER_SECONDS
            )

        return self._retrying.copy(retry=retry_if_exception(should_retry))(self._send_once, request, stream)

    def _send_once(self, request: httpx.Request, stream: bool) -> httpx.Response:
        try:
            response = self._http.send(request, stream=stream)
        except httpx.TransportError as error:
            raise build_transport_error(self.url, error) from None
        if response.is_success:
            return response
        response.close()
        raise ResponseError(self.url, request, response)
