import pytest
from hypothesis import given
from hypothesis import strategies as st

from eventsift import Document, Entity, Relation, Schema
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import has_untyped_endpoints, write_config
from eventsift_backend.label_studio.result_reader import ConversionWarningKind, parse_result, select_annotation
from eventsift_backend.label_studio.result_writer import build_result
from samples import CONFIG, documents, find_offsets, get_content, json_values, make_event

TEXT = "😀 Acme bought\r\nBolt and fined Cog"
ROLES = {"Acquire": ("Agent", "Target"), "Fine": ("Target",)}
ENTITY_CONFIG = parse_config(write_config(Schema(tuple(ROLES), ("Agent", "Target"), ("ORG",), ("owns",), {}, ROLES)))
ROLE_CONFIG = parse_config(write_config(Schema(tuple(ROLES), ("Agent", "Target"), type_roles=ROLES)))


def make_region(phrase, control, *labels, **value):
    start, end = find_offsets(TEXT, phrase)
    value = {"start": start, "end": end, "text": phrase, "labels": list(labels), **value}
    return {"id": phrase, "type": "labels", "from_name": control, "to_name": "text", "value": value}


def make_link(head, tail, *labels, direction="right"):
    return {"type": "relation", "from_id": head, "to_id": tail, "direction": direction} | (
        {"labels": list(labels)} if labels else {}
    )


SPANS = [
    make_region("bought", "trigger", "Acquire"),
    make_region("fined", "trigger", "Fine"),
    make_region("Acme", "entity", "ORG"),
    make_region("Cog", "entity", "ORG"),
]


def format_arguments(document):
    return {f"{e.type} {a.role} {TEXT[a.start : a.end]}" for e in document.events for a in e.arguments}


@given(documents())
def test_round_trip_preserves_the_content(document):
    schema = Schema.from_documents([document], Schema(("Buy",)))
    config = parse_config(write_config(schema, has_untyped_endpoints([document])))
    result = build_result(document, config)
    restored, warnings = parse_result(document.text, result, config)
    assert (get_content(restored), warnings) == (get_content(document), [])
    ids = [item.get("id") or (item["from_id"], item["to_id"]) for item in result]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("link", "expected_arguments", "expected_warnings"),
    [
        (make_link("bought", "Acme", "Agent"), {"Acquire Agent Acme"}, []),
        (make_link("Acme", "bought", "Agent", direction="left"), {"Acquire Agent Acme"}, []),
        (make_link("Acme", "bought", "Agent", direction="bi"), {"Acquire Agent Acme"}, []),
        (make_link("Acme", "bought", "Agent"), {"Acquire Agent Acme"}, [ConversionWarningKind.REVERSED_LINK]),
        (make_link("fined", "Cog"), {"Fine Target Cog"}, [ConversionWarningKind.INFERRED_ROLE]),
        (make_link("bought", "Acme"), set(), [ConversionWarningKind.NO_ROLE]),
        (make_link("bought", "Acme", "Agent", "Target"), {"Acquire Agent Acme", "Acquire Target Acme"}, []),
        (make_link("fined", "Cog", "Agent", "Target"), {"Fine Target Cog"}, [ConversionWarningKind.FORBIDDEN_ROLE]),
        (make_link("fined", "Cog", "Agent"), set(), [ConversionWarningKind.FORBIDDEN_ROLE]),
        (make_link("bought", "deleted", "Agent"), set(), [ConversionWarningKind.DANGLING_LINK]),
        (make_link("Acme", "Cog", "Agent"), set(), [ConversionWarningKind.NO_TRIGGER]),
        (make_link("fined", "bought", "Target"), {"Fine Target bought"}, []),
        (make_link("fined", "bought", "Target", direction="bi"), set(), [ConversionWarningKind.NO_DIRECTION]),
        (make_link("fined", "bought"), {"Fine Target bought"}, [ConversionWarningKind.INFERRED_ROLE]),
    ],
)
def test_links_are_repaired_only_if_unambiguous(link, expected_arguments, expected_warnings):
    document, warnings = parse_result(TEXT, [*SPANS, link], ENTITY_CONFIG)
    assert (format_arguments(document), warnings) == (expected_arguments, expected_warnings)


def test_link_between_entities_is_a_relation():
    document, _ = parse_result(TEXT, [*SPANS, make_link("Cog", "Acme", "owns", direction="left")], ENTITY_CONFIG)
    assert document.relations == (Relation("owns", find_offsets(TEXT, "Acme"), find_offsets(TEXT, "Cog")),)


def test_role_span_needs_a_link_only_if_several_triggers_allow_it():
    spans = [
        *SPANS[:2],
        make_region("Acme", "role", "Agent"),
        make_region("Cog", "role", "Target"),
        make_region("Bolt", "role", "Target"),
    ]
    document, warnings = parse_result(TEXT, [*spans, make_link("fined", "Cog")], ROLE_CONFIG)
    assert (format_arguments(document), warnings) == (
        {"Acquire Agent Acme", "Fine Target Cog"},
        [ConversionWarningKind.UNATTACHED],
    )
    document, warnings = parse_result(TEXT, [spans[0], spans[4]], ROLE_CONFIG)
    assert (format_arguments(document), warnings) == ({"Acquire Target Bolt"}, [])


def test_region_merges_labels_of_two_groups_and_other_controls_are_ignored():
    choice = {"id": "c", "type": "choices", "from_name": "mood", "value": {"choices": ["calm"]}}
    result = [
        make_region("bought", "trigger", "Acquire", "Fine"),
        make_region("bought", "entity", "ORG"),
        choice,
        make_region("Cog", "other", "X"),
    ]
    document, warnings = parse_result(TEXT, result, ENTITY_CONFIG)
    assert ([e.type for e in document.events], document.entities, warnings) == (
        ["Acquire", "Fine"],
        (Entity("ORG", *find_offsets(TEXT, "bought")),),
        [],
    )


@pytest.mark.parametrize(
    ("region", "expected_triggers", "expected_warnings"),
    [
        (make_region("bought\r\nBolt", "trigger", "Fine", text="bought\\nBolt"), ["bought\r\nBolt"], []),
        (
            make_region("bought", "trigger", "Fine", start=8, end=14),
            ["bought"],
            [ConversionWarningKind.REALIGNED_SPAN],
        ),  # counted in UTF-16
        (make_region("bought", "trigger", "Fine", text="sold"), [], [ConversionWarningKind.INVALID_OFFSETS]),
        (make_region("bought", "trigger", "Fine", end=99, text=None), [], [ConversionWarningKind.INVALID_OFFSETS]),
        (make_region("bought", "trigger", "Unknown"), [], [ConversionWarningKind.UNKNOWN_LABEL]),
    ],
)
def test_span_is_validated_against_its_stored_text(region, expected_triggers, expected_warnings):
    document, warnings = parse_result(TEXT, [region], ENTITY_CONFIG)
    assert ([TEXT[e.start : e.end] for e in document.events], warnings) == (expected_triggers, expected_warnings)


def test_unknown_and_forbidden_labels_are_omitted():
    document = Document(
        TEXT,
        events=(make_event(TEXT, "Fine", "fined", "Agent=Acme", "Target=Cog"), make_event(TEXT, "Unknown", "bought")),
    )
    assert [item.get("value", {}).get("labels") for item in build_result(document, ROLE_CONFIG)] == [
        ["Fine"],
        ["Target"],
        None,
    ]


def test_taxonomy_label_round_trips_with_its_path():
    choices = '<Choice value="Deal"><Choice value="Buy"/></Choice>'
    taxonomy = f'<Taxonomy name="trigger" toName="t" labeling="true">{choices}</Taxonomy>'
    config = parse_config(f'<View>{taxonomy}<Text name="t" value="$t"/></View>')
    document = Document(TEXT, events=(make_event(TEXT, "Buy", "bought"),))
    (region,) = build_result(document, config)
    assert region["value"]["taxonomy"] == [["Deal", "Buy"]]
    assert parse_result(TEXT, [region], config) == (document, [])


def test_annotation_selection_prefers_ground_truth_then_latest_and_ignores_cancelled():
    old, new = ({"updated_at": f"2026-0{month}-01T00:00:00Z"} for month in (1, 2))
    cancelled, ground_truth = (
        {"updated_at": "2026-03-01T00:00:00Z", "was_cancelled": True},
        old | {"ground_truth": True},
    )
    assert [
        select_annotation(candidates) for candidates in ([new, old, cancelled], [ground_truth, new], [cancelled])
    ] == [new, ground_truth, None]


@given(
    st.lists(
        st.tuples(
            st.sampled_from([*SPANS, make_link("bought", "Acme")]),
            st.sampled_from(["id", "value", "labels", "type", "from_name", "to_id"]),
            json_values,
        )
    )
)
def test_malformed_result_yields_only_valid_spans(mutations):
    document, _ = parse_result(TEXT, [item | {key: value} for item, key, value in mutations], parse_config(CONFIG))
    assert all(0 <= event.start < event.end <= len(TEXT) for event in document.events)


def test_unknown_result_type_warns_only_for_a_span_control():
    assert parse_result(TEXT, [SPANS[0] | {"type": "Labels"}], ENTITY_CONFIG)[1] == [ConversionWarningKind.MALFORMED]
    assert parse_result(TEXT, [SPANS[0] | {"type": "choices", "from_name": "tone"}], ENTITY_CONFIG)[1] == []
