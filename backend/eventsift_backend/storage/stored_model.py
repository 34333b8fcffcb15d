"""The base class of records that are stored as JSON."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


def stored_as(key: str) -> Any:
    """Annotate a field with its JSON `key`, so that renaming the field does not change the file format."""
    return Field(alias=key)


class StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    def to_json(self, **dump_options: Any) -> dict[str, Any]:
        """Return the fields under their stored keys. `dump_options` go to pydantic's `model_dump`."""
        return self.model_dump(mode="json", by_alias=True, **dump_options)

    def serialize(self) -> str:
        # pydantic's own encoder refuses lone surrogates, which are legal in a task.
        return json.dumps(self.to_json())
