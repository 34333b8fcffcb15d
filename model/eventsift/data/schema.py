"""A project's labels and their constraints."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from eventsift.data.document import Document, Label


@dataclass(frozen=True)
class Schema:
    """Label names in a fixed order.

    `parents` maps an event or entity type to its parent, which need not be a label itself.
    `type_roles` maps an event type to the roles declared on it.
    """

    event_types: tuple[str, ...]
    roles: tuple[str, ...] = ()
    entity_types: tuple[str, ...] = ()
    relation_types: tuple[str, ...] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    type_roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def from_documents(cls, documents: Iterable[Document], declared: "Schema | None" = None) -> Self:
        """Merge the labels of `documents` into `declared`. Every role that an event type uses is allowed for it."""
        declared = declared or Schema(())
        labels = set(declared.get_labels())
        type_roles = dict(declared.type_roles)
        for document in documents:
            labels |= document.get_labels()
            for event in document.events:
                allowed = type_roles.get(event.type, declared.get_allowed_roles(event.type))
                if allowed is not None and (extra_roles := {a.role for a in event.arguments} - set(allowed)):
                    type_roles[event.type] = (*allowed, *sorted(extra_roles))

        def list_names(kind: str) -> tuple[str, ...]:
            return tuple(sorted(name for label_kind, name in labels if label_kind == kind))

        names = list_names("event"), list_names("role"), list_names("entity"), list_names("relation")
        return cls(*names, declared.parents, type_roles)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            tuple(data["event_types"]),
            tuple(data["roles"]),
            tuple(data["entity_types"]),
            tuple(data["relation_types"]),
            dict(data["parents"]),
            {name: tuple(roles) for name, roles in data["type_roles"].items()},
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "event_types": list(self.event_types),
            "roles": list(self.roles),
            "entity_types": list(self.entity_types),
            "relation_types": list(self.relation_types),
            "parents": dict(self.parents),
            "type_roles": {name: list(roles) for name, roles in self.type_roles.items()},
        }

    def to_digest_text(self) -> str:
        """Return the ASCII text from which stored digests are computed. Changing its format forces retraining."""
        return (
            f"Schema(event_types={self.event_types!a}, roles={self.roles!a}, entity_types={self.entity_types!a}, "
            f"relation_types={self.relation_types!a}, parents={self.parents!a}, type_roles={self.type_roles!a})"
        )

    def get_labels(self, *kinds: str) -> list[Label]:
        """Return the labels of `kinds`, or of all kinds, in schema order."""
        names = {
            "event": self.event_types,
            "entity": self.entity_types,
            "role": self.roles,
            "relation": self.relation_types,
        }
        return [(kind, name) for kind in kinds or names for name in names[kind]]

    def get_ancestors(self, name: str) -> list[str]:
        """Return the ancestors of the type `name`, nearest first. A cycle ends the list."""
        lineage = [name]
        while (parent := self.parents.get(lineage[-1])) and parent not in lineage:
            lineage.append(parent)
        return lineage[1:]

    def get_allowed_roles(self, event_type: str) -> tuple[str, ...] | None:
        """Return the roles declared on `event_type` or its nearest ancestor. None allows all roles."""
        for name in (event_type, *self.get_ancestors(event_type)):
            if name in self.type_roles:
                return self.type_roles[name]
        return None

    def allows_role(self, event_type: str, role: str) -> bool:
        allowed = self.get_allowed_roles(event_type)
        return role in self.roles and (allowed is None or role in allowed)

    def find_renamed_labels(self, previous: "Schema") -> dict[Label, Label]:
        """Map each new label to a label removed from `previous` that differs only in case, spaces or punctuation."""
        old_labels, new_labels = set(previous.get_labels()), set(self.get_labels())
        removed = {_normalize_label(label): label for label in sorted(old_labels - new_labels)}
        return {label: removed[key] for label in new_labels - old_labels if (key := _normalize_label(label)) in removed}


def _normalize_label(label: Label) -> Label:
    # A trailing symbol is significant, as in "Regulation+" and "Regulation-".
    return label[0], re.sub(r"[\s_.:-]+(?=\w)", "", label[1].casefold())
