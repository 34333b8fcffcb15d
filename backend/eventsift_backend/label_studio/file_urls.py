"""Mapping of a task's file URL to a route of Label Studio. The backend never calls the URL itself."""

import base64
import re
from collections.abc import Iterable
from urllib.parse import parse_qs, quote, unquote, urlsplit

from eventsift_backend.errors import UnreadableTaskError

_STORAGE_URI_PREFIXES = ("s3://", "gs://", "azure-blob://")
_STORAGE_ROUTE = r"/(?:tasks|projects)/[0-9]+/(?:resolve|presign)/"
# Searched for, because a sub-path may precede it.
_FILE_ROUTE_PATTERN = re.compile(rf"/data/upload/.+|(?:/data/local-files/|/storage-data/uploaded/|{_STORAGE_ROUTE})$")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def resolve_storage_uri(url: str, task_id: int) -> str:
    """Return the route at which Label Studio serves the cloud storage URI `url` of `task_id`, or any other `url`."""
    if not url.startswith(_STORAGE_URI_PREFIXES):
        return url
    encoded_uri = base64.urlsafe_b64encode(url.encode(errors="replace")).decode()
    return f"/tasks/{task_id}/presign/?fileuri={encoded_uri}"  # despite its name, this route also proxies


def is_storage_route(route: str) -> bool:
    return re.match(_STORAGE_ROUTE, route) is not None


def _parse_origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _find_route(url: str, base_urls: Iterable[str]) -> str | None:
    if url.startswith("upload/"):  # the file name that Label Studio stores if its uploads are in a cloud storage
        return f"/data/{quote(url)}"
    parts = urlsplit(url)
    if (parts.scheme or parts.netloc) and _parse_origin(url) not in map(_parse_origin, base_urls):
        return None
    if (match := _FILE_ROUTE_PATTERN.search(parts.path)) is None:
        return None
    if match[0] == "/storage-data/uploaded/":
        # That route leaves the body to nginx, so it is empty if the backend calls Label Studio directly.
        file_name = parse_qs(parts.query).get("filepath", [""])[0]
        return f"/data/{quote(file_name)}" if file_name.startswith("upload/") else None
    return f"{match[0]}?{parts.query}" if parts.query else match[0]


def get_file_route(url: str, base_urls: Iterable[str]) -> str:
    """Return the route of the file at `url`. Raise UnreadableTaskError unless it is relative or under `base_urls`."""
    try:
        route = _find_route(url, base_urls)
    except ValueError:
        route = None
    if route is None or ".." in unquote(urlsplit(route).path).split("/"):
        raise UnreadableTaskError(
            "Its text is at a URL that Label Studio does not serve, and the backend calls no other host. Upload the "
            "file or put the text in the task. If the URL is Label Studio's, set EVENTSIFT_LABEL_STUDIO_LINK to match."
        )
    return route
