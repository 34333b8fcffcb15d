"""history.json: the state of a project that Label Studio does not hold, and its transitions."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from eventsift.data.document import Label
from eventsift_backend import VERSION_PREFIX
from eventsift_backend.storage.round_record import RoundRecord, RoundStatus
from eventsift_backend.storage.stored_model import StoredModel, stored_as

FORMAT_VERSION = 1
# Changing a salt would resample the tasks of every stored project.
HELD_OUT_SALT, POOL_ORDER_SALT = "held out", "turn"
_MAX_FAILURES = 10
_MIN_COMPARED_TASKS, _MAX_COMPARED_TASKS = 10, 100
_ROUNDS_WITH_SCORES_BY_TYPE = 20  # scores by type would otherwise make up most of the file


class FailureRecord(StoredModel):
    occurred_at: Annotated[datetime, stored_as("at")]
    message: Annotated[str, stored_as("message")]


class ConsolidationPlan(StoredModel):
    """A consolidation run that has not ended. `digest` covers the configuration that it is valid for."""

    seed: Annotated[int, stored_as("seed")] = Field(default_factory=lambda: secrets.randbelow(2**31))
    minutes: Annotated[float, stored_as("minutes")]
    digest: Annotated[str, stored_as("digest")]


class ProjectState(StoredModel):
    """Fields are read-only outside this class. Methods replace values and never mutate them, so copies are shallow."""

    format_version: Annotated[int, stored_as("format_version")] = FORMAT_VERSION
    # Distinguishes our model versions, and so our connection, from those of another Eventsift instance.
    version_tag: Annotated[str, stored_as("tag")] = Field(default_factory=lambda: secrets.token_hex(2))
    seed: Annotated[int, stored_as("seed")] = Field(default_factory=lambda: secrets.randbelow(2**31))
    webhook_secret: Annotated[str, stored_as("webhook_secret")] = Field(default_factory=secrets.token_urlsafe)
    connection_title: Annotated[str, stored_as("connection_title")] = ""
    connected: Annotated[bool, stored_as("connected")] = False
    original_settings: Annotated[Mapping[str, Any] | None, stored_as("original_settings")] = None
    # The sampling and model version after our last synchronization. A difference from them is a manual change.
    applied_settings: Annotated[Mapping[str, str] | None, stored_as("applied_settings")] = None
    overridden_settings: Annotated[Sequence[str], stored_as("overridden_settings")] = []
    deferred_to_version: Annotated[str | None, stored_as("deferred_to")] = None  # served instead of our queue
    # Seconds that our suggestions saved over external predictions, on each of the latest submitted tasks.
    external_savings: Annotated[Sequence[float], stored_as("external_savings")] = []

    held_out_share: Annotated[float, stored_as("held_out_share")] = 0.0
    held_out_ids: Annotated[frozenset[int], stored_as("held_out")] = frozenset()
    sample_ids: Annotated[frozenset[int], stored_as("sample")] = frozenset()  # held out and labelled in queue order
    suggested_event_counts: Annotated[Mapping[int, int], stored_as("suggested_events")] = {}  # in empty held-out tasks
    unreviewed_annotation_ids: Annotated[frozenset[int], stored_as("unreviewed")] = frozenset()
    review_cursor: Annotated[int, stored_as("reviewed_to")] = 0  # a user vouched for the annotations up to this id
    schema_labels: Annotated[Sequence[Label], stored_as("labels")] = []
    label_added_times: Annotated[Sequence[tuple[Label, datetime]], stored_as("labels_added")] = []

    rounds: Annotated[Sequence[RoundRecord], stored_as("rounds")] = []
    # These three describe the last round's input. The fingerprints cover training and held-out tasks, by task id.
    round_fingerprints: Annotated[Mapping[int, str], stored_as("trained")] = {}
    schema_digest: Annotated[str, stored_as("trained_schema")] = ""
    options_digest: Annotated[str, stored_as("trained_options")] = ""
    start_from: Annotated[str | None, stored_as("start_from")] = None  # serves until the first round
    cache_generation: Annotated[int, stored_as("rereads")] = 0  # a change makes each worker reload all annotations

    consolidation: Annotated[ConsolidationPlan | None, stored_as("consolidation")] = None
    # The labelled tasks when the last consolidation ended, and the changes that rounds have read since.
    consolidated_task_count: Annotated[int, stored_as("consolidated_tasks")] = 0
    unconsolidated_change_count: Annotated[int, stored_as("unconsolidated_changes")] = 0

    last_version_number: Annotated[int, stored_as("serial")] = 0  # published or not
    published_version_number: Annotated[int, stored_as("published")] = 0
    version_digest: Annotated[str, stored_as("version_digest")] = ""  # empty if the version has no usable rows
    version_round_number: Annotated[int, stored_as("version_round")] = 0  # of the model behind its oldest rows
    shows_external: Annotated[bool, stored_as("shows_external")] = False  # its rows copy external predictions
    published_ids: Annotated[frozenset[int], stored_as("published_tasks")] = frozenset()  # with a row of the version
    queue_count: Annotated[int, stored_as("queue_count")] = 0
    queue_item_counts: Annotated[tuple[int, int], stored_as("queue_items")] = (0, 0)  # predicted, suggested
    queue_digest: Annotated[str, stored_as("published_for")] = ""  # of the model and options behind the queue
    queue: Annotated[Sequence[int], stored_as("queue")] = []
    pool_cursor: Annotated[int, stored_as("pool_cursor")] = 0

    task_warnings: Annotated[Mapping[int, list[str]], stored_as("notes")] = {}
    current_error: Annotated[str | None, stored_as("error")] = None
    failures: Annotated[Sequence[FailureRecord], stored_as("failures")] = []  # resolved ones too
    round_error: Annotated[str | None, stored_as("round_error")] = None
    attempt_count: Annotated[int, stored_as("attempts")] = 0  # rounds started since the last success
    last_attempt_at: Annotated[datetime | None, stored_as("attempted_at")] = None

    @property
    def promoted_rounds(self) -> list[RoundRecord]:
        """The last one's model is serving."""
        return [record for record in self.rounds if record.status is RoundStatus.PROMOTED]

    @property
    def next_round_number(self) -> int:
        return self.rounds[-1].number + 1 if self.rounds else 1

    @property
    def version_prefix(self) -> str:
        return f"{VERSION_PREFIX}{self.version_tag}-"

    @property
    def model_version(self) -> str:
        """The version under which Label Studio stores the current predictions."""
        return f"{self.version_prefix}{self.published_version_number}"

    @property
    def original_version(self) -> str | None:
        return self.original_settings["model_version"] if self.original_settings else None

    @property
    def prefers_external(self) -> bool:
        """Other sources' predictions are shown until our suggestions have done better."""
        return len(self.external_savings) < _MIN_COMPARED_TASKS or sum(self.external_savings) <= 0

    def hash_task_id(self, task_id: int, salt: str) -> int:
        """Return a uniform value below 2**48 that depends only on the project's seed, `task_id` and `salt`."""
        return int.from_bytes(hashlib.blake2b(f"{self.seed} {salt} {task_id}".encode(), digest_size=6).digest())

    def is_sampled_as_held_out(self, task_id: int, share: float) -> bool:
        """Return whether the unlabelled task `task_id` is in the random sample of size `share`."""
        return self.hash_task_id(task_id, HELD_OUT_SALT) < share * 2**48 and task_id not in self.round_fingerprints

    def is_held_out(self, task_id: int) -> bool:
        """Also correct for a `task_id` that was imported after the last reconciliation."""
        return task_id in self.held_out_ids or self.is_sampled_as_held_out(task_id, self.held_out_share)

    def _update(self, **changes: Any) -> None:
        assert changes.keys() <= type(self).model_fields.keys()
        vars(self).update(changes)

    def mark_connected(self, connection_title: str, original_settings: Mapping[str, Any]) -> None:
        """`original_settings` are stored only on the first call after a connection was made."""
        original_settings = self.original_settings or original_settings
        self._update(connected=True, connection_title=connection_title, original_settings=original_settings)

    def mark_disconnected(self) -> None:
        self._update(connected=False, original_settings=None, queue_digest="", consolidation=None)
        self.clear_manual_settings()

    def record_manual_settings(
        self, original_settings: Mapping[str, Any], overridden_settings: Sequence[str], deferred_to_version: str | None
    ) -> None:
        self._update(original_settings=original_settings, overridden_settings=overridden_settings)
        self._update(deferred_to_version=deferred_to_version)

    def clear_manual_settings(self) -> None:
        self._update(overridden_settings=[], deferred_to_version=None, applied_settings=None)

    def record_applied_settings(self, sampling: str, model_version: str) -> None:
        self._update(applied_settings={"sampling": sampling, "model_version": model_version})

    def record_external_savings(self, seconds: Sequence[float]) -> None:
        self._update(external_savings=[*self.external_savings, *seconds][-_MAX_COMPARED_TASKS:])

    def record_review_check(self, suggested_event_counts: Mapping[int, int], unreviewed_ids: Iterable[int]) -> None:
        self._update(suggested_event_counts=suggested_event_counts, unreviewed_annotation_ids=frozenset(unreviewed_ids))

    def accept_unreviewed_annotations(self) -> None:
        cursor = max(self.unreviewed_annotation_ids, default=self.review_cursor)
        self._update(review_cursor=cursor, unreviewed_annotation_ids=frozenset())

    def record_sample(self, sample_ids: frozenset[int]) -> None:
        self._update(sample_ids=sample_ids)

    def record_options(self, held_out_share: float, start_from: str | None) -> None:
        self._update(held_out_share=held_out_share, start_from=start_from)

    def record_dataset(
        self, held_out_ids: frozenset[int], schema_labels: Sequence[Label], label_added_times: Mapping[Label, datetime]
    ) -> None:
        times = list(label_added_times.items())
        self._update(held_out_ids=held_out_ids, schema_labels=schema_labels, label_added_times=times)

    def record_task_warnings(self, task_warnings: Mapping[int, list[str]]) -> None:
        self._update(task_warnings=task_warnings)

    def invalidate_task_caches(self) -> None:
        self._update(cache_generation=self.cache_generation + 1)

    def begin_round(self) -> None:
        self._update(attempt_count=self.attempt_count + 1, last_attempt_at=datetime.now(UTC))

    def fail_round(self, message: str) -> None:
        self._update(round_error=message)

    def reset_attempts(self) -> None:
        self._update(attempt_count=0, round_error=None)

    def complete_round(
        self, record: RoundRecord, fingerprints: Mapping[int, str], schema_digest: str, options_digest: str
    ) -> None:
        """Append `record`. The other arguments describe the round's input."""
        change_count = self.unconsolidated_change_count + count_changes(fingerprints, self.round_fingerprints)
        if (schema_digest, options_digest) != (self.schema_digest, self.options_digest):
            change_count += len(fingerprints)
        self._update(rounds=[*self.rounds, record], round_fingerprints=fingerprints)
        self._update(unconsolidated_change_count=change_count)
        old_numbers = {old.number for old in self.promoted_rounds[:-_ROUNDS_WITH_SCORES_BY_TYPE]}
        rounds = [old.without_scores_by_type() if old.number in old_numbers else old for old in self.rounds]
        self._update(rounds=rounds, schema_digest=schema_digest, options_digest=options_digest)
        self.reset_attempts()

    def set_consolidation(self, plan: ConsolidationPlan | None) -> None:
        self._update(consolidation=plan)

    def end_consolidation(self) -> None:
        """The next run waits for more changes."""
        task_count = len(self.round_fingerprints)
        self._update(consolidation=None, consolidated_task_count=task_count, unconsolidated_change_count=0)

    def _set_round_statuses(self, statuses: Mapping[int, RoundStatus]) -> None:
        self._update(rounds=[record.with_status(statuses.get(record.number, record.status)) for record in self.rounds])

    def roll_back_to(self, round_number: int) -> None:
        later_numbers = [record.number for record in self.promoted_rounds if record.number > round_number]
        statuses = dict.fromkeys(later_numbers, RoundStatus.ROLLED_BACK)
        self._set_round_statuses(statuses | {round_number: RoundStatus.PROMOTED})
        self.end_consolidation()  # a run in progress descends from a withdrawn model

    def mark_round_damaged(self, round_number: int) -> None:
        self._set_round_statuses({round_number: RoundStatus.DAMAGED})
        self.record_failure(f"The model of round {round_number} is damaged. A new one is being trained.")

    def reserve_version(self) -> str:
        """Return an unused model version. Save before using it, so that a failed import can be deleted."""
        self._update(last_version_number=self.last_version_number + 1)
        return f"{self.version_prefix}{self.last_version_number}"

    def list_unpublished_versions(self) -> list[str]:
        """Return the reserved versions whose import failed or was interrupted."""
        numbers = range(self.published_version_number + 1, self.last_version_number + 1)
        return [f"{self.version_prefix}{number}" for number in numbers]

    def release_unpublished_versions(self) -> None:
        self._update(last_version_number=self.published_version_number)

    def record_published_version(self, digest: str, shows_external: bool) -> None:
        """Make the reserved version current. Its rows come from the serving model."""
        round_number = self.promoted_rounds[-1].number if self.promoted_rounds else 0
        self._update(published_version_number=self.last_version_number, published_ids=frozenset())
        self._update(version_digest=digest, version_round_number=round_number, shows_external=shows_external)

    def record_published_rows(self, task_ids: Iterable[int]) -> None:
        self._update(published_ids=self.published_ids.union(task_ids))

    def discard_version(self) -> None:
        self._update(version_digest="", published_ids=frozenset())

    def reserve_queue_number(self) -> int:
        """Save before using the number, so that a retry ranks its rows before those of a failed attempt."""
        self._update(queue_count=self.queue_count + 1)
        return self.queue_count

    def record_published_queue(
        self, queue: Sequence[int], digest: str, pool_cursor: int, item_counts: tuple[int, int] = (0, 0)
    ) -> None:
        self._update(queue=queue, queue_digest=digest, pool_cursor=pool_cursor, queue_item_counts=item_counts)

    def record_failure(self, message: str) -> None:
        others = [failure for failure in self.failures if failure.message != message]
        self._update(failures=[*others, FailureRecord(occurred_at=datetime.now(UTC), message=message)][-_MAX_FAILURES:])

    def record_interruption(self, message: str) -> None:
        """Record that the previous worker died. `message` is also the round's error, if one was running."""
        self.record_failure(message)
        self._update(round_error=message if self.attempt_count else None)

    def set_current_error(self, message: str | None) -> None:
        self._update(current_error=message)


def count_changes(fingerprints: Mapping[int, str], previous: Mapping[int, str]) -> int:
    """Count the tasks whose annotation was added, edited or deleted between `previous` and `fingerprints`."""
    return sum(fingerprints.get(task_id) != previous.get(task_id) for task_id in {*fingerprints, *previous})


def compute_digest(*values: Any) -> str:
    """Hash `values`, which must be of built-in types: the digests are stored."""
    return hash_text(ascii(values))


def hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
