"""The baselines of Shen et al. (2021)."""

import numpy as np
import pytest
import torch

from eventsift import Document, Extractor
from eventsift.modeling.hardware import Hardware
from eventsift.selection.baselines import compute_entropies, predict_losses
from eventsift.selection.registry import select_texts
from samples import NEWS

POOL = [document.text for document in NEWS[200:]]


@pytest.fixture
def fp32_extractor(model_directory):
    return Extractor.load(model_directory, Hardware(torch.device("cpu")))


@pytest.mark.parametrize(
    ("strategy", "score_texts", "top_count"),
    [
        ("uncertainty", compute_entropies, 10),
        ("uncertainty:m=2", compute_entropies, 2),
        ("loss-prediction", predict_losses, None),
    ],
)
def test_greedy_baselines_pick_the_highest_scores(fp32_extractor, strategy, score_texts, top_count):
    expected = np.argsort(list(score_texts(fp32_extractor, POOL, top_count)))[::-1][:5]
    assert [pick.pool_index for pick in select_texts(POOL, 5, fp32_extractor, strategy)] == list(expected)


def test_diversity_picks_the_text_farthest_from_labelled_texts(fp32_extractor):
    outlier = "Whisk two eggs with sugar until the batter is pale."
    pool = [*POOL[:20], outlier]
    assert select_texts(pool, 1, fp32_extractor, "diversity", labelled=NEWS[:200])[0].pool_index == 20
    assert (
        select_texts(pool, 1, fp32_extractor, "diversity", labelled=[*NEWS[:200], Document(outlier)])[0].pool_index
        != 20
    )


def test_event_sampling_prefers_texts_with_events_without_excluding_the_others(extractor):
    pool = [document.text for document in NEWS[200:] if document.events]
    picks = select_texts([*pool, *(f"Day {day} was dry." for day in range(400))], 60, extractor, "event-sampling")
    assert 35 < sum(pick.pool_index < len(pool) for pick in picks) < 60
