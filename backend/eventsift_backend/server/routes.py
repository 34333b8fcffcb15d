"""Routing, size limits and error replies, shared by the FastAPI app and the label-studio-ml plugin."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from eventsift.errors import EventsiftError
from eventsift_backend.errors import BadRequestError
from eventsift_backend.json_types import Json
from eventsift_backend.server.auth import is_authorized, is_local_host
from eventsift_backend.server.handlers import Service
from eventsift_backend.settings import Settings
from eventsift_backend.status.metrics import render_metrics
from eventsift_backend.status.page import build_content_security_policy, render_page
from eventsift_backend.storage.pending_requests import ACCEPT_UNREVIEWED, RESUME_QUEUE

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 128 * 2**20
# A webhook's body names its project, so the body is read before the secret is checked.
MAX_UNAUTHENTICATED_BODY_BYTES = 4 * 2**20
MAX_JSON_VALUES = 5_000_000  # a few bytes of JSON can take a hundred in memory
SETUP_ERROR_PATH = "setup-error"
_SECURITY_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


class Reply(NamedTuple):
    status: int
    body: Json | bytes
    extra_headers: Mapping[str, str] = {}

    @property
    def content(self) -> bytes:
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", **_SECURITY_HEADERS, **self.extra_headers}


class Route(NamedTuple):
    """A route with `is_for_browsers` is guarded against cross-site requests."""

    methods: list[str]
    handler: Callable[[Json], Json | Reply]
    is_for_browsers: bool = False


_UNAUTHORIZED = Reply(401, {"error": "Send BASIC_AUTH_USER and BASIC_AUTH_PASS."}, {"WWW-Authenticate": "Basic"})


def build_routes(service: Service) -> dict[str, Route]:
    def get_status_page(_: Json) -> Reply:
        policy = build_content_security_policy()
        headers = {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy}
        return Reply(200, render_page(service.get_status()), headers)

    def get_metrics(_: Json) -> Reply:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return Reply(200, render_metrics(service.get_status()), headers)

    return {
        "health": Route(["GET"], lambda _: {"status": "UP"}),
        "setup": Route(["POST"], service.handle_setup),
        "predict": Route(["POST"], service.handle_predict),
        "webhook": Route(["POST"], service.handle_webhook),
        "versions": Route(["GET", "POST"], lambda _: service.list_versions()),
        "": Route(["GET"], lambda _: Reply(307, {}, {"Location": "status"})),
        "status": Route(["GET"], get_status_page, is_for_browsers=True),
        "status.json": Route(["GET"], lambda _: service.get_status(), is_for_browsers=True),
        "metrics": Route(["GET"], get_metrics, is_for_browsers=True),
        "roll-back": Route(["POST"], service.handle_rollback, is_for_browsers=True),
        "check-labels": Route(["POST"], service.handle_check_labels, is_for_browsers=True),
        "dismiss": Route(["POST"], service.handle_dismiss, is_for_browsers=True),
        "resume-queue": Route(["POST"], partial(service.handle_action, RESUME_QUEUE), is_for_browsers=True),
        "accept-unreviewed": Route(["POST"], partial(service.handle_action, ACCEPT_UNREVIEWED), is_for_browsers=True),
    }


def get_body_limit(settings: Settings, path: str, headers: Mapping[str, str]) -> int | None:
    """Return how many bytes to read of a request to `path` with `headers`, or None if it is refused unread."""
    if path == "health":
        return 2**10
    if is_authorized(settings, headers):
        return MAX_BODY_BYTES
    return MAX_UNAUTHENTICATED_BODY_BYTES if path == "webhook" else None


def _reject_cross_site_request(settings: Settings, route: Route, headers: Mapping[str, str]) -> Reply | None:
    if settings.basic_auth_pass is None and not is_local_host(headers.get("Host", "")):
        message = "Without a password, this page opens only as localhost. Set BASIC_AUTH_USER and BASIC_AUTH_PASS."
        return Reply(403, {"error": message})
    # A browser does not let another site send this content type.
    if route.methods == ["POST"] and not headers.get("Content-Type", "").startswith("application/json"):
        return Reply(415, {"error": "Send the request as application/json."})
    return None


def handle_request(settings: Settings, path: str, route: Route, headers: Mapping[str, str], content: bytes) -> Reply:
    """Validate a request, call `route`, and convert errors to replies. `content` may be truncated past its limit."""
    if (limit := get_body_limit(settings, path, headers)) is None:
        return _UNAUTHORIZED
    if route.is_for_browsers and (rejection := _reject_cross_site_request(settings, route, headers)):
        return rejection
    if len(content) > limit or (len(content) > MAX_JSON_VALUES and sum(map(content.count, b",[{")) > MAX_JSON_VALUES):
        limits = f"{limit / 2**20:.3g} MB or {MAX_JSON_VALUES:,} values"
        return Reply(413, {"error": f"The request has more than {limits}. Send fewer tasks at a time."})
    try:
        body = json.loads(content or "{}")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        return Reply(400, {"error": "The request's body is not a JSON object, or nests too deeply. Send a flat one."})
    try:
        if path == "webhook" and not is_authorized(settings, headers, body):
            return _UNAUTHORIZED
        return reply if isinstance(reply := route.handler(body), Reply) else Reply(200, reply)
    except BadRequestError as error:
        return Reply(400, {"error": str(error)})
    except OSError as error:
        log.error("/%s: %s", path, message := f"MODEL_DIR cannot be used: {error.strerror}. Check its disk.")
        return Reply(503, {"error": message})
    except EventsiftError as error:
        log.error("/%s: %s", path, error)
        if path != "setup":
            return Reply(422, {"error": str(error)})
        # Label Studio's connect dialog shows no response body, only the final URL.
        slug = quote(re.sub(r"[^\w.,:$()@]+", "-", str(error)).strip("-.")[:400], safe=",:$()@", errors="replace")
        return Reply(307, {"error": str(error)}, {"Location": f"{SETUP_ERROR_PATH}/{slug}"})


def build_setup_error_reply(slug: str) -> Reply:
    return Reply(422, {"error": slug.replace("-", " ")})
