import pytest

from eventsift.errors import CorpusError
from eventsift_backend.cli.corpus_loader import FORMATS, detect_format


@pytest.mark.parametrize(
    ("filename", "content", "expected"),
    [
        ("a.TXT", '{"text": "a"}', "text"),
        ("a.ndjson", "[", "jsonl"),
        ("a.json", '\n{"text": "a"}', "jsonl"),
        ("a.json", "not JSON", "label-studio"),
        ("a", '{"data": {"text": "a"}}', "label-studio"),
        ("a", "[\n]", "label-studio"),
        ("a", "[1] A sentence.", "text"),
    ],
)
def test_file_format_is_detected_by_suffix_then_content(tmp_path, filename, content, expected):
    (tmp_path / filename).write_text(content)
    assert detect_format(tmp_path / filename) is FORMATS[expected]


def test_unsupported_suffix_is_rejected_unless_the_path_is_a_directory(tmp_path):
    with pytest.raises(CorpusError, match=r"a \.csv file, which is not supported"):
        detect_format(tmp_path / "a.csv")
    (tmp_path / "a.csv").mkdir()
    assert detect_format(tmp_path / "a.csv") is FORMATS["brat"]
