"""The webhook that Label Studio creates for our connection, and the two headers that we add to it."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient

SECRET_HEADER = "X-Eventsift-Secret"
"""Label Studio sends events without the connection's basic auth."""
SETTINGS_HEADER = "X-Eventsift-Original-Settings"
"""A copy of the project's original settings that survives the loss of MODEL_DIR."""


def get_webhook_url(connection: Json) -> str:
    return connection["url"].rstrip("/") + "/webhook"


def find_webhook(webhooks: list[Json], connection: Json) -> Json | None:
    return next((webhook for webhook in webhooks if webhook["url"] == get_webhook_url(connection)), None)


def read_stored_settings(webhook: Json | None) -> Json | None:
    """Return the original settings in the headers of `webhook`, or None if there are no readable ones."""
    try:
        settings = json.loads(unquote(webhook["headers"][SETTINGS_HEADER])) if webhook else None
    except (KeyError, ValueError):
        return None
    return settings if isinstance(settings, dict) else None


def sync_webhook(
    client: LabelStudioClient, webhooks: list[Json], connection: Json, secret: str, settings: Mapping[str, Any]
) -> None:
    """Give the webhook of `connection` our `secret` and the original `settings`, and move it with the connection."""
    own_webhooks = [webhook for webhook in webhooks if webhook["headers"].get(SECRET_HEADER) == secret]
    if (webhook := find_webhook(webhooks, connection) or next(iter(own_webhooks), None)) is None:
        return
    headers = webhook["headers"] | {SECRET_HEADER: secret, SETTINGS_HEADER: quote(json.dumps(settings, sort_keys=True))}
    if (webhook["headers"], webhook["url"]) != (headers, url := get_webhook_url(connection)):
        _update_webhook(client, webhook, {"headers": headers, "url": url})
    release_webhooks(client, [other for other in own_webhooks if other is not webhook], secret)


def release_webhooks(client: LabelStudioClient, webhooks: list[Json], secret: str) -> None:
    """Delete those `webhooks` that have `secret`. One whose actions a user has chosen loses only our headers."""
    for webhook in (webhook for webhook in webhooks if webhook["headers"].get(SECRET_HEADER) == secret):
        if webhook["send_for_all_actions"]:
            client.request("DELETE", f"/api/webhooks/{webhook['id']}/")
        else:
            headers = {k: v for k, v in webhook["headers"].items() if k not in (SECRET_HEADER, SETTINGS_HEADER)}
            _update_webhook(client, webhook, {"headers": headers})


def _update_webhook(client: LabelStudioClient, webhook: Json, changes: Json) -> None:
    # Label Studio reads missing "actions" as none.
    client.request("PATCH", f"/api/webhooks/{webhook['id']}/", changes | {"actions": webhook["actions"]})
