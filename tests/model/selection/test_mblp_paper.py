"""Selection by MBLP and the baselines, against Shen et al. (2021)."""

import numpy as np
import pytest
import torch

from eventsift import Extractor
from eventsift.modeling.hardware import Hardware
from eventsift.modeling.mblp import MBLP
from eventsift.selection.base import SelectionRequest
from eventsift.selection.baselines import predict_losses
from eventsift.selection.mblp_paper import select_by_mblp
from samples import NEWS

POOL = [document.text for document in NEWS[200:]]


@pytest.fixture
def fp32_extractor(model_directory):
    return Extractor.load(model_directory, Hardware(torch.device("cpu")))


def select_in_pool_order(extractor, texts, count):
    return select_by_mblp(SelectionRequest(extractor, texts, count, {"m": "10"}, np.random.default_rng(0)))


def test_most_important_text_of_each_batch_is_picked(fp32_extractor, monkeypatch):
    monkeypatch.setattr(MBLP, "update_memory", lambda self, state, *_: state)
    losses = np.array(list(predict_losses(fp32_extractor, POOL, 10)))
    expected = losses[:12].reshape(3, 4).argmax(1) + np.array([0, 4, 8])
    assert [pick.pool_index for pick in select_in_pool_order(fp32_extractor, POOL[:12], 3)] == list(expected)
    (pick,) = select_in_pool_order(fp32_extractor, POOL, 1)
    assert pick[:2] == (losses.argmax(), pytest.approx(losses.max(), rel=1e-4))


def test_memory_changes_every_importance_except_the_first(fp32_extractor, monkeypatch):
    with_memory = select_in_pool_order(fp32_extractor, POOL, 30)
    monkeypatch.setattr(MBLP, "update_memory", lambda self, state, *_: state)
    pairs = zip(with_memory, select_in_pool_order(fp32_extractor, POOL, 30), strict=True)
    assert [left == right for left, right in pairs] == [True] + [False] * 29
