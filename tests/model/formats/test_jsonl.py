import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given

from eventsift import Document, Entity
from eventsift.errors import CorpusError
from eventsift.formats.jsonl import read_jsonl, write_jsonl
from samples import documents

RECORD = {"id": 7, "text": "Rebels attacked.", "events": [{"type": "Attack", "start": 7, "end": 15}]}


@given(documents())
def test_round_trip_preserves_the_document(document):
    with tempfile.TemporaryDirectory() as directory:
        write_jsonl([document], Path(directory, "a.jsonl"))
        assert list(read_jsonl(Path(directory, "a.jsonl"))) == [document]


def test_bom_crlf_blank_lines_and_unknown_keys_are_ignored(tmp_path):
    (tmp_path / "a").write_text(f'{json.dumps(RECORD)}\n{{"text": "b"}}')
    (tmp_path / "b").write_bytes(f'\ufeff\r\n{json.dumps(RECORD | {"x": 1})}\r\n \r\n{{"text": "b"}}\r\n'.encode())
    first, second = read_jsonl(tmp_path / "a")
    assert list(read_jsonl(tmp_path / "b")) == [first, second]
    assert (first.id, first.labelled, second.labelled) == ("7", True, False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a"', "not valid JSON"),
        (json.dumps(RECORD | {"text": "short"}), "7 to 15 is outside its text of 5"),
        ('{"txt": "a"}', 'has no "text"'),
        (
            '{"text": "a", "events": [{"type": "A", "start": "0", "end": 1}]}',
            r'"events.0..start" is "0". Expected an integer',
        ),
        ('{"text": "a", "entities": [{"type": "A", "start": false, "end": 1}]}', "is false. Expected an integer"),
        ('{"text": "a", "entities": [{"type": "A", "start": 0.5, "end": 1}]}', "is 0.5. Expected an integer"),
        ('{"text": "a", "entities": [{"type": " ", "start": 0, "end": 1}]}', "Expected a non-blank string"),
        ('{"text": "a", "relations": [{"type": "A", "head": [0], "tail": [0, 1]}]}', "two integer offsets"),
        ('{"text": "a", "events": {}}', '"events" is {}. Expected a list'),
        ('["a"]', 'has no "text"'),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(11),
)
def test_invalid_record_error_names_the_line_and_cause(tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(RECORD)}\n\n{line}\n")
    with pytest.raises(CorpusError, match=rf"a\.jsonl, line 3: .*{cause}"):
        list(read_jsonl(tmp_path / "a.jsonl"))


def test_reversed_span_is_dropped_with_a_warning_or_raises(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(RECORD | {"entities": [{"type": "X", "start": 6, "end": 2}]}))
    (document,) = read_jsonl(tmp_path / "a.jsonl", warnings := Counter())
    assert (len(document.events), document.entities, warnings.total()) == (1, (), 1)
    assert "a.jsonl, line 1" in next(iter(warnings)).message
    with pytest.raises(CorpusError, match="line 1: a span does not end after its start"):
        list(read_jsonl(tmp_path / "a.jsonl"))


def test_float_offsets_padded_labels_and_lone_surrogates_are_accepted(tmp_path):
    entity = {"type": " X\ud800 ", "start": 0.0, "end": 2.0, "confidence": "high"}
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "a\ud800", "events": None, "entities": [entity]}))
    (document,) = read_jsonl(tmp_path / "a.jsonl")
    assert document == Document("a\ud800", "1", entities=(Entity("X\ud800", 0, 2),), labelled=False)
    assert (type(document.entities[0].end), document.entities[0].confidence) == (int, None)
