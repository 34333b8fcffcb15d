"""The project settings that serve our queue, and what happens when a user changes them by hand."""

from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.connection import UNCERTAINTY_SAMPLING, apply_project_settings
from eventsift_backend.label_studio.predictions import is_own_version
from eventsift_backend.storage.project_state import ProjectState


def record_manual_changes(client: LabelStudioClient, project: Json, state: ProjectState) -> None:
    """Compare the settings of `project` with those that we last applied, and record the user's choices in `state`."""
    assert state.original_settings is not None
    sampling, version, applied = project["sampling"], project["model_version"] or "", state.applied_settings
    original, overrides = dict(state.original_settings), set(state.overridden_settings)
    if sampling == UNCERTAINTY_SAMPLING:
        overrides.discard("sampling")
    elif applied:
        original["sampling"] = sampling
        if applied["sampling"] == UNCERTAINTY_SAMPLING:
            overrides.add("sampling")

    is_external = bool(version) and not is_own_version(version) and version != state.connection_title
    was_changed = applied is not None and version != applied["model_version"]
    if is_external and was_changed:
        original["model_version"] = version
        overrides.add("model_version")
    elif not is_external and "model_version" in overrides:
        overrides.remove("model_version")
    elif was_changed and version and version != state.model_version:
        state.record_failure(
            f"The project's predictions were set to {version}, which has no current queue, so they were set back. "
            "Saving an Annotation settings page that was left open does this."
        )
    # Another backend predicts on demand, so its predictions cannot be copied into our queue.
    is_deferring = is_external and (
        "model_version" in overrides
        or (state.prefers_external and any(row["title"] == version for row in client.list_connections(project["id"])))
    )
    state.record_manual_settings(original, sorted(overrides), version if is_deferring else None)


def apply_expected_settings(client: LabelStudioClient, project: Json, state: ProjectState, prioritize: bool) -> None:
    """Make `project` serve our queue or, without one, call /predict. The user's choices in `state` have priority."""
    assert state.original_settings is not None
    settings: Json = {}
    if prioritize and not state.deferred_to_version and not state.overridden_settings:
        if state.published_ids:
            settings = {"sampling": UNCERTAINTY_SAMPLING, "model_version": state.model_version}
    else:
        if not state.deferred_to_version:
            settings["model_version"] = state.connection_title  # Label Studio then calls /predict for each task
        had_queue = is_own_version((state.applied_settings or project)["model_version"])
        if had_queue and project["sampling"] == UNCERTAINTY_SAMPLING:
            settings["sampling"] = state.original_settings["sampling"]
    apply_project_settings(client, project, settings)
    state.record_applied_settings(project["sampling"], project["model_version"] or "")


def resume_queue(client: LabelStudioClient, project: Json, state: ProjectState) -> None:
    """Discard the user's choices in `state`, so that `project` serves our queue again."""
    if state.deferred_to_version:
        apply_project_settings(client, project, {"model_version": state.connection_title})
    state.clear_manual_settings()
