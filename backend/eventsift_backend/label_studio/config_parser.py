"""Parsing of a label config into a schema and the controls of its span labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from xml.etree.ElementTree import Element, ParseError

import regex
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from eventsift.data.document import Label
from eventsift.data.schema import Schema
from eventsift_backend.errors import ConfigError
from eventsift_backend.label_studio.label_kinds import LabelChoice, LabelGroup, find_trigger_groups, infer_argument_kind

MAX_CONFIG_CHARACTERS = 1_000_000
MAX_LABEL_COUNT = 2000
MAX_XML_DEPTH = 50
UNTYPED: Label = ("untyped", "")  # an argument span with neither an entity type nor a role label
_CHARSETS_BY_ENCODING = {"none": None, "base64": "latin-1", "base64unicode": "utf-8"}  # as the editor decodes them


@dataclass(frozen=True)
class LabelControl:
    """The control that offers a span label. `path` is the label's value, preceded by any taxonomy ancestors."""

    name: str
    result_type: str  # "labels" or "taxonomy"
    path: tuple[str, ...]


@dataclass(frozen=True)
class LabelConfig:
    """`controls` covers the span labels. `link_labels` are those of Relation tags: roles and relation types."""

    schema: Schema
    text_tag: str
    text_key: str
    text_is_url: bool
    controls: Mapping[Label, LabelControl]
    labels: Mapping[tuple[str, str], Label]  # by (control name, value)
    link_labels: frozenset[str]
    text_charset: str | None = None  # of the decoded bytes, if the text is in base64

    @property
    def text_source(self) -> tuple[str, bool, str | None]:
        """The fields that determine the text of a task."""
        return self.text_key, self.text_is_url, self.text_charset


def _get_attribute(element: Element, name: str) -> str | None:
    # The editor ignores the case of tag and attribute names.
    return next((value for key, value in element.attrib.items() if key.lower() == name.lower()), None)


def _find_tags(root: Element, *names: str) -> list[Element]:
    return [element for element in root.iter() if element.tag.lower() in names]


def _parse_choices(parent: Element, parent_path: tuple[str, ...] = ()) -> Iterator[LabelChoice]:
    for child in parent:
        path = parent_path
        # Results store a label's alias, if it has one.
        value = _get_attribute(child, "alias") or _get_attribute(child, "value")
        if child.tag.lower() in ("label", "choice") and value:
            path = (*parent_path, value)
            yield LabelChoice(path, *(_get_attribute(child, name) for name in ("kind", "parent", "roles")))
        yield from _parse_choices(child, path)


def _parse_groups(root: Element) -> Iterator[LabelGroup]:
    tags = _find_tags(root, "labels", "hypertextlabels", "paragraphlabels")
    tags += [tag for tag in _find_tags(root, "taxonomy") if (_get_attribute(tag, "labeling") or "").lower() == "true"]
    for tag in tags:
        name, target = _get_attribute(tag, "name") or "", _get_attribute(tag, "toName")
        yield LabelGroup(name, target, tag.tag.lower(), list(_parse_choices(tag)))


def _parse_xml(xml: str) -> Element:
    if len(xml) > MAX_CONFIG_CHARACTERS:
        raise ConfigError(f"The label config has {len(xml)} characters. Shorten it to {MAX_CONFIG_CHARACTERS}.")
    try:
        root = fromstring(xml.lstrip("\ufeff \t\r\n"), forbid_dtd=True)
    except DefusedXmlException:
        raise ConfigError("The label config declares a DOCTYPE or entities. Remove them.") from None
    except (ParseError, ValueError) as error:
        raise ConfigError(f"The label config is not valid XML ({error}). Correct it.") from None
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ConfigError(f"The label config nests tags more than {MAX_XML_DEPTH} deep. Flatten it.")
    return root


def _find_text_source(root: Element, triggers: list[LabelGroup]) -> tuple[str, str, bool, str | None]:
    """Return the name of the Text tag, its data key, whether the data is a URL, and its charset if it is in base64."""
    targets = sorted({group.target or "" for group in triggers})
    if len(targets) > 1:
        raise ConfigError(f"Triggers are labelled in several texts ({', '.join(targets)}). Use one Text tag.")
    text = next((element for element in root.iter() if _get_attribute(element, "name") == targets[0]), None)
    if text is None:
        raise ConfigError(f"The triggers have toName={targets[0]!r}, but no tag has that name. Add a Text tag with it.")
    if text.tag.lower() != "text":
        raise ConfigError(
            f"Triggers are labelled in a {text.tag} tag, whose spans are not text offsets. Change it to a Text tag."
        )
    value = _get_attribute(text, "value") or ""
    if not regex.fullmatch(r"\$[^\s${}]+", value):  # braces hold the index of a Repeater, which makes several texts
        raise ConfigError(f"The Text tag has value={value[:40]!r}. Set its value to one task field, such as $text.")
    if _get_attribute(text, "resolver"):
        raise ConfigError("The Text tag has a resolver, which the backend does not run. Remove it, and import texts.")
    if (encoding := _get_attribute(text, "encoding") or "none") not in _CHARSETS_BY_ENCODING:
        raise ConfigError(f"The Text tag has encoding={encoding[:40]!r}. Remove it, or use base64 or base64unicode.")
    is_url = (_get_attribute(text, "valueType") or "").lower() == "url"
    return targets[0], value[1:], is_url, _CHARSETS_BY_ENCODING[encoding]


@lru_cache(maxsize=64)
def parse_config(xml: str) -> LabelConfig:
    """Parse the label config `xml`. Raise ConfigError if it is invalid or unsuitable for event annotation."""
    root = _parse_xml(xml)
    groups, link_tags = list(_parse_groups(root)), _find_tags(root, "relation")
    link_kinds = {value: _get_attribute(tag, "kind") for tag in link_tags if (value := _get_attribute(tag, "value"))}
    if (label_count := len(link_kinds) + sum(len(group.choices) for group in groups)) > MAX_LABEL_COUNT:
        raise ConfigError(f"The label config has {label_count} labels. Reduce them to {MAX_LABEL_COUNT}.")
    triggers = find_trigger_groups(groups, bool(link_kinds))
    text_tag, text_key, text_is_url, text_charset = _find_text_source(root, triggers)
    if not any(group.choices for group in triggers):
        raise ConfigError(f"The tag {triggers[0].name} lists no labels. Write a Label tag in it for each event type.")

    link_roles = tuple(value for value, kind in link_kinds.items() if kind != "relation")
    type_roles = {
        choice.path[-1]: tuple(role.strip() for role in choice.roles.split(",") if role.strip())
        for group in triggers
        for choice in group.choices
        if choice.roles is not None
    }
    declared_roles = {role for roles in type_roles.values() for role in roles}
    controls: dict[Label, LabelControl] = {}
    labels: dict[tuple[str, str], Label] = {}
    parents: dict[str, str] = {}
    for group in (group for group in groups if group.target == text_tag):
        if group.result_type not in ("labels", "taxonomy"):
            raise ConfigError(
                f"The tag {group.name} labels a Text tag, so Label Studio would drop its predictions. Change it from "
                "HyperTextLabels or ParagraphLabels to a Labels tag."
            )
        kind = "event" if group in triggers else infer_argument_kind(group, link_roles, declared_roles)
        for choice in group.choices:
            value = choice.path[-1]
            label = labels[group.name, value] = UNTYPED if choice.kind == "untyped" else (kind, value)
            controls.setdefault(label, LabelControl(group.name, group.result_type, choice.path))
            if parent := choice.parent or "".join(choice.path[-2:-1]):
                parents[value] = parent

    events, roles, entities = (tuple(n for k, n in controls if k == kind) for kind in ("event", "role", "entity"))
    roles = roles or link_roles
    if unknown_roles := sorted(declared_roles - set(roles)):
        event_type = next(name for name in type_roles if unknown_roles[0] in type_roles[name])
        raise ConfigError(
            f"The label {event_type} lists the role {unknown_roles[0]}, which no tag defines. Add it or remove it."
        )
    # Relations connect entities, so without entity types every unmarked link label is a role.
    relations = [value for value, kind in link_kinds.items() if kind == "relation" or (kind != "role" and entities)]
    schema = Schema(events, roles, entities, tuple(relations), parents, type_roles)
    return LabelConfig(schema, text_tag, text_key, text_is_url, controls, labels, frozenset(link_kinds), text_charset)
