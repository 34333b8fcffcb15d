"""Validation of JSON Lines records. Unknown keys are ignored."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, StrictInt, StrictStr, ValidationError

from eventsift.data.document import Argument, Document, Entity, Event, Offsets, Relation

_REMEDY_BY_KEY = {
    "text": 'Write each line as {"text": "..."}.',
    **dict.fromkeys(("events", "arguments", "entities", "relations"), "Expected a list of objects."),
    **dict.fromkeys(("type", "role"), "Expected a non-blank string."),
    **dict.fromkeys(("start", "end"), "Expected an integer offset."),
    **dict.fromkeys(("head", "tail"), "Expected two integer offsets, [start, end]."),
}


def _strip_label(label: str) -> str:
    # pydantic's own string constraints reject lone surrogates, which JSON allows.
    if not label.strip():
        raise ValueError("blank label")
    return label.strip()


_Label = Annotated[StrictStr, AfterValidator(_strip_label)]
# Data frame libraries write 7 as 7.0.
_Offset = Annotated[StrictInt, BeforeValidator(lambda n: int(n) if type(n) is float and n.is_integer() else n)]


class _ItemRecord(BaseModel):
    confidence: Annotated[Any, AfterValidator(lambda value: value if type(value) in (int, float) else None)] = None


class _SpanRecord(_ItemRecord):
    start: _Offset
    end: _Offset


class _ArgumentRecord(_SpanRecord):
    role: _Label


class _EntityRecord(_SpanRecord):
    type: _Label


class _EventRecord(_EntityRecord):
    arguments: list[_ArgumentRecord] | None = None


class _RelationRecord(_ItemRecord):
    type: _Label
    head: tuple[_Offset, _Offset]
    tail: tuple[_Offset, _Offset]


class _DocumentRecord(BaseModel):
    text: StrictStr
    id: Any = None
    events: list[_EventRecord] | None = None
    entities: list[_EntityRecord] | None = None
    relations: list[_RelationRecord] | None = None


def parse_record(value: Any, default_id: str) -> tuple[Document, int]:
    """Convert the JSON `value` to a document, whose id defaults to `default_id`. Raise ValueError if it is invalid.

    Also return the number of items that were dropped because their span, or their event's, has end <= start.
    """
    try:
        record = _DocumentRecord.model_validate(value)
    except ValidationError as error:
        raise ValueError(_format_validation_error(error)) from None
    text_length, dropped_count = len(record.text), 0

    def check_spans(*spans: Offsets, item_count: int = 1) -> bool:
        nonlocal dropped_count
        is_valid = True
        for start, end in spans:
            if not (0 <= start <= text_length and 0 <= end <= text_length):
                raise ValueError(
                    f"the span {start} to {end} is outside its text of {text_length} characters. "
                    "Count code points from 0, with the end exclusive."
                )
            is_valid &= start < end
        dropped_count += 0 if is_valid else item_count
        return is_valid

    events = []
    for e in record.events or ():
        arguments = [
            Argument(a.role, a.start, a.end, a.confidence) for a in e.arguments or () if check_spans((a.start, a.end))
        ]
        if check_spans((e.start, e.end), item_count=1 + len(arguments)):
            events.append(Event(e.type, e.start, e.end, tuple(arguments), e.confidence))
    entities = tuple(
        Entity(e.type, e.start, e.end, e.confidence) for e in record.entities or () if check_spans((e.start, e.end))
    )
    relations = tuple(
        Relation(r.type, r.head, r.tail, r.confidence) for r in record.relations or () if check_spans(r.head, r.tail)
    )
    document_id, labelled = default_id if record.id is None else str(record.id), record.events is not None
    return Document(record.text, document_id, tuple(events), entities, relations, labelled), dropped_count


def _format_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    location, value = detail["loc"] or ("text",), json.dumps(detail["input"], ensure_ascii=False)
    value = value if len(value) <= 80 else value[:77] + "..."
    key = next(part for part in reversed(location) if isinstance(part, str))
    json_path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
    is_missing = detail["type"] == "missing" or not detail["loc"]
    return (f'{value} has no "{json_path}". ' if is_missing else f'"{json_path}" is {value}. ') + _REMEDY_BY_KEY[key]
