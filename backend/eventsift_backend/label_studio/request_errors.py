"""The cause and the remedy of a failed request to Label Studio. No message quotes a body: it may hold a task's text."""

import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from eventsift_backend.errors import LabelStudioError

TOKEN_REFRESH_PATH = "/api/token/refresh/"
_ACTIONS = {"GET": "view", "POST": "create", "DELETE": "delete"}
# By path segment. The last segment that matches applies.
_RESOURCES = {
    "projects": "projects",
    "tasks": "tasks",
    "predictions": "predictions",
    "model-versions": "model versions",
    "webhooks": "webhooks",
    "ml": "model connections",
}


class ResponseError(LabelStudioError):
    """The Label Studio at `base_url` answered `request` with the unsuccessful `response`."""

    def __init__(self, base_url: str, request: httpx.Request, response: httpx.Response) -> None:
        path, status = request.url.path, response.status_code
        self.is_token_refresh = path.endswith(TOKEN_REFRESH_PATH)
        self.retry_after_seconds = _parse_retry_after(response.headers.get("Retry-After", ""))
        if status == 401 or (status == 400 and self.is_token_refresh):
            super().__init__(
                "Label Studio refuses LABEL_STUDIO_API_KEY. Use a personal access token from Account and Settings. "
                "Legacy tokens work only before release 1.17, or where the organization has enabled them.",
                401,
            )
        else:
            explanation = self._explain_status(base_url, request, response)
            summary = f"Label Studio at {base_url} answers {status} to {request.method} {path}."
            super().__init__(f"{summary} {explanation}", status)

    def _explain_status(self, base_url: str, request: httpx.Request, response: httpx.Response) -> str:
        status, has_token = response.status_code, "Authorization" in request.headers
        if response.is_redirect:
            return _explain_redirect(base_url, request, response)
        if status == 403 and has_token:
            resources = [_RESOURCES[segment] for segment in request.url.path.split("/") if segment in _RESOURCES]
            right = f"{_ACTIONS.get(request.method, 'change')} {resources[-1] if resources else 'this resource'}"
            return f"The user of LABEL_STUDIO_API_KEY lacks the right to {right}. Grant it, or use another's token."
        if status == 403:
            return "That route needs no right, so a proxy blocks it. Let the backend through to /api/."
        if status == 404 and has_token:
            return "Check that LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY belong to this project's Label Studio."
        if status == 404:
            return "Its API is not at that URL. Correct LABEL_STUDIO_URL, including any sub-path."
        if status == 429:
            delay = f" and asks for a delay of {self.retry_after_seconds:.0f} s" if self.retry_after_seconds else ""
            return f"It limits the request rate{delay}. If this recurs, raise the limit for LABEL_STUDIO_API_KEY."
        if status in (502, 503, 504):
            return "It is down or overloaded. Check that it is running."
        return "Its log has the cause."


def _parse_retry_after(header: str) -> float:
    """`header` is a count of seconds or an HTTP date. Return 0 for anything else."""
    if header.isdecimal():
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    except (TypeError, ValueError):
        return 0


def _explain_redirect(base_url: str, request: httpx.Request, response: httpx.Response) -> str:
    location = request.url.join(response.headers.get("Location", ""))
    target = str(location.copy_with(query=None, fragment=None))  # a query may hold credentials
    api_path = request.url.path.removeprefix(httpx.URL(base_url).path.rstrip("/"))
    if target.endswith(api_path) and location != request.url:
        return f"That is a redirect. Set LABEL_STUDIO_URL to {target.removesuffix(api_path)}."
    return f"It redirects to {target}. If that is a proxy's login page, set LABEL_STUDIO_URL to a URL without it."


def build_transport_error(base_url: str, error: httpx.TransportError) -> LabelStudioError:
    """Explain why the Label Studio at `base_url` sent no response, from `error` and its causes."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        message = (
            f"The TLS certificate of {base_url} is not trusted: {cause.verify_message.rstrip('.')}. It must be valid "
            "for that host, and its CA must be in the system's store or in the file that SSL_CERT_FILE names."
        )
    elif isinstance(cause, ssl.SSLError) and isinstance(error, httpx.ConnectError):
        message = (
            f"The TLS handshake with {base_url} failed ({cause.reason}). If that port serves plain HTTP, start "
            "LABEL_STUDIO_URL with http://."
        )
    elif isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout | httpx.ReadError | httpx.RemoteProtocolError):
        message = (
            f"Label Studio at {base_url} accepted the connection but sent no response ({type(error).__name__}). "
            "Check whether it is overloaded or restarting."
        )
    else:
        message = (
            f"The backend cannot reach Label Studio at {base_url} ({type(error).__name__}). Check that it is running, "
            "and check LABEL_STUDIO_URL. Inside a container, localhost is the container itself."
        )
    return LabelStudioError(message, timed_out=isinstance(error, httpx.TimeoutException))
