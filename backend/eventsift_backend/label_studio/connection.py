"""Our connection to a project, and the project settings that we change."""

from collections.abc import Mapping
from typing import Any

from eventsift_backend.errors import LabelStudioError
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.predictions import is_own_version

UNCERTAINTY_SAMPLING = "Uncertainty sampling"
_MANAGED_SETTINGS = ("sampling", "model_version", "show_collab_predictions")


def find_connection(client: LabelStudioClient, project_id: int, version_prefix: str) -> Json | None:
    """Return the connection whose /setup reply starts with `version_prefix`."""

    def find_own(connections: list[Json]) -> Json | None:
        return next((row for row in connections if (row["model_version"] or "").startswith(version_prefix)), None)

    connections = client.list_connections(project_id)
    if connections and not find_own(connections):
        # The last resort, as it writes: on SQLite, an import that collides with a write loses its annotations.
        connections = client.refresh_connections(project_id)
    # With auto_update off, which only the API can set, Label Studio does not store the reply.
    is_only_candidate = len(connections) == 1 and not connections[0]["auto_update"]
    return connections[0] if is_only_candidate else find_own(connections)


def get_original_settings(project: Json, connection: Json, stored: Json | None) -> Json:
    """Return the managed settings that `project` had before `connection` was made.

    `stored` are those of an earlier connection whose state was lost. They replace the values that it left behind.
    """
    settings, stored = {name: project[name] for name in _MANAGED_SETTINGS}, stored or {}
    # Label Studio has already replaced an empty model version by the connection's title.
    version = settings["model_version"]
    if not version or version == connection["title"] or is_own_version(version):
        settings["model_version"] = stored.get("model_version", "")
    if settings["sampling"] == UNCERTAINTY_SAMPLING:
        settings["sampling"] = stored.get("sampling", UNCERTAINTY_SAMPLING)
    settings["show_collab_predictions"] = stored.get("show_collab_predictions", settings["show_collab_predictions"])
    return settings


def restore_project_settings(
    client: LabelStudioClient, project: Json, original: Mapping[str, Any], connection_title: str
) -> None:
    """Set the `original` values, except where a user has since chosen a value that is not ours."""
    if project["sampling"] == UNCERTAINTY_SAMPLING:
        apply_project_settings(client, project, {"sampling": original["sampling"]})
    version = project["model_version"]
    if not version or is_own_version(version) or version == connection_title:
        try:
            apply_project_settings(client, project, {"model_version": original["model_version"]})
        except LabelStudioError as error:
            if error.status != 400:  # 400: that version's predictions were deleted
                raise
            apply_project_settings(client, project, {"model_version": ""})
    if not original["show_collab_predictions"]:
        apply_project_settings(client, project, {"show_collab_predictions": False})


def apply_project_settings(client: LabelStudioClient, project: Json, settings: Json) -> None:
    """Write those of `settings` that differ, to Label Studio and to `project`."""
    # Each PATCH causes a PROJECT_UPDATED webhook, so one that changes nothing would loop.
    if changes := {name: value for name, value in settings.items() if (project[name] or "") != (value or "")}:
        client.update_project(project["id"], changes)
        project.update(changes)
