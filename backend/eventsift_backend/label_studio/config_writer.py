"""Generation of a label config from a schema."""

import colorsys
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from eventsift.data.document import Document
from eventsift.data.schema import Schema

_GOLDEN_RATIO = 0.618034  # a hue step that makes consecutive colours distinct
_MIN_LABELS_FOR_FILTER = 30


def has_untyped_endpoints(documents: Iterable[Document]) -> bool:
    """Return whether a link in `documents` ends at a span that is neither a trigger nor an entity."""
    for document in documents:
        typed_spans = {(e.start, e.end) for e in document.events} | {(e.start, e.end) for e in document.entities}
        endpoints = {(argument.start, argument.end) for event in document.events for argument in event.arguments}
        if not typed_spans.issuperset(
            endpoints.union(*((relation.head, relation.tail) for relation in document.relations))
        ):
            return True
    return False


def write_config(schema: Schema, allow_untyped: bool = False) -> str:
    """Return the XML for `schema`, with roles on links if it has entity or relation types, and otherwise on spans.

    `allow_untyped` adds a span label for link endpoints that have no entity type.
    """
    root = Element("View")
    roles_on_links = bool(schema.entity_types or schema.relation_types)
    if roles_on_links:
        links = SubElement(root, "Relations")
        for name in dict.fromkeys((*schema.roles, *schema.relation_types)):
            link = SubElement(links, "Relation", value=name)
            if (name in schema.roles) != (name in schema.relation_types):
                link.set("kind", "role" if name in schema.roles else "relation")

    def add_group(name: str, title: str, values: Sequence[str], lightness: float) -> Element:
        SubElement(root, "Header", value=title, size="5")
        if len(values) >= _MIN_LABELS_FOR_FILTER:
            SubElement(root, "Filter", name=f"filter_{name}", toName=name, minlength="1", placeholder="Find a label")
        group = SubElement(root, "Labels", name=name, toName="text")
        for index, value in enumerate(values):
            channels = colorsys.hls_to_rgb((index * _GOLDEN_RATIO + lightness) % 1, lightness, 0.65)
            color = "#" + bytes(int(255 * channel) for channel in channels).hex()
            label = SubElement(group, "Label", value=value, background=color)
            if name != "role" and value in schema.parents:
                label.set("parent", schema.parents[value])
            allowed = schema.get_allowed_roles(value) if name == "trigger" else None
            if allowed is not None and not any("," in role for role in allowed):
                label.set("roles", ",".join(allowed))
        return group

    add_group("trigger", "Event triggers", schema.event_types, 0.42)
    if roles_on_links:
        group = add_group("entity", "Entities", schema.entity_types, 0.6)
        if allow_untyped or not schema.entity_types:
            SubElement(group, "Label", value="(no type)", background="#999999", kind="untyped")
    elif schema.roles:
        add_group("role", "Arguments", schema.roles, 0.6)
    # The spacing stops link labels from overlapping the buttons and the previous line.
    SubElement(root, "Style").text = ".event-text div, .event-text span { line-height: 3.6em; }"
    text = SubElement(root, "View", className="event-text", style="padding-top: 3em")
    SubElement(text, "Text", name="text", value="$text")
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
