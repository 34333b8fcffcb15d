"""Inference of the label kind of each control: event, role or entity. docs/label-config.md lists the rules."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import regex

from eventsift_backend.errors import ConfigError


class LabelChoice(NamedTuple):
    """A Label or Choice tag and its attributes. `path` is its value, preceded by those of any enclosing choices."""

    path: tuple[str, ...]
    kind: str | None
    parent: str | None
    roles: str | None


class LabelGroup(NamedTuple):
    """A control that labels spans of the tag named `target`."""

    name: str
    target: str | None
    result_type: str
    choices: list[LabelChoice]

    def matches_name(self, pattern: str) -> bool:
        """Return whether a word of the control's name starts with the regular expression `pattern`."""
        words = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|[\W_]", " ", self.name).lower()
        return bool(regex.search(rf"\b(?:{pattern})", words))


def find_trigger_groups(groups: Sequence[LabelGroup], has_links: bool) -> list[LabelGroup]:
    """Return the `groups` of event types, or raise ConfigError. Without `has_links`, a single group qualifies."""
    rules = (
        lambda group: group.matches_name("trigger"),
        lambda group: group.matches_name("event") and not group.matches_name("arg|role|entit"),
        lambda group: any(choice.roles is not None for choice in group.choices),
        lambda group: len(groups) == 1 and not has_links,
    )
    for rule in rules:
        if matches := list(filter(rule, groups)):
            return matches
    if not groups:
        raise ConfigError("The label config has no span labels. Add a Labels tag named trigger, with your event types.")
    names = ", ".join(group.name for group in groups)
    raise ConfigError(
        f"None of the Labels tags ({names}) is recognisable as event types. Put those in a Labels tag named trigger."
    )


def infer_argument_kind(group: LabelGroup, link_roles: Collection[str], declared_roles: set[str]) -> str:
    """Classify a non-trigger `group` as "role" or "entity", by its name, `link_roles` and `declared_roles`."""
    values = {choice.path[-1] for choice in group.choices}
    if group.matches_name("role") or values & declared_roles or values.issubset(link_roles):
        return "entity" if group.matches_name("entit") else "role"
    if group.matches_name("entit|ner"):
        return "entity"
    # A single link label, such as "argument", carries no more information than an unlabelled link.
    return "role" if not link_roles or (len(link_roles) == 1 and group.matches_name("arg")) else "entity"
