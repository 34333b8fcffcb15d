"""Conversion of a Label Studio result to a document. Unambiguous errors are repaired, and all are reported."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from typing import Any

from eventsift.data.document import SPAN_DENSITY_WARNING, Argument, Document, Entity, Event, Label, Offsets, Relation
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.config_parser import LabelConfig

MAX_RESULT_ITEMS = 10_000


class ConversionWarningKind(Enum):
    REVERSED_LINK = "repaired: a link from the argument to the trigger was reversed"
    INFERRED_ROLE = "repaired: a link without a role was assigned the only allowed role"
    REALIGNED_SPAN = "repaired: a span's offsets were realigned to its stored text"
    NO_ROLE = "skipped: a link has no role, and zero or several roles are allowed"
    FORBIDDEN_ROLE = "skipped: a role that the event type does not allow"
    NO_DIRECTION = "skipped: a bidirectional link connects two triggers"
    DANGLING_LINK = "skipped: a link refers to a deleted span"
    NO_TRIGGER = "skipped: a link has no relation type, and neither endpoint is a trigger"
    UNATTACHED = "skipped: an argument has no link, and zero or several triggers allow its role"
    UNKNOWN_LABEL = "skipped: a span has no label, or one that is not in the label config"
    INVALID_OFFSETS = "task skipped: a span is empty, lies outside the text, or does not match its stored text"
    TOO_MANY_ITEMS = f"task skipped: its annotation has over {MAX_RESULT_ITEMS} spans and links. Split the task"
    SPAN_DENSITY_EXCEEDED = SPAN_DENSITY_WARNING
    MALFORMED = "skipped: part of the result is not in Label Studio's format"


@dataclass
class _Region:
    offsets: Offsets
    labels: list[Label] = field(default_factory=list)
    arguments: dict[str, list[Argument]] = field(default_factory=lambda: defaultdict(list))  # by event type
    is_linked: bool = False

    def get_names(self, kind: str) -> list[str]:
        return [name for label_kind, name in self.labels if label_kind == kind]


def get_choice_name(choice: Any) -> str:
    """Return the label name in `choice`, which is a path for a Taxonomy and a string for Labels."""
    return str(choice[-1] if isinstance(choice, list) and choice else choice)


def get_modified_time(annotation: Json) -> datetime:
    """Return the timezone-aware modification time of `annotation`, or the minimum if it has none."""
    try:
        timestamp = datetime.fromisoformat(annotation.get("updated_at") or annotation.get("created_at") or "")
    except (TypeError, ValueError):
        timestamp = datetime.min
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def select_annotation(annotations: Iterable[Json]) -> Json | None:
    """Return the latest ground truth in `annotations`, else the latest. Cancelled annotations are ignored."""
    submitted = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    return max(reversed(submitted), key=lambda a: (bool(a.get("ground_truth")), get_modified_time(a)), default=None)


def parse_result(
    text: str, result: Any, config: LabelConfig, document_id: str = ""
) -> tuple[Document, list[ConversionWarningKind]]:
    """Convert the `result` for `text` under `config`. Return the document and one warning per repair or skip."""
    reader = _ResultReader(text, config)
    raw_items = result if isinstance(result, list) else [] if result is None else [result]
    if len(raw_items) > MAX_RESULT_ITEMS:
        return Document(text, document_id), [ConversionWarningKind.TOO_MANY_ITEMS]
    items = [item for item in raw_items if isinstance(item, dict)]
    reader.warnings += [ConversionWarningKind.MALFORMED] * (len(raw_items) - len(items))
    control_names = {control for control, _ in config.labels}
    for index, item in enumerate(items):
        if item.get("type") in ("labels", "taxonomy") and str(item.get("from_name")) in control_names:
            reader.add_span(str(item.get("id", f"\0{index}")), item)
        elif str(item.get("from_name")) in control_names:
            reader.warnings.append(ConversionWarningKind.MALFORMED)
    region_ids = {str(item.get("id")) for item in items if item.get("type") != "relation"}
    for item in items:
        if item.get("type") == "relation":
            endpoint_ids = [str(item.get("from_id")), str(item.get("to_id"))]
            if not region_ids.issuperset(endpoint_ids):
                reader.warnings.append(ConversionWarningKind.DANGLING_LINK)
            elif all(end in reader.regions for end in endpoint_ids):  # otherwise foreign, or already reported
                reader.add_link(reader.regions[endpoint_ids[0]], reader.regions[endpoint_ids[1]], item)
    reader.attach_unlinked_arguments()
    return reader.build_document(document_id), reader.warnings


class _ResultReader:
    def __init__(self, text: str, config: LabelConfig) -> None:
        self.text, self.config, self.schema = text, config, config.schema
        self.regions: dict[str, _Region] = {}
        self.relations: list[Relation] = []
        self.warnings: list[ConversionWarningKind] = []

    def add_span(self, key: str, item: Json) -> None:
        value = item.get("value")
        if not isinstance(value, dict) or not isinstance(choices := value.get(item["type"], []), list):
            self.warnings.append(ConversionWarningKind.MALFORMED)
            return
        names = [get_choice_name(choice) for choice in choices]
        labels = [label for name in names if (label := self.config.labels.get((item["from_name"], name)))]
        if len(labels) < max(len(names), 1):
            self.warnings.append(ConversionWarningKind.UNKNOWN_LABEL)
        if labels and (offsets := self._parse_offsets(value)):
            # One id appears twice when a span has labels from two groups.
            region = self.regions.setdefault(key, _Region(offsets))
            if region.offsets != offsets:
                region = self.regions[f"{key}\0{len(self.regions)}"] = _Region(offsets)
            region.labels = list(dict.fromkeys(region.labels + labels))

    def _parse_offsets(self, value: Json) -> Offsets | None:
        text, start, end, stored_text = self.text, value.get("start"), value.get("end"), value.get("text")

        def matches_text(start: int, end: int) -> bool:
            # The editor stores a line break as a backslash and an n.
            actual, expected = (re.sub(r"\s|\\[nr]", "", str(part)) for part in (text[start:end], stored_text))
            return 0 <= start < end <= len(text) and (not stored_text or actual == expected)

        if isinstance(start, int | float) and isinstance(end, int | float) and start % 1 == end % 1 == 0:
            start, end = int(start), int(end)
            if matches_text(start, end):
                return start, end
            # Older editors and other tools count UTF-16 units. Otherwise the text was edited.
            utf16_bytes = text.encode("utf-16-le", "surrogatepass")
            candidates = [tuple(len(utf16_bytes[: 2 * n].decode("utf-16-le", "surrogatepass")) for n in (start, end))]
            if isinstance(stored_text, str) and text.count(stored_text) == 1:
                candidates.append((text.find(stored_text), text.find(stored_text) + len(stored_text)))
            for start, end in candidates if stored_text else ():
                if matches_text(start, end):
                    self.warnings.append(ConversionWarningKind.REALIGNED_SPAN)
                    return start, end
        self.warnings.append(ConversionWarningKind.INVALID_OFFSETS)
        return None

    def add_link(self, head: _Region, tail: _Region, item: Json) -> None:
        if item.get("direction") == "left":
            head, tail = tail, head
        is_bidirectional = item.get("direction") == "bi"
        labels = [str(label) for label in item["labels"]] if isinstance(item.get("labels"), list) else []
        has_trigger = bool(head.get_names("event") or tail.get_names("event"))
        relations = [
            label
            for label in labels
            if label in self.schema.relation_types and not (has_trigger and self._is_role(label, head, tail))
        ]
        for label in relations:
            self.relations.append(Relation(label, head.offsets, tail.offsets))
            if is_bidirectional:
                self.relations.append(Relation(label, tail.offsets, head.offsets))
        labels = [label for label in labels if label not in relations]
        if relations and not labels:
            return
        if not has_trigger:
            self.warnings.append(ConversionWarningKind.NO_TRIGGER)
            return

        head.is_linked = tail.is_linked = True
        forward, backward = self._list_assignments(head, tail, labels), self._list_assignments(tail, head, labels)
        if is_bidirectional and forward and backward:
            self.warnings.append(ConversionWarningKind.NO_DIRECTION)
            return
        if backward and not forward:
            head, tail = tail, head
            self.warnings += [] if is_bidirectional else [ConversionWarningKind.REVERSED_LINK]
        assignments = forward or backward
        explicit_roles = self._get_explicit_roles(tail if head.get_names("event") else head, labels)
        if not assignments:
            self.warnings.append(
                ConversionWarningKind.FORBIDDEN_ROLE if explicit_roles else ConversionWarningKind.NO_ROLE
            )
        elif not explicit_roles:
            self.warnings.append(ConversionWarningKind.INFERRED_ROLE)
        else:
            allowed_roles = {role for _, role in assignments}
            self.warnings += [
                ConversionWarningKind.FORBIDDEN_ROLE for role in explicit_roles if role not in allowed_roles
            ]
        for event_type, role in assignments:
            head.arguments[event_type].append(Argument(role, *tail.offsets))

    def _is_role(self, label: str, *endpoints: _Region) -> bool:
        """Return whether `label`, a relation type, denotes a role on this link to or from a trigger."""
        return label in self.schema.roles or any(end.get_names("role") for end in endpoints)

    def _get_explicit_roles(self, tail: _Region, labels: list[str]) -> list[str]:
        return [label for label in labels if label in self.schema.roles] or tail.get_names("role") or labels

    def _list_assignments(self, head: _Region, tail: _Region, labels: list[str]) -> list[tuple[str, str]]:
        """Return the (event type, role) pairs that a link from `head` to `tail` would assign."""
        explicit_roles = self._get_explicit_roles(tail, labels)
        assignments = [
            (event_type, role)
            for event_type in head.get_names("event")
            for role in explicit_roles or self.schema.roles
            if self.schema.allows_role(event_type, role)
        ]
        return assignments if explicit_roles or len({role for _, role in assignments}) == 1 else []

    def attach_unlinked_arguments(self) -> None:
        """Attach each role-labelled span without a link to the only trigger that allows its role."""
        events = [(region, name) for region in self.regions.values() for name in region.get_names("event")]

        @cache
        def find_candidate_events(role: str) -> list[tuple[_Region, str]]:
            return [(trigger, name) for trigger, name in events if self.schema.allows_role(name, role)]

        for region in self.regions.values():
            for role in [] if region.is_linked else region.get_names("role"):
                candidates = [(trigger, name) for trigger, name in find_candidate_events(role) if trigger is not region]
                if not candidates or any(trigger.offsets != candidates[0][0].offsets for trigger, _ in candidates):
                    self.warnings.append(ConversionWarningKind.UNATTACHED)
                    continue
                for trigger, event_type in candidates:
                    trigger.arguments[event_type].append(Argument(role, *region.offsets))

    def build_document(self, document_id: str) -> Document:
        regions = self.regions.values()
        events = [
            Event(event_type, *region.offsets, tuple(dict.fromkeys(region.arguments[event_type])))
            for region in regions
            for event_type in region.get_names("event")
        ]
        entities = [Entity(name, *region.offsets) for region in regions for name in region.get_names("entity")]
        return Document(self.text, document_id, tuple(events), tuple(entities), tuple(self.relations))
