"""The stored result of one training round."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from eventsift.evaluation.intervals import Estimate
from eventsift_backend.storage.stored_model import StoredModel, stored_as


class RoundStatus(StrEnum):
    PROMOTED = "promoted"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled back"
    DAMAGED = "damaged"


class RoundRecord(StoredModel):
    """`scores` and `estimates` are measured on the held-out tasks, and are empty if there are none.

    `quality_gain` is relative to the model that was serving, on the same tasks. Only a promoted model is served.
    """

    number: Annotated[int, stored_as("number")]
    finished_at: Annotated[datetime, stored_as("finished_at")]
    duration_seconds: Annotated[float, stored_as("seconds")]
    encoder: Annotated[str, stored_as("encoder")]
    training_task_count: Annotated[int, stored_as("trained_tasks")]
    training_event_count: Annotated[int, stored_as("trained_events")]
    held_out_task_count: Annotated[int, stored_as("held_out_tasks")]
    scores: Annotated[Mapping[str, Any] | None, stored_as("scores")]
    estimates: Annotated[Mapping[str, Estimate], stored_as("estimates")]
    quality_gain: Annotated[float | None, stored_as("gain")]
    # Labelled held-out tasks that do not count: near-duplicates, and tasks labelled outside the queue's order.
    duplicate_task_count: Annotated[int, stored_as("duplicate_tasks")] = 0
    unsampled_task_count: Annotated[int, stored_as("unsampled_tasks")] = 0
    is_consolidation: Annotated[bool, stored_as("consolidation")] = False
    status: Annotated[RoundStatus, stored_as("state")]

    @property
    def has_score(self) -> bool:
        """The one rule for showing any figure of this round."""
        return "quality" in self.estimates and self.estimates["quality"].low is not None

    def with_status(self, status: RoundStatus) -> "RoundRecord":
        return self.model_copy(update={"status": status})

    def without_scores_by_type(self) -> "RoundRecord":
        scores = self.scores and {measure: counts | {"by_type": {}} for measure, counts in self.scores.items()}
        return self.model_copy(update={"scores": scores})
