"""Selection and decoding of a task's text, which must equal what the editor displays."""

from types import SimpleNamespace

import pytest

from eventsift_backend.errors import UnreadableTaskError
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.task_text import read_task_text
from samples import CONFIG


def read_text(attributes, data):
    client = SimpleNamespace(download_text=lambda *_: "Q2Fmw6k=\n")
    return read_task_text(data, parse_config(CONFIG.replace('value="$text"', attributes)), client)


@pytest.mark.parametrize(
    ("attributes", "data", "expected_text"),
    [
        ('value="$parts[1]"', {"parts": ["a", "b"]}, "b"),
        ('value="$article.parts[0].body"', {"article": {"parts": [{"body": "a"}]}}, "a"),
        ('value="$text" encoding="base64unicode"', {"text": "Q2Fm\nw6k"}, "Café"),
        ('value="$text" encoding="base64"', {"text": "Q2Fmw6k="}, "CafÃ©"),  # atob yields a character for each byte
        ('value="$text" encoding="base64unicode" valueType="url"', {"text": "/data/upload/1/a.txt"}, "Café"),
        ('value="$text" encoding="none"', {"text": "Q2Fmw6k="}, "Q2Fmw6k="),
    ],
)
def test_text_is_selected_and_decoded(attributes, data, expected_text):
    assert read_text(attributes, data) == expected_text


@pytest.mark.parametrize(
    ("attributes", "data", "cause"),
    [
        ('value="$parts[2]"', {"parts": ["a", "b"]}, "no text at 'parts"),
        ('value="$text" encoding="base64"', {"text": "Plain text."}, "not base64"),
        ('value="$text" encoding="base64unicode"', {"text": "/w=="}, "not base64 of utf-8"),
    ],
)
def test_missing_or_undecodable_text_is_reported(attributes, data, cause):
    with pytest.raises(UnreadableTaskError, match=cause):
        read_text(attributes, data)
