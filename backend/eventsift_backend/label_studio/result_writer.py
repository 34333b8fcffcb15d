"""Conversion of a document to a Label Studio result. `result_reader` is the inverse."""

from eventsift.data.document import Document, Label, Offsets
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.config_parser import UNTYPED, LabelConfig


def build_result(document: Document, config: LabelConfig) -> list[Json]:
    """Return the regions and links of `document`, omitting labels that `config` lacks or forbids.

    Each event has its own trigger region, so that events with the same trigger keep separate arguments.
    """
    regions: list[Json] = []
    links: dict[tuple[str, str], Json] = {}
    typed_region_ids: dict[Offsets, list[str]] = {}
    shared_region_ids: dict[tuple[Label, Offsets], str] = {}

    def add_region(label: Label, offsets: Offsets, confidence: float | None) -> str:
        control = config.controls[label]
        value: Json = {"start": offsets[0], "end": offsets[1], "text": document.text[slice(*offsets)]}
        value[control.result_type] = [list(control.path) if control.result_type == "taxonomy" else control.path[-1]]
        region: Json = {"id": f"r{len(regions) + 1}", "type": control.result_type, "from_name": control.name}
        regions.append(region | {"to_name": config.text_tag, "value": value} | _serialize_confidence(confidence))
        return region["id"]

    def get_or_add_region(label: Label, offsets: Offsets, confidence: float | None) -> str:
        if (label, offsets) not in shared_region_ids:
            shared_region_ids[label, offsets] = add_region(label, offsets, confidence)
        return shared_region_ids[label, offsets]

    def resolve_endpoint(offsets: Offsets, confidence: float | None, excluded_id: str | None = None) -> str | None:
        if matches := [region_id for region_id in typed_region_ids.get(offsets, ()) if region_id != excluded_id]:
            return matches[0]
        if UNTYPED in config.controls:
            return get_or_add_region(UNTYPED, offsets, confidence)
        return excluded_id if offsets in typed_region_ids else None

    def add_link(head: str, tail: str, label: str, confidence: float | None) -> None:
        # The editor keeps one link per pair of endpoints, so their labels are merged.
        link: Json = {"type": "relation", "from_id": head, "to_id": tail, "direction": "right", "labels": []}
        labels = links.setdefault((head, tail), link | _serialize_confidence(confidence))["labels"]
        if label in config.link_labels and label not in labels:
            labels.append(label)

    events = [
        (event, add_region(("event", event.type), (event.start, event.end), event.confidence))
        for event in document.events
        if ("event", event.type) in config.controls
    ]
    for event, region_id in events:
        typed_region_ids.setdefault((event.start, event.end), []).append(region_id)
    entity_ids: dict[Offsets, str] = {}
    for entity in document.entities:
        if ("entity", entity.type) in config.controls:
            offsets = (entity.start, entity.end)
            entity_ids[offsets] = add_region(("entity", entity.type), offsets, entity.confidence)
            typed_region_ids.setdefault(offsets, []).append(entity_ids[offsets])

    for event, region_id in events:
        for argument in event.arguments:
            if config.schema.allows_role(event.type, argument.role):
                role, offsets = ("role", argument.role), (argument.start, argument.end)
                if role in config.controls:
                    tail: str | None = get_or_add_region(role, offsets, argument.confidence)
                else:
                    tail = resolve_endpoint(offsets, argument.confidence, region_id)
                if tail:
                    add_link(region_id, tail, argument.role, argument.confidence)
    for relation in document.relations:
        if relation.type in config.schema.relation_types:
            head, tail = (
                entity_ids.get(end) or resolve_endpoint(end, relation.confidence)
                for end in (relation.head, relation.tail)
            )
            if head and tail:
                add_link(head, tail, relation.type, relation.confidence)
    return [*regions, *links.values()]


def _serialize_confidence(confidence: float | None) -> Json:
    return {} if confidence is None else {"score": round(confidence, 3)}
