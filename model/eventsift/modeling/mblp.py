"""Memory-based loss prediction (Shen et al. 2021): Eq. 4 to 7.

A *local prediction* is one word's trigger class or one pair's roles. Local predictions are flattened to rows, each
with the index of its sample. No gradient flows from this module into the event network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventsift.data.document import Label
from eventsift.data.schema import Schema
from eventsift.modeling.layers import HIDDEN_SIZE, NO_LABEL, LabelLinear, compute_multi_head_attention
from eventsift.modeling.network import NetworkOutput
from eventsift.preprocessing.batching import Batch

MEMORY_WIDTH = 256
TOP_LOSS_COUNT = 10
"""The paper's d_M and m."""

_HEAD_COUNT = 4


class LocalPredictions(NamedTuple):
    hidden: Tensor  # (rows, width): h of Eq. 5
    probabilities: Tensor  # (rows, K): P of Eq. 5, NA first
    sample_indices: Tensor  # (rows,)


def extract_local_predictions(output: NetworkOutput, batch: Batch) -> tuple[LocalPredictions, LocalPredictions]:
    """Return the local predictions in `output` for the trigger subtask and for the argument subtask."""
    core = batch.core_mask
    word_probabilities = output.trigger_scores.word_logits.detach()[core].softmax(-1)
    roles = output.arguments.logits.detach().sigmoid()
    role_probabilities = torch.cat([(1 - roles).prod(-1, keepdim=True), roles], -1)
    return (
        LocalPredictions(output.words.detach()[core], word_probabilities, core.nonzero()[:, 0]),
        LocalPredictions(output.arguments.hidden.detach(), role_probabilities, output.arguments.rows),
    )


class SelectedMemory(nn.Module):
    """The selected memory module (SMM) of one subtask: a K x d_M matrix with a learned initial state."""

    def __init__(
        self, classes: Sequence[Label], word_width: int, width: int = MEMORY_WIDTH, head_count: int = _HEAD_COUNT
    ) -> None:
        super().__init__()
        self.head_count = head_count
        self.initial = LabelLinear(classes, width, init_std=0.5)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(word_width, width, bias=False)
        self.write = nn.Linear(width, width, bias=False)  # W^M
        self.gate = nn.Linear(2 * width, 1)  # W^g, b^g
        nn.init.constant_(self.gate.bias, -2.0)

    def forward(self, memory: Tensor, words: Tensor, word_mask: Tensor) -> Tensor:
        """Write the samples `words` (B, N, H) to `memory` (K, d_M), in order, by Eq. 4.

        Every sample attends to the input `memory`, so the B gated updates have a closed form.
        """
        projected = self.key_value(words)
        # f: (B, K, d_M)
        features = compute_multi_head_attention(self.query(memory), projected, projected, self.head_count, word_mask)
        gates = self.gate(torch.cat([features, memory.expand_as(features)], -1))  # (B, K, 1)
        log_retention = functional.logsigmoid(-gates)
        later_retention = (log_retention.sum(0) - log_retention.cumsum(0)).exp()
        update = self.write((gates.sigmoid() * later_retention * features).sum(0))
        return update + log_retention.sum(0).exp() * memory


class LossPredictor(nn.Module):
    """F of Eq. 5, for one subtask. It predicts losses that are already balanced by log K."""

    def __init__(
        self, classes: Sequence[Label], hidden_width: int, width: int = MEMORY_WIDTH, head_count: int = _HEAD_COUNT
    ) -> None:
        super().__init__()
        self.head_count = head_count
        self.log_class_count = math.log(max(len(classes), 2))
        self.from_hidden = nn.Linear(hidden_width, width)
        self.from_classes = LabelLinear(classes, width, init_std=0.1)
        self.from_doubt = nn.Linear(3, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, 1)
        nn.init.constant_(self.output.bias, -3.0)

    def project_inputs(self, hidden: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """Return the query and the memory-independent terms in h (`hidden`) and P, each (rows, d_M)."""
        query = self.from_hidden(hidden)
        entropy = torch.special.entr(probabilities).sum(-1) / self.log_class_count
        uncertainty = torch.stack([entropy, entropy.sqrt(), 1 - probabilities.amax(-1)], -1)
        return query, query + probabilities @ self.from_classes.weight + self.from_doubt(4 * uncertainty)

    def forward(self, query: Tensor, local_terms: Tensor, memory: Tensor) -> Tensor:
        keys, values = self.key_value(memory).chunk(2, -1)
        memory_terms = compute_multi_head_attention(query, keys, values, self.head_count)  # h_M: (rows, d_M)
        return functional.softplus(self.output(functional.gelu(local_terms + memory_terms)).squeeze(-1))

    def predict_losses(self, hidden: Tensor, probabilities: Tensor, memory: Tensor) -> Tensor:
        return self(*self.project_inputs(hidden, probabilities), memory)


class MBLP(nn.Module):
    """A memory and a loss predictor for each of the two subtasks: triggers, then arguments."""

    def __init__(self, schema: Schema, word_width: int) -> None:
        super().__init__()
        subtasks = [
            ([NO_LABEL, *schema.get_labels("event")], word_width),
            ([NO_LABEL, *schema.get_labels("role")], HIDDEN_SIZE),
        ]
        self.memories = [SelectedMemory(classes, word_width) for classes, _ in subtasks]
        self.predictors = [LossPredictor(classes, width) for classes, width in subtasks]
        self.parts = nn.ModuleList([*self.memories, *self.predictors])

    def get_initial_memory(self) -> list[Tensor]:
        return [memory.initial.weight for memory in self.memories]

    def update_memory(self, state: Sequence[Tensor], words: Tensor, word_mask: Tensor) -> list[Tensor]:
        return [memory(matrix, words, word_mask) for memory, matrix in zip(self.memories, state, strict=True)]

    def forward(self, predictions: Sequence[LocalPredictions], state: Sequence[Tensor]) -> Tensor:
        """Predict the balanced loss of all `predictions`, concatenated by subtask, given the memory `state`."""
        subtasks = zip(self.predictors, predictions, state, strict=True)
        return torch.cat([predictor.predict_losses(*rows[:2], memory) for predictor, rows, memory in subtasks])

    def balance_losses(self, losses: Sequence[Tensor]) -> Tensor:
        """Divide each subtask's true `losses` by its log K, and concatenate them."""
        subtasks = zip(self.predictors, losses, strict=True)
        return torch.cat([loss.detach() / predictor.log_class_count for predictor, loss in subtasks])


def _sort_within_samples(losses: Tensor, sample_indices: Tensor) -> Tensor:
    """Return the order that groups rows by sample, each sample's largest loss first."""
    by_loss = losses.argsort(descending=True, stable=True)
    return by_loss[sample_indices[by_loss].argsort(stable=True)]


def compute_importance(
    losses: Tensor, sample_indices: Tensor, sample_count: int, top_count: int | None = TOP_LOSS_COUNT
) -> Tensor:
    """Inter-exter ranking: return each sample's mean of its `top_count` largest `losses`, or of all if None."""
    top_count = top_count or max(len(losses), 1)
    order = _sort_within_samples(losses, sample_indices)
    counts = torch.bincount(sample_indices, minlength=sample_count)
    rank = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[sample_indices[order]]
    selected = order[rank < top_count]
    sums = losses.new_zeros(sample_count).index_add(0, sample_indices[selected], losses[selected])
    return sums / counts.clamp(1, top_count)


def compute_ranking_loss(predicted: Tensor, true: Tensor, group: Tensor) -> Tensor:
    """Eq. 7: within each `group`, sorted by descending `true` loss, sum every increase in `predicted` loss."""
    order = _sort_within_samples(true, group)
    return (predicted[order].diff().relu() * (group[order].diff() == 0)).sum()


@dataclass(frozen=True)
class MblpLosses:
    squared_error: Tensor  # Eq. 6
    internal: Tensor  # Eq. 7
    external: Tensor  # Eq. 7, between samples

    def compute_total(self) -> Tensor:
        return self.squared_error + self.internal + self.external


def compute_mblp_losses(
    predicted: Tensor, true: Tensor, sample_indices: Tensor, sample_count: int, top_count: int = TOP_LOSS_COUNT
) -> MblpLosses:
    predicted_importance = compute_importance(predicted, sample_indices, sample_count, top_count)
    true_importance = compute_importance(true, sample_indices, sample_count, top_count)
    return MblpLosses(
        (predicted - true).square().sum(),
        compute_ranking_loss(predicted, true, sample_indices),
        compute_ranking_loss(predicted_importance, true_importance, sample_indices.new_zeros(sample_count)),
    )
