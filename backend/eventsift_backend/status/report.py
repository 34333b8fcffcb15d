"""The content of /status.json. Its keys are a public interface, so each is a literal or a stored key."""

from collections import defaultdict

from eventsift.evaluation.forecast import RoundSummary, forecast_quality
from eventsift.evaluation.intervals import has_enough_evidence
from eventsift_backend.errors import StoreError
from eventsift_backend.json_types import Json
from eventsift_backend.settings import Settings
from eventsift_backend.status.notices import explain_missing_score, list_notices
from eventsift_backend.storage.disk_space import check_disk_space
from eventsift_backend.storage.heartbeat import NO_WORKER_MESSAGE, count_live_processes
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_statistics import DisagreementRecord, ProjectStatistics, QueuedTask
from eventsift_backend.storage.project_store import ProjectStore, list_project_stores
from eventsift_backend.storage.round_record import RoundRecord

_MIN_EXAMPLES_PER_LABEL = 10
_MAX_LIST_LENGTH = 50
_QUEUE_PREVIEW_LENGTH = 10
_STEP_FIELDS = {"completed_steps", "total_steps"}
_FORECAST_TASK_COUNTS = (100, 500)


def build_report(settings: Settings, runner_error: str | None = None) -> Json:
    """Describe the backend and each project in the MODEL_DIR of `settings`. `runner_error` is listed as a problem."""
    worker_count = count_live_processes(settings.model_dir, "worker") if settings.redis_url else None
    problems = [runner_error, NO_WORKER_MESSAGE if worker_count == 0 else None, check_disk_space(settings.model_dir)]
    projects = []
    for store in list_project_stores(settings.model_dir):
        try:
            projects.append(_describe_project(store, settings.label_studio_link or settings.label_studio_url))
        except StoreError as error:
            problems.append(str(error))
    projects.sort(key=lambda project: (not project["connected"], project["id"]))
    return {"problems": list(filter(None, problems)), "workers": worker_count, "projects": projects}


def _describe_project(store: ProjectStore, label_studio_url: str) -> Json:
    state, statistics = store.load_state(), store.load_statistics()
    url, agreement = f"{label_studio_url}/projects/{store.project_id}/data", statistics.agreement
    serving, restorable = next(reversed(state.promoted_rounds), None), store.list_restorable_rounds(state)
    predicted_count, suggested_count = state.queue_item_counts
    label_errors = statistics.rank_label_errors(_MAX_LIST_LENGTH, store.load_dismissed_keys())
    activity, plan = store.activity.read(), state.consolidation
    # Read twice, because the worker may just have finished.
    worker_died = activity is not None and not store.is_locked() and store.activity.read() == activity

    def describe_task(item: QueuedTask | DisagreementRecord) -> Json:
        return item.to_json() | {"url": f"{url}?task={item.task_id}"}

    def describe_round(record: RoundRecord) -> Json:
        estimates = {name: {"value": e.value, "low": e.low, "high": e.high} for name, e in record.estimates.items()}
        flags = {"in_use": record is serving, "kept": record.number in restorable}
        return record.to_json(exclude={"scores", "estimates"}) | {"estimates": estimates} | flags

    def describe_agreement(labels: dict[str, tuple[float, int]]) -> list[Json]:
        rows = sorted(labels.items(), key=lambda row: row[1])
        return [{"name": name, "f1": f1, "items": count} for name, (f1, count) in rows]

    return {
        "id": store.project_id,
        "key": store.key,
        "title": statistics.title or f"Project {store.project_id}",
        "url": url,
        "connected": state.connected,
        "now": {
            "activity": activity.to_json() if activity and not worker_died else None,
            "error": activity.describe_interruption() if activity and worker_died else state.current_error,
            "failures": [failure.to_json() for failure in reversed(state.failures)],
            "labelled": statistics.labelled_count,
            "unlabelled": statistics.unlabelled_count,
            "waiting_changes": statistics.pending_change_count,
            "train_every": statistics.train_every,
            "queue_left": statistics.queue_remaining_count,
        },
        "consolidation": plan and store.get_consolidation_files(plan).load_progress().to_json(include=_STEP_FIELDS),
        "notices": list_notices(store, state),
        "model": serving and describe_round(serving),
        "too_few": explain_missing_score(serving, state.held_out_share),
        "forecast": _describe_forecast(state),
        "event_types": _describe_labels(statistics, serving, "event", "trigger"),
        "roles": _describe_labels(statistics, serving, "role", "attached"),
        "pre_annotations": statistics.suggestion_outcomes,
        "withheld": {"predicted": predicted_count, "withheld": predicted_count - suggested_count},
        "seconds": {kind: {"median": median, "tasks": n} for kind, (median, n) in statistics.lead_times.items()},
        "upcoming": list(map(describe_task, statistics.queue_preview[:_QUEUE_PREVIEW_LENGTH])),
        "label_errors": {
            "judged": len(statistics.audit_results),
            "can_check": statistics.can_audit,
            "check_requested": store.requests.has_audit(),
            "likeliest": [describe_task(record) | {"key": record.key} for record in label_errors],
        },
        "agreement": {
            "tasks": agreement.task_count,
            "event_types": describe_agreement(agreement.event_types),
            "roles": describe_agreement(agreement.roles),
            "disagreements": list(map(describe_task, agreement.disagreements[:_MAX_LIST_LENGTH])),
        },
        "repairs": _group_warnings(state, url),
        "versions": list(map(describe_round, state.rounds)),
        "rolling_back_to": store.requests.get_rollback_round(),
    }


def _describe_forecast(state: ProjectState) -> Json | None:
    rounds = state.promoted_rounds
    if not rounds or "quality" not in rounds[-1].estimates:
        return None
    summaries = [RoundSummary(r.training_task_count, r.training_event_count, r.quality_gain) for r in rounds]
    # Later consolidations recover what quick rounds lose, but the gain of the first is not due to more labels.
    if first_index := next((index for index, record in enumerate(rounds) if record.is_consolidation), None):
        summaries[first_index] = summaries[first_index]._replace(gain=0)
    if (forecast := forecast_quality(summaries, rounds[-1].estimates["quality"])) is None:
        return None
    training_share = 1 - state.held_out_share
    gains = {str(count): round(forecast.predict_gain(count * training_share), 1) for count in _FORECAST_TASK_COUNTS}
    return {"gains": gains, "trained_share": training_share, "stop": forecast.is_plateau}


def _describe_labels(statistics: ProjectStatistics, serving: RoundRecord | None, kind: str, measure: str) -> list[Json]:
    """The labels with the fewest training examples come first."""
    scores = serving.scores[measure]["by_type"] if serving and serving.scores else {}
    task_count = serving.held_out_task_count if serving and serving.has_score else 0
    rows = []
    for name, count in sorted(statistics.example_counts.get(kind, {}).items(), key=lambda row: (row[1], row[0])):
        matches = scores.get(name, {"gold": 0, "predicted": 0})
        has_score = has_enough_evidence(task_count, matches["gold"])
        rows.append(
            {
                "name": name,
                "examples": count,
                "starved": count < _MIN_EXAMPLES_PER_LABEL,
                "held_out": matches["gold"],
                "precision": matches["precision"] if has_score and matches["predicted"] else None,
                "recall": matches["recall"] if has_score else None,
            }
        )
    return rows


def _group_warnings(state: ProjectState, url: str) -> list[Json]:
    task_ids_by_message: dict[str, list[int]] = defaultdict(list)
    for task_id, messages in state.task_warnings.items():
        for message in dict.fromkeys(messages):
            task_ids_by_message[message].append(task_id)
    return [
        {
            "note": message,
            "count": len(task_ids),
            "tasks": [{"task": n, "url": f"{url}?task={n}"} for n in sorted(task_ids)[-_MAX_LIST_LENGTH:]],
        }
        for message, task_ids in sorted(task_ids_by_message.items(), key=lambda row: -len(row[1]))
    ]
