"""Free space on MODEL_DIR's disk. Label Studio's database may share the disk, so a round never fills it."""

import shutil
from pathlib import Path

from eventsift_backend.errors import StoreError
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore

RESERVED_BYTES = 200 * 2**20


def check_disk_space(directory: Path, required_bytes: int = 0) -> str | None:
    """Return an error message if the disk of `directory` lacks `required_bytes` plus the reserve."""
    required_bytes += RESERVED_BYTES
    if (free_bytes := shutil.disk_usage(directory).free) >= required_bytes:
        return None
    return (
        f"The disk of MODEL_DIR has {free_bytes // 2**20} MB free, and a round needs {required_bytes // 2**20} MB. "
        "Free some space. The last model serves meanwhile."
    )


def _check_space_for_model(store: ProjectStore, state: ProjectState) -> str | None:
    directories = [store.get_model_directory(record.number) for record in state.promoted_rounds[-1:]]
    model_bytes = sum(path.stat().st_size for directory in directories for path in directory.rglob("*"))
    return check_disk_space(store.directory, model_bytes)


def require_disk_space(store: ProjectStore, state: ProjectState) -> None:
    """Raise StoreError unless `store` has space for one more model of the size of the serving one in `state`."""
    if message := _check_space_for_model(store, state):
        raise StoreError(message)


def ensure_disk_space(store: ProjectStore, state: ProjectState) -> None:
    """Make space for one more model in `store`, deleting older ones if necessary. Raise StoreError if that fails."""
    if _check_space_for_model(store, state):
        store.prune(state, model_count=1)
    require_disk_space(store, state)
