"""The default strategy."""

import numpy as np
import pytest
import torch

from eventsift.selection import mblp_sampling
from eventsift.selection.base import SelectionRequest
from eventsift.selection.registry import select_texts
from samples import NEWS

POOL = [document.text for document in NEWS[200:]]
EMPTY_TEXTS = [f"The weather on day {day} was mild and dry." for day in range(400)]


def select_indices(*arguments, **keywords):
    return [pick.pool_index for pick in select_texts(*arguments, **keywords)]


@pytest.fixture
def scored_texts(monkeypatch):
    """Record the texts that the full model scores, with a small initial sample."""
    texts, compute_profiles = [], mblp_sampling.compute_profiles
    monkeypatch.setattr(mblp_sampling, "_CHUNK_BYTES", 3000)
    monkeypatch.setattr(
        mblp_sampling, "compute_profiles", lambda *args: texts.extend(args[1]) or compute_profiles(*args)
    )
    return texts


def test_near_duplicates_and_fragments_do_not_dominate_the_picks(extractor):
    best = POOL[select_indices(POOL, 1, extractor)[0]]
    near_duplicates = [f"{best} ({index})" for index in range(40)]
    fragments = [f"Fig. {index}" for index in range(100)]
    pool = POOL + near_duplicates + fragments
    selected = [pool[index] for index in select_indices(pool, 10, extractor)]
    assert max(sum(text in group for text in selected) for group in (near_duplicates, fragments)) <= 1


def test_whole_pool_is_ordered_with_events_first(extractor):
    order = select_indices(POOL + EMPTY_TEXTS[:120], 240, extractor)
    assert sum(index < len(POOL) for index in order[:80]) > 75


def test_batches_grow_until_they_hold_events(extractor, scored_texts):
    select_indices(POOL, 10, extractor)
    assert len(scored_texts) <= 60
    scored_texts.clear()
    assert max(select_indices(POOL + EMPTY_TEXTS, 10, extractor)) < len(POOL)
    assert 120 < len(scored_texts) < 400


def test_draws_follow_a_power_of_the_weights():
    rng = np.random.default_rng(0)
    draws = [mblp_sampling.add_sampling_noise(np.array([1, 9]), 0.5, rng).argmax() for _ in range(4000)]
    assert np.mean(draws) == pytest.approx(0.75, abs=0.03)


def test_draw_is_nearly_uniform_only_if_most_sentences_have_events(extractor):
    def estimate_power(texts):
        with torch.inference_mode():
            densities = [
                profile.estimate_event_density() for profile in mblp_sampling.compute_profiles(extractor, texts)
            ]
        return mblp_sampling.compute_power(np.mean(densities))

    assert estimate_power([document.text for document in NEWS[:40] if document.events]) == 0.5
    assert estimate_power([" ".join([text, *EMPTY_TEXTS[:20]]) for text in POOL[:3]]) > 1


def test_stored_text_changes_the_predicted_losses(extractor):
    request = SelectionRequest(extractor, POOL, 1, {"effort": "on"}, np.random.default_rng(0))
    memory = mblp_sampling.SamplingMemory(request, 1)
    with torch.inference_mode():
        (profile,) = mblp_sampling.compute_profiles(extractor, POOL[:1])
        for _ in range(2):
            memory.store_candidate((POOL[0], profile))
    assert memory.picks[0].importance != memory.picks[1].importance


def test_effort_option_divides_the_importance_by_the_expected_minutes(extractor):
    def infer_seconds(text):
        on, off = (select_texts([text], 1, extractor, f"mblp:effort={value}")[0].importance for value in ("on", "off"))
        return 60 * off / on

    assert infer_seconds(EMPTY_TEXTS[0]) == pytest.approx(2 + 9 * 0.3, abs=1)
    assert infer_seconds(" ".join(POOL[:10])) > 60


def test_each_pick_has_salient_spans(extractor):
    for pick in select_texts(POOL, 5, extractor):
        assert pick.salient_spans and all(POOL[pick.pool_index][start:end].strip() for start, end in pick.salient_spans)


def test_prefilter_skips_most_texts_and_passes_those_with_events(extractor, scored_texts):
    pool = POOL + EMPTY_TEXTS
    select_indices(pool, 10, extractor, "mblp:screen=off")
    assert sorted(scored_texts) == sorted(pool)
    scored_texts.clear()
    assert max(select_indices(pool, 10, extractor, "mblp:screen=on")) < len(POOL)
    assert len(scored_texts) < 120


def test_score_chunk_rejects_an_unknown_stage(extractor):
    with pytest.raises(ValueError, match="ScoringStage"):
        mblp_sampling.score_chunk(extractor, POOL[:1], "unknown", {})
