"""A cache of the serving models. Loading one project's model does not block another project."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from eventsift.data.schema import Schema
from eventsift.errors import CheckpointError
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

log = logging.getLogger(__name__)


class LoadedModel(NamedTuple):
    """`extractor` was loaded from `directory`. `load_errors` has the newer directories that failed to load."""

    extractor: "Extractor | None" = None
    directory: Path | None = None
    load_errors: Mapping[Path, str] = MappingProxyType({})


@dataclass
class _CacheEntry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    signature: object = None
    model: LoadedModel = field(default_factory=LoadedModel)
    adapted: "Extractor | None" = None  # `model` under the last requested schema


class ModelCache:
    """Holds the models of the `max_projects` most recently used projects."""

    def __init__(self, max_projects: int) -> None:
        self._entries = lru_cache(max_projects)(lambda key: _CacheEntry())
        self._lock = threading.Lock()

    def _get_entry(self, store: ProjectStore) -> _CacheEntry:
        with self._lock:
            return self._entries(store.key)

    def get_model(self, store: ProjectStore, state: ProjectState, schema: Schema | None = None) -> LoadedModel:
        """Return the newest promoted model of `state` that loads, adapted to `schema` if one is given."""
        if not (directories := _list_model_directories(store, state)):
            return LoadedModel()
        entry = self._get_entry(store)
        with entry.lock:
            if entry.signature != (signature := _get_signature(directories[0])):
                entry.model = _load_first_intact(directories, store.project_id)
                entry.signature, entry.adapted = signature, None
            if entry.model.extractor is None or schema is None:
                return entry.model
            if entry.adapted is None or entry.adapted.schema != schema:
                entry.adapted = entry.model.extractor.with_schema(schema)
            return entry.model._replace(extractor=entry.adapted)

    def put_model(self, store: ProjectStore, directory: Path, extractor: "Extractor") -> None:
        """Cache an `extractor` that was just saved to `directory`."""
        entry = self._get_entry(store)
        with entry.lock:
            entry.signature, entry.model = _get_signature(directory), LoadedModel(extractor, directory)
            entry.adapted = None

    def preload_model(self, store: ProjectStore, state: ProjectState) -> None:
        """Start loading the model in the background, so that a following /predict does not wait."""
        if directories := _list_model_directories(store, state):
            entry = self._get_entry(store)
            if entry.signature != _get_signature(directories[0]) and not entry.lock.locked():
                threading.Thread(target=self.get_model, args=(store, state), daemon=True).start()


def _list_model_directories(store: ProjectStore, state: ProjectState) -> list[Path]:
    """Return the candidates in order of preference. Most of the older ones have been pruned."""
    directories = [store.get_model_directory(record.number) for record in reversed(state.promoted_rounds)]
    return directories + ([Path(state.start_from)] if state.start_from else [])


def _get_signature(directory: Path) -> object:
    """Return a value that changes with the model's files, so that both damage and repair invalidate the cache."""
    try:
        return directory, sorted((path.name, path.stat().st_mtime_ns) for path in directory.iterdir())
    except OSError:
        return directory


def _load_first_intact(directories: list[Path], project_id: int) -> LoadedModel:
    from eventsift.extractor import Extractor

    load_errors: dict[Path, str] = {}
    for directory in (directories[0], *filter(Path.exists, directories[1:])):
        try:
            return LoadedModel(Extractor.load(directory), directory, load_errors)
        except CheckpointError as error:
            log.error("Project %s: %s", project_id, error)
            load_errors[directory] = str(error)
    return LoadedModel(load_errors=load_errors)
