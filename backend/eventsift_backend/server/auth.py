"""Checks of a request's credentials and Host header."""

import base64
import ipaddress
import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.webhooks import SECRET_HEADER
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_store import ProjectStore, get_project_key


def is_authorized(settings: Settings, headers: Mapping[str, str], webhook_body: Json | None = None) -> bool:
    """Check basic auth in `headers`, if enabled. With a `webhook_body`, its project's secret is accepted too."""
    if settings.basic_auth_pass is None:
        return True

    def has_header(name: str, expected: str) -> bool:
        return secrets.compare_digest(ascii(headers.get(name, "")), ascii(expected))

    # Label Studio encodes credentials as Latin-1, and browsers as UTF-8.
    credentials = f"{settings.basic_auth_user}:{settings.basic_auth_pass.get_secret_value()}"
    encodings = ["utf-8", "latin-1"] if max(credentials) <= "\xff" else ["utf-8"]
    tokens = [base64.b64encode(credentials.encode(encoding)).decode() for encoding in encodings]
    if any(has_header("Authorization", f"Basic {token}") for token in tokens):
        return True
    if webhook_body is None or (key := get_project_key(webhook_body.get("project"))) is None:
        return False
    store = ProjectStore(settings.model_dir, key)
    return store.exists() and has_header(SECRET_HEADER, store.load_state().webhook_secret)


def is_local_host(host: str) -> bool:
    """Return False if `host` is a public name, whose site could read our pages through DNS rebinding."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "." not in name or name.endswith((".localhost", ".internal")) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
