"""Scoring one pool on several workers."""

import threading

import pytest

from backend_fixtures import add_round
from eventsift.selection import mblp_sampling
from eventsift.selection.registry import select_texts
from eventsift_backend.jobs.distributed_scoring import create_distributed_scorer, score_pending_chunks
from eventsift_backend.storage.model_cache import ModelCache
from samples import NEWS


@pytest.mark.parametrize("strategy", ["mblp", "mblp:screen=on"])
def test_distributed_scoring_matches_local_selection(backend, model_directory, monkeypatch, strategy):
    add_round(backend.store, model_directory)
    chunk_texts, score_chunk = mblp_sampling.chunk_texts, mblp_sampling.score_chunk
    thread_ids, workers = [], []
    monkeypatch.setattr(mblp_sampling, "chunk_texts", lambda texts, size=None: chunk_texts(texts, 1000))
    model = ModelCache(1).get_model(backend.store, backend.store.load_state())
    pool = [document.text for document in NEWS]
    expected_picks = select_texts(pool, 10, model.extractor, strategy)
    monkeypatch.setattr(
        mblp_sampling, "score_chunk", lambda *args: thread_ids.append(threading.get_ident()) or score_chunk(*args)
    )
    worker_cache = ModelCache(1)
    worker_cache.get_model(backend.store, backend.store.load_state())

    def start_worker():
        workers.append(threading.Thread(target=score_pending_chunks, args=(backend.store, worker_cache)))
        workers[-1].start()

    assert (
        select_texts(
            pool,
            10,
            model.extractor,
            strategy,
            chunk_scorer=create_distributed_scorer(backend.store, model, start_worker),
        )
        == expected_picks
    )
    for worker in workers:
        worker.join()
    assert len(set(thread_ids)) > 1 and not list(backend.store.scoring_directory.iterdir())
