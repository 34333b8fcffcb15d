"""Each equation of Shen et al. (2021), on small cases with closed-form results."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from eventsift import Schema
from eventsift.modeling.layers import NO_LABEL, compute_multi_head_attention
from eventsift.modeling.link_classifier import ContextAttention, PairScores
from eventsift.modeling.losses import _compute_link_losses
from eventsift.modeling.mblp import (
    MBLP,
    LossPredictor,
    SelectedMemory,
    compute_importance,
    compute_mblp_losses,
    compute_ranking_loss,
)
from eventsift.modeling.span_classifier import SpanClassifier, SpanTypeScores

LN3 = math.log(3)
CLASSES = [NO_LABEL, ("event", "A")]


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


def zero_parameters(module):
    for weight in module.parameters():
        nn.init.zeros_(weight)
    return module


def is_close(tensor, *expected):
    return tensor.flatten().tolist() == pytest.approx(list(expected), abs=1e-4)


def test_eq1_classifies_each_word_by_softmax_of_an_affine_map():
    classifier = zero_parameters(SpanClassifier(CLASSES[1:], width=2))
    classifier.classes.weight[1] = torch.tensor([LN3, 0.0])
    words = torch.tensor([[[1.0, 5.0], [-1.0, 5.0]]])
    scores = classifier(words, torch.ones(1, 2, dtype=torch.bool), 2, torch.tensor([False]))
    assert is_close(scores.word_logits.softmax(-1), 0.25, 0.75, 0.75, 0.25)
    # With no boundary terms, a span's logit is the log probability that all its words are inside.
    assert is_close(scores.span_logits[0, 0].exp(), 0.75, 0.75 * 0.25)


def test_co_occurring_types_have_independent_confidences():
    """Two types on one span share the softmax, so a third type can exceed both."""
    softmax, per_type = torch.tensor([[[0.3, 0.3, 0.4]]]), [0.6, 0.55, 0.4]
    for multi_label, expected in ((0.6, per_type), (0.05, [0.6, 0, 0])):
        type_scores = SpanTypeScores(
            torch.ones(1, 1), softmax.log(), torch.tensor([[[multi_label, *per_type]]]).logit()
        )
        assert is_close(type_scores.compute_confidences(), *expected)


def test_attention_weights_values_by_scaled_dot_products_and_ignores_padding():
    keys = torch.tensor([[LN3, 0, 0, 0], [0, 0, 0, 0], [9, 0, 0, 0]])
    values = torch.tensor([[4.0], [8.0], [100.0]]).expand(3, 4)
    query = torch.tensor([[2.0, 0, 0, 0]])  # 2 ln 3 / sqrt(4) = ln 3, so the weights are 3/4 and 1/4
    assert is_close(compute_multi_head_attention(query, keys, values, 1, torch.tensor([True, True, False])), 5, 5, 5, 5)


def test_eq2_queries_the_sentence_with_trigger_and_candidate_together():
    context = zero_parameters(ContextAttention(word_width=1, mention_width=1))
    context.keys_values.weight[[0, 128]] = 1  # the first head's key and value are the word's one feature
    context.queries.weight[[0, 128]] = math.sqrt(32)  # its query is the trigger's feature plus the candidate's
    words, mentions = torch.tensor([[[1.0], [0.0]]]), torch.tensor([[[LN3], [0.0]]])
    first = torch.tensor([0])
    actual = context(words, torch.ones(1, 2, dtype=torch.bool), mentions, first, first, torch.zeros(1, 2, 2))
    assert is_close(actual[0, :, 0], 9 / 10, 3 / 4)


def test_eq3_scores_each_role_of_a_pair_by_cross_entropy():
    zero = torch.zeros(2, dtype=torch.long)
    pairs = PairScores(zero, zero, zero, torch.tensor([0, 1]), torch.zeros(2, 1), torch.tensor([[0, 0], [LN3, LN3]]))
    mentions = SimpleNamespace(mask=torch.ones(1, 2), find_slots=lambda rows, first, last: first)
    second_fills_role_0 = torch.tensor([[0, 0, 0, 0, 1, 1, 0]])
    losses = _compute_link_losses(pairs, mentions, second_fills_role_0, torch.tensor([[False, False]]))
    assert is_close(losses, 2 * math.log(2), -math.log(0.75) - math.log(0.25))
    losses = _compute_link_losses(pairs, mentions, second_fills_role_0, torch.tensor([[False, True]]))
    assert is_close(losses, math.log(2), -math.log(0.75)), "an unannotated role is not a negative"


def test_eq4_gates_each_sample_into_the_memory_in_order():
    memory = zero_parameters(SelectedMemory(CLASSES, word_width=1, width=1, head_count=1))
    memory.key_value.weight += 1  # f is the mean of a sample's words
    memory.write.weight += 2
    memory.gate.bias -= LN3  # g = 1/4
    words, mask = torch.tensor([[[2.0], [6.0]], [[8.0], [99.0]]]), torch.tensor([[True, True], [True, False]])
    start = torch.tensor([[0.0], [16.0]])
    assert is_close(memory(start, words[:1], mask[:1]), 2, 14)  # 1/4 * 2 * 4 + 3/4 * M
    assert is_close(memory(start, words, mask), 5.5, 14.5)  # 1/4 * 2 * 8 + 3/4 * previous result


def test_eq5_attends_to_the_memory_with_the_prediction_as_query():
    predictor = zero_parameters(LossPredictor(CLASSES, hidden_width=1, width=1, head_count=1))
    for layer in (predictor.from_hidden, predictor.key_value, predictor.output):
        layer.weight += 1
    predictor.from_classes.weight[1] = 8
    loss = predictor(
        *predictor.project_inputs(torch.tensor([[LN3]]), torch.tensor([[0.5, 0.5]])), torch.tensor([[1.0], [0.0]])
    )
    # h = ln 3, P gives 4, and the memory 3/4. At this size GELU changes nothing.
    assert is_close(loss, math.log1p(math.exp(LN3 + 4 + 0.75)))


def test_eq7_sums_increases_in_order_of_true_loss_within_each_group():
    true, predicted = torch.tensor([3.0, 1, 2, 5, 4]), torch.tensor([1.0, 2, 4, 10, 10.5])
    assert is_close(compute_ranking_loss(predicted, true, torch.tensor([0, 0, 0, 1, 1])), 3 + 0.5)


def test_eq6_and_the_internal_and_external_ranking_losses():
    losses = compute_mblp_losses(torch.tensor([1.0, 2, 4]), torch.tensor([3.0, 2, 1]), torch.tensor([0, 0, 1]), 2)
    assert is_close(torch.stack([losses.squared_error, losses.internal, losses.external]), 4 + 0 + 9, 1, 4 - 1.5)


def test_importance_is_the_mean_of_the_ten_largest_losses():
    losses, sample = torch.cat([torch.arange(12.0), torch.tensor([1.0, 2])]), torch.tensor([0] * 12 + [2, 2])
    assert is_close(compute_importance(losses, sample, 3), 6.5, 0, 1.5)


def test_losses_are_balanced_by_log_k_and_the_memory_has_the_papers_width():
    mblp = MBLP(Schema(("A", "B", "C"), ("r",)), word_width=8)
    assert is_close(mblp.balance_losses([torch.ones(1), torch.ones(1)]), 1 / math.log(4), 1 / math.log(2))
    assert [tuple(matrix.shape) for matrix in mblp.get_initial_memory()] == [(4, 256), (2, 256)]
