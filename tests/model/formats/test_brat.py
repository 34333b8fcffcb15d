import re
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eventsift import Document, Entity, Relation, Schema
from eventsift.errors import CorpusError
from eventsift.formats.brat import read_brat, write_brat
from eventsift.formats.brat_config import read_brat_config
from samples import documents, get_content, make_event

VALID_LINES = ["T1\tX 0 1\ta", "T2\tY 2 3\tb", "T3\tX 4 5\tc", "E1\tX:T1 Theme:T2", "R1\tnear Arg1:T2 Arg2:T3"]


def parse_standoff(directory, text, annotations):
    (directory / "a.txt").write_bytes(text.encode())
    (directory / "a.ann").write_bytes(annotations.encode())
    warnings = Counter()
    return *read_brat(directory, read_brat_config(directory), warnings), warnings


@given(documents())
def test_round_trip_preserves_the_content(document):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name, "brat")
        write_brat([document], Schema.from_documents([document]), directory)
        (restored,) = read_brat(directory, read_brat_config(directory), Counter())
        assert get_content(restored) == get_content(document)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_nested_events_and_numbered_roles_parse_with_either_newline(tmp_path, line_end):
    text = f"Title{line_end}X stops A binding B"
    lines = [
        "E1\tStop:T1 Theme:E2",
        "T1\tStop 8 13\tstops",
        "T2\tBind 16 23\tbinding",
        "T3\tGene 14 15\tA",
        "T4\tGene 24 25\tB",
        "E2\tBind:T2 Theme:T3 Theme2:T4",
        "M1\tNegation E1",
    ]
    document, warnings = parse_standoff(tmp_path, text, line_end.join(lines))
    assert document.events == (
        make_event(text, "Stop", "stops", "Theme=binding"),
        make_event(text, "Bind", "binding", "Theme=A", "Theme=B"),
    )
    assert document.entities[0] == Entity("Gene", text.index("A"), text.index("A") + 1)
    assert warnings.total() == 1


@pytest.mark.parametrize(
    "line", ["T2\tX 0 99\tx", "T2\tX 0 2\tzz", "E1\tX:T9", "T1\tX 0 1\ta", "what", "R1\tx Arg1:T1"]
)
def test_invalid_line_error_names_the_line(tmp_path, line):
    with pytest.raises(CorpusError, match=r"a\.ann, line 2"):
        parse_standoff(tmp_path, "a b c", f"T1\tX 0 1\ta\n{line}\n")


@given(st.permutations(VALID_LINES))
def test_line_order_does_not_affect_the_document(lines):
    with tempfile.TemporaryDirectory() as name:
        document, _ = parse_standoff(Path(name), "a b c", "\n".join(lines))
    assert document.events == (make_event("a b c", "X", "a", "Theme=b"),)
    assert set(document.entities) == {Entity("Y", 2, 3), Entity("X", 4, 5)}
    assert document.relations == (Relation("near", (2, 3), (4, 5)),)


@pytest.mark.parametrize("replacement", ["", "0", "9", "T1", "T9", "E1", "R1", "\t", " ", ":", ";", "\n"], ids=repr)
def test_replacing_any_token_gives_valid_spans_or_a_corpus_error(tmp_path, replacement):
    tokens = re.findall(r"\w+|\W", "\n".join(VALID_LINES))
    error_count = 0
    for index in range(len(tokens)):
        annotations = "".join([*tokens[:index], replacement, *tokens[index + 1 :]])
        try:
            document, _ = parse_standoff(tmp_path, "a b c", annotations)
        except CorpusError as error:
            assert re.search(r"a\.ann, line [1-6]: ", str(error))
            error_count += 1
        else:
            spans = [*document.entities, *document.events, *(a for e in document.events for a in e.arguments)]
            assert document.text == "a b c" and spans and all(0 <= span.start < span.end <= 5 for span in spans)
    assert 0 < error_count < len(tokens)


def test_document_ids_map_to_unique_files_inside_the_directory(tmp_path):
    originals = [Document(str(index), name) for index, name in enumerate(["../up", "a", "A", "a", ".hidden"])]
    write_brat(originals, Schema(()), tmp_path / "out")
    assert sorted(d.text for d in read_brat(tmp_path / "out", Schema(()), Counter())) == list("01234")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_blank_span_text_does_not_shift_the_span(tmp_path):
    document, _ = parse_standoff(tmp_path, "a b c", "T1\tX 0 1\t \nT2\tX 2 3\t \n")
    assert document.entities == (Entity("X", 0, 1), Entity("X", 2, 3))
