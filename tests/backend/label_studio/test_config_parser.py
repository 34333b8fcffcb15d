import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eventsift import Schema
from eventsift_backend.errors import ConfigError
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.config_writer import write_config
from samples import CONFIG, NEWS

TEXT_TAG = '<Text name="t" value="$body"/>'


def make_labels(name, *values, target="t"):
    return f'<Labels name="{name}" toName="{target}">' + "".join(f'<Label value="{v}"/>' for v in values) + "</Labels>"


def make_view(*parts):
    return f"<View>{''.join(parts)}</View>"


def make_relations(*values, attributes=""):
    return f"<Relations{attributes}>" + "".join(f'<Relation value="{value}"/>' for value in values) + "</Relations>"


VALID_TAGS = [
    TEXT_TAG,
    make_labels("trigger", "Buy").replace('"Buy"', '"Buy" roles="Agent"'),
    make_labels("ner", "ORG"),
    make_relations("Agent"),
]
IGNORED_TAGS = [
    "<Labels/>",
    "<Text/>",
    "<Relation/>",
    make_labels("role", ""),
    make_labels("other", "X", target="title"),
]


def test_default_config_covers_the_demo_corpus_and_round_trips():
    schema = parse_config(CONFIG).schema
    assert set(schema.get_labels()) == set(Schema.from_documents(NEWS).get_labels())
    assert all(schema.allows_role(e.type, a.role) for document in NEWS for e in document.events for a in e.arguments)
    assert not schema.allows_role("Hire", "Price") and schema.get_ancestors("Hire") == ["Staffing"]
    assert parse_config(write_config(schema)).schema == schema


@pytest.mark.parametrize(
    ("parts", "roles", "entities"),
    [
        ([make_labels("ner", "ORG"), make_labels("trigger", "Buy"), make_relations("Agent")], ["Agent"], ["ORG"]),
        (
            [
                make_labels("eventType", "Buy"),
                make_labels("eventArgs", "ORG"),
                make_relations("A", "B", attributes=' name="r" toName="t"'),
            ],
            ["A", "B"],
            ["ORG"],
        ),
        ([make_labels("events", "Buy"), make_labels("spans", "Agent")], ["Agent"], []),
        ([make_labels("trigger", "Buy"), make_labels("arguments", "Agent"), make_relations("argument")], ["Agent"], []),
        (
            [make_labels("trigger", "Buy"), make_labels("role", "Agent"), make_labels("entity", "ORG")],
            ["Agent"],
            ["ORG"],
        ),
        ([make_labels("a", "Agent"), make_labels("b", "Buy").replace('"Buy"', '"Buy" roles="Agent"')], ["Agent"], []),
        ([make_labels("label", "Buy")], [], []),
        (
            [
                make_labels("trigger", "Buy"),
                '<Choices name="c" toName="t"><Choice value="x"/></Choices><TextArea name="n" toName="t"/>',
                '<Text name="title" value="$title"/>' + make_labels("other", "X", target="title"),
            ],
            [],
            [],
        ),
    ],
)
def test_label_kind_of_each_group_is_inferred(parts, roles, entities):
    config = parse_config(make_view(*parts, TEXT_TAG))
    assert (config.schema.event_types, config.text_key) == (("Buy",), "body")
    assert (list(config.schema.roles), list(config.schema.entity_types)) == (roles, entities)


def test_taxonomy_declares_types_and_parents():
    choices = '<Choice value="Conflict"><Choice value="Attack"/></Choice>'
    taxonomy = f'<Taxonomy name="trigger" toName="t" labeling="true">{choices}</Taxonomy>'
    config = parse_config(make_view(taxonomy, TEXT_TAG))
    assert config.schema.parents == {"Attack": "Conflict"}
    assert config.controls["event", "Attack"].path == ("Conflict", "Attack")


@pytest.mark.parametrize(
    ("xml", "remedy"),
    [
        (make_view(TEXT_TAG), "Add a Labels tag named trigger"),
        (make_view(make_labels("a", "X"), make_labels("b", "Y"), TEXT_TAG), "Put those in a Labels tag named trigger"),
        (
            make_view(
                make_labels("trigger", "X").replace("Labels", "HyperTextLabels"), TEXT_TAG.replace("Text", "HyperText")
            ),
            "Change it to a Text",
        ),
        (make_view(make_labels("trigger", "X"), TEXT_TAG.replace("$body", "$a: $b")), "Set its value to one"),
        (make_view(make_labels("trigger"), TEXT_TAG), "Write a Label tag"),
        (CONFIG.replace('roles="Agent,', 'roles="Agnet,'), "lists the role Agnet"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><View>&x;</View>', "DOCTYPE"),
        ("<View>", "not valid XML"),
        ("<View>" * 5000 + "</View>" * 5000, "Flatten"),
        (make_view(make_labels("trigger", *range(2001)), TEXT_TAG), "Reduce them"),
        (make_view(make_labels("trigger", "X").replace("Labels", "HyperTextLabels"), TEXT_TAG), "to a Labels tag"),
        (make_view(*VALID_TAGS, make_labels("role", "X").replace("Labels", "ParagraphLabels")), "tag role labels a"),
        (make_view(make_labels("trigger", "X"), TEXT_TAG.replace("$body", "$a[{{idx}}]")), "Set its value to one"),
        (make_view(make_labels("trigger", "X"), TEXT_TAG.replace("/>", ' encoding="hex"/>')), "or use base64"),
        (make_view(make_labels("trigger", "X"), TEXT_TAG.replace("/>", ' resolver="csv"/>')), "has a resolver"),
    ],
    ids=range(15),
)
def test_invalid_config_error_gives_a_remedy(xml, remedy):
    with pytest.raises(ConfigError, match=remedy):
        parse_config(xml)


@given(st.permutations(VALID_TAGS), st.lists(st.sampled_from(IGNORED_TAGS)))
def test_tag_order_and_irrelevant_tags_do_not_affect_the_schema(tags, ignored_tags):
    schema = parse_config(make_view(*ignored_tags, *tags)).schema
    assert schema == Schema(("Buy",), ("Agent",), ("ORG",), ("Agent",), {}, {"Buy": ("Agent",)})


def test_deleting_any_part_keeps_the_event_types_or_raises_config_error():
    xml, errors = make_view(*VALID_TAGS), set()
    patterns = (r"<[^>]+>", r' \w+="[^"]*"', r'(?<==")[^"]+')  # a tag, an attribute, a value
    for match in (match for pattern in patterns for match in re.finditer(pattern, xml)):
        try:
            schema = parse_config(xml[: match.start()] + xml[match.end() :]).schema
        except ConfigError as error:
            assert str(error).endswith(".")
            errors.add(str(error))
        else:
            assert schema.event_types == ("Buy",)
    assert len(errors) > 5


def test_relations_tag_name_does_not_affect_the_schema():
    named_config = CONFIG.replace("<Relations>", '<Relations name="role" toName="text">')
    assert named_config != CONFIG and parse_config(named_config).schema == parse_config(CONFIG).schema
