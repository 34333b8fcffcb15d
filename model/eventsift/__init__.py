"""Event extraction and active learning, independent of any annotation tool."""

from typing import TYPE_CHECKING, Any

from eventsift.data.document import Argument, Document, Entity, Event, Relation
from eventsift.data.schema import Schema
from eventsift.errors import EventsiftError

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

__all__ = ["Argument", "Document", "Entity", "Event", "EventsiftError", "Extractor", "Relation", "Schema"]


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, so Extractor is imported on first access.
    if name == "Extractor":
        from eventsift.extractor import Extractor

        return Extractor
    raise AttributeError(f"module 'eventsift' has no attribute {name!r}")
