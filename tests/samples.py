"""Data and helpers that several test files share."""

import os
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st

from eventsift import Argument, Document, Entity, Event, Relation
from eventsift.formats.jsonl import read_jsonl
from eventsift_backend.cli.demo.launcher import DEMO_CORPUS_PATH

ROOT = Path(__file__).parents[1]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2@2"
CONFIG = (ROOT / "label_config.xml").read_text()
NEWS = list(read_jsonl(DEMO_CORPUS_PATH))
NO_RUNNER = SimpleNamespace(capacity=1, run=lambda key: True, close=lambda: None)


def require_program(program, name):
    """Return `program`. If it is falsy, skip the test because `name` is missing, or fail it in CI."""
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return program


def find_offsets(text, phrase):
    start = text.index(phrase)
    return start, start + len(phrase)


def make_event(text, event_type, trigger, *arguments):
    """Build an event from substrings of `text`. Each of `arguments` has the form "Role=phrase"."""
    role_phrases = (re.split("=", argument, maxsplit=1) for argument in arguments)
    return Event(
        event_type,
        *find_offsets(text, trigger),
        tuple(Argument(role, *find_offsets(text, phrase)) for role, phrase in role_phrases),
    )


def get_content(document):
    """Return the text and annotations of `document`, for comparison regardless of order."""
    events = Counter((e.type, e.start, e.end, frozenset(e.arguments)) for e in document.events)
    return document.text, events, set(document.entities), set(document.relations)


TEXT_FRAGMENTS = [
    "a",
    "Z",
    "9",
    " ",
    "  ",
    "\r\n",
    "\n",
    "\t",
    ",",
    ".",
    "-",
    "\\",
    "é",
    "e\u0301",
    "中",
    "𠀀",
    "😀",
    "👩‍👩‍👧",
    "<b>",
]
texts = st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=40).map("".join)


@st.composite
def documents(draw):
    """Hypothesis strategy for annotated documents with overlapping spans and unusual characters."""
    text = draw(texts)
    bounds = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted).map(tuple)
    spans = st.sampled_from(draw(st.lists(bounds, min_size=1, max_size=5)))

    def build_tuples(build, names, *parts, max_size=3):
        return st.lists(st.builds(build, st.sampled_from(names), *parts), max_size=max_size, unique=True).map(tuple)

    arguments = build_tuples(lambda role, span: Argument(role, *span), ["Agent", "Arg1", "Arg", "a <b> & c"], spans)
    events = build_tuples(
        lambda name, span, args: Event(name, *span, args), ["Buy", "Life:Die", "收购"], spans, arguments
    )
    entities = build_tuples(lambda name, span: Entity(name, *span), ["ORG", "New York"], spans)
    return Document(
        text, "1", draw(events), draw(entities), draw(build_tuples(Relation, ["partOf"], spans, spans, max_size=2))
    )


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 50) | st.floats() | st.sampled_from(["", "a", "labels", "trigger"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["start", "end", "labels"]), inner),
    max_leaves=6,
)
