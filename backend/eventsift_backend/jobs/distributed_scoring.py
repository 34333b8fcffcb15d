"""Pool scoring on several workers. Chunks are files in MODEL_DIR, and a worker claims one with a file lock.

A chunk's scores do not depend on the worker, so neither does the selection.
"""

import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from safetensors.numpy import load_file, save_file

from eventsift.data.schema import Schema
from eventsift.selection.base import Arrays, ChunkScorer
from eventsift.utils.atomic_write import write_file_atomically
from eventsift_backend.storage.model_cache import LoadedModel, ModelCache
from eventsift_backend.storage.project_store import ProjectStore

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

_MIN_CHUNKS = 3  # fewer are done before another worker has loaded the model
_CHUNK_TIMEOUT_SECONDS = 120


def create_distributed_scorer(
    store: ProjectStore, model: LoadedModel, notify_workers: Callable[[], None]
) -> ChunkScorer:
    """Return a scorer for `model` that writes its chunks to `store` and then calls `notify_workers`."""
    from eventsift.selection.mblp_sampling import score_chunk

    extractor, model_name = model.extractor, model.directory and model.directory.name
    assert extractor is not None

    def score_chunks(chunks: Iterable[list[str]], stage: str, parameters: Arrays) -> Iterator[Arrays]:
        chunks = iter(chunks)
        first_chunks = list(islice(chunks, _MIN_CHUNKS))
        if len(first_chunks) < _MIN_CHUNKS:
            yield from (score_chunk(extractor, chunk, stage, parameters) for chunk in first_chunks)
            return
        directory = store.scoring_directory / uuid.uuid4().hex
        directory.mkdir(parents=True)
        try:
            save_file(parameters, directory / "parameters")
            for index, chunk in enumerate(chain(first_chunks, chunks)):
                (directory / f"{index:06}.texts").write_text(json.dumps(chunk))
            with write_file_atomically(directory / "job.json", durable=False) as stream:
                json.dump({"model": model_name, "schema": extractor.schema.to_json(), "stage": stage}, stream)
            notify_workers()
            _score_unclaimed_chunks(extractor, directory, stage)
            for path in sorted(directory.glob("*.texts")):
                # A dead worker's lock is free. A hung worker's chunk is scored here after the timeout.
                with suppress(Timeout), FileLock(f"{path}.lock", timeout=_CHUNK_TIMEOUT_SECONDS):
                    pass
                if path.with_suffix(".scores").exists():
                    yield load_file(path.with_suffix(".scores"))
                else:
                    yield score_chunk(extractor, json.loads(path.read_text()), stage, parameters)
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    return score_chunks


def _score_unclaimed_chunks(extractor: "Extractor", directory: Path, stage: str) -> None:
    from eventsift.selection.mblp_sampling import score_chunk

    parameters = load_file(directory / "parameters")
    for path in sorted(directory.glob("*.texts")):
        with suppress(Timeout), FileLock(f"{path}.lock", timeout=0):
            if not path.with_suffix(".scores").exists():
                scores = score_chunk(extractor, json.loads(path.read_text()), stage, parameters)
                save_file(scores, path.with_suffix(".partial"))
                path.with_suffix(".partial").rename(path.with_suffix(".scores"))


def score_pending_chunks(store: ProjectStore, model_cache: ModelCache) -> None:
    """Score the unclaimed chunks in `store`. Their owner deletes the directory as soon as it is done."""
    for job_path in store.scoring_directory.glob("*/job.json"):
        with suppress(FileNotFoundError):
            job = json.loads(job_path.read_text())
            extractor, directory, _ = model_cache.get_model(store, store.load_state(), Schema.from_json(job["schema"]))
            if extractor and directory and directory.name == job["model"]:
                _score_unclaimed_chunks(extractor, job_path.parent, job["stage"])
