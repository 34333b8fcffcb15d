"""Sentences that tell the project lead why the backend is holding back."""

from eventsift.evaluation.intervals import MIN_TASKS_FOR_INTERVAL, MIN_TRIGGERS_FOR_INTERVAL, has_enough_evidence
from eventsift_backend.json_types import Json
from eventsift_backend.storage.pending_requests import ACCEPT_UNREVIEWED, RESUME_QUEUE
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.storage.round_record import RoundRecord


def describe_paused_queue(state: ProjectState) -> str | None:
    if "model_version" in state.overridden_settings:
        return f"The project's predictions were set to {state.deferred_to_version} by hand, so our queue is not served."
    if state.deferred_to_version:
        return (
            f"The project keeps showing the backend {state.deferred_to_version} until our model does better on "
            "submitted tasks. Our queue is not served until then."
        )
    if state.overridden_settings and state.original_settings:
        sampling = state.original_settings["sampling"]
        return f"Task sampling was set to {sampling} by hand, so tasks are pre-annotated but not prioritized."
    return None


def list_notices(store: ProjectStore, state: ProjectState) -> list[Json]:
    """Return each notice's message, and the route and label of the button that ends it."""
    notices: list[Json] = []

    def add_notice(message: str, route: str | None = None, button: str | None = None, action: str = "") -> None:
        is_requested = bool(action) and store.requests.has_action(action)
        notices.append({"message": message, "action": route, "button": button, "requested": is_requested})

    if message := describe_paused_queue(state):
        add_notice(message, "resume-queue", "Resume the queue", RESUME_QUEUE)
    elif state.shows_external:
        add_notice("Tasks that have imported predictions show those, until our model does better on submitted tasks.")
    if unreviewed_count := len(state.unreviewed_annotation_ids):
        message = (
            f"{unreviewed_count} tasks were submitted exactly as served, including blank held-out tasks in which the "
            'model finds events. They are not trained on until they are edited. "Skipped or repaired" lists them.'
        )
        add_notice(message, "accept-unreviewed", "Train on them anyway", ACCEPT_UNREVIEWED)
    return notices if state.connected else []


def explain_missing_score(serving: RoundRecord | None, held_out_share: float) -> str | None:
    """Return why the `serving` round has no score, or None if it has one."""
    if serving is None or serving.has_score:
        return None
    event_count = serving.scores["trigger"]["gold"] if serving.scores else 0
    if has_enough_evidence(serving.held_out_task_count, event_count):
        return "The stored round has no interval. The next round computes a score from the held-out tasks."
    sentences = [
        f"Too few held-out tasks for a reliable score: {serving.held_out_task_count} count, with {event_count} events. "
        f"It takes {MIN_TRIGGERS_FOR_INTERVAL} events, in {MIN_TASKS_FOR_INTERVAL} tasks or more."
    ]
    if serving.duplicate_task_count:
        sentences.append(f"{serving.duplicate_task_count} more are near-duplicates of other labelled texts.")
    if serving.unsampled_task_count:
        sentences.append(
            f"{serving.unsampled_task_count} more were not labelled in the queue's order, so they are no random sample "
            "of the pool. Use Label All Tasks."
        )
    if held_out_share:
        sentences.append(f"{held_out_share:.0%} of the queue is held out; tasks labelled before connecting are not.")
    else:
        sentences.append("Set held_out_share above 0.")
    return " ".join(sentences)
