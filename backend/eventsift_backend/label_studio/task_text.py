"""Extraction of a task's text."""

import base64
import re
from typing import TYPE_CHECKING, Any

from eventsift_backend.errors import UnreadableTaskError
from eventsift_backend.label_studio.config_parser import LabelConfig
from eventsift_backend.label_studio.file_urls import resolve_storage_uri

if TYPE_CHECKING:
    from eventsift_backend.label_studio.client import LabelStudioClient


MAX_TEXT_CHARACTERS = 1_000_000
_MAX_FILE_BYTES = 6 * MAX_TEXT_CHARACTERS  # a character takes up to 4 bytes, and base64 adds a third


def _get_child(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return value[int(key)] if key.isdecimal() and len(key) < 10 and int(key) < len(value) else None
    return value.get(key) if isinstance(value, dict) else None


def _decode_text(text: str, config: LabelConfig) -> str:
    if config.text_charset is None:
        return text
    try:
        # Like the editor's atob, this ignores whitespace and missing padding.
        digits = "".join(text.split())
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode(config.text_charset)
    except ValueError:
        raise UnreadableTaskError(
            f"Its text is not base64 of {config.text_charset}. Encode it, or remove the Text tag's encoding."
        ) from None


def get_text_field(data: Any, config: LabelConfig) -> str:
    """Return the decoded text or the URL that `config` selects from `data`, or raise UnreadableTaskError."""
    value = data.get(config.text_key, data.get("$undefined$")) if isinstance(data, dict) else None
    if value is None:
        value = data
        for key in re.findall(r"[^.\[\]]+", config.text_key):
            value = _get_child(value, key)
    if type(value) is int:  # a spreadsheet cell of digits
        value = str(value)
    if not isinstance(value, str):
        raise UnreadableTaskError(f"Its data has no text at {config.text_key!r}. Add it, or correct the Text tag.")
    return value if config.text_is_url else _decode_text(value, config)


def read_task_text(data: Any, config: LabelConfig, client: "LabelStudioClient", task_id: int | None = None) -> str:
    """Return the text in `data`, fetched with `client` if `config` declares a URL. May raise UnreadableTaskError.

    Label Studio resolves a cloud storage URI only for a `task_id`.
    """
    text = get_text_field(data, config)
    if config.text_is_url:
        url = text if task_id is None else resolve_storage_uri(text, task_id)
        text = _decode_text(client.download_text(url, _MAX_FILE_BYTES), config)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UnreadableTaskError(f"Its text is longer than {MAX_TEXT_CHARACTERS} characters. Split the task.")
    return text
