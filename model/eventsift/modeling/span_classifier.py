"""The trigger and entity heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventsift.data.document import Label
from eventsift.modeling.layers import HIDDEN_SIZE, MASKED_LOGIT, NO_LABEL, LabelLinear
from eventsift.modeling.link_classifier import MentionCandidates
from eventsift.preprocessing.corpus_statistics import MAX_SPAN_WORDS

MULTI_LABEL: Label = ("multiple", "")
_BOUNDARY_WIDTH = 32
_MULTI_LABEL_THRESHOLD = 0.15


@dataclass(frozen=True)
class SpanScores:
    word_logits: Tensor  # (B, N, 1 + K)
    span_logits: Tensor  # (B, N, W): the span from word n to word n + w is a mention
    span_mask: Tensor  # (B, N, W)


class SpanClassifier(nn.Module):
    """Detects and classifies mentions. For triggers this is C_tr of Eq. 1.

    Every word is classified, as in the paper. Spans are scored independently from their words and boundaries, so
    they may overlap and nest.
    """

    def __init__(self, labels: Sequence[Label], width: int) -> None:
        super().__init__()
        self.classes = LabelLinear([NO_LABEL, *labels], width)
        nn.init.constant_(self.classes.bias[:1], 4.0)
        self.edges = nn.Sequential(
            nn.Linear(width, HIDDEN_SIZE // 2), nn.GELU(), nn.Linear(HIDDEN_SIZE // 2, 6 + 2 * _BOUNDARY_WIDTH)
        )
        self.width_bias = nn.Parameter(torch.zeros(MAX_SPAN_WORDS))
        self.last_word = LabelLinear(labels, width, init_std=0.0)
        self.presence = LabelLinear([MULTI_LABEL, *labels], width, init_std=0.0)
        nn.init.constant_(self.presence.bias[:1], -3.0)

    def forward(self, words: Tensor, word_mask: Tensor, max_width: int, unused_mask: Tensor) -> SpanScores:
        word_count = words.shape[1]
        max_width = min(max_width, word_count)
        word_logits = self.classes(words).masked_fill(functional.pad(unused_mask, (1, 0)), MASKED_LOGIT)
        inside = functional.logsigmoid(word_logits[..., 1:].logsumexp(-1) - word_logits[..., 0]).clamp(min=-30)
        edges = self.edges(words) * word_mask[..., None]
        start, before_start, end, after_end, continuation, membership = edges[..., :6].unbind(-1)  # each (B, N)
        start_vectors, end_vectors = edges[..., 6:].chunk(2, -1)  # each (B, N, boundary width)

        cumulative = (inside + membership + continuation).cumsum(1)
        start_scores = start + functional.pad(before_start, (1, -1)) + inside + membership - cumulative
        end_scores = end + functional.pad(after_end, (-1, 1)) + cumulative
        positions = torch.arange(word_count, device=words.device)
        last_indices = positions[:, None] + positions[:max_width]  # (N, W)
        clamped = last_indices.clamp(max=word_count - 1)
        boundary_scores = (start_vectors @ end_vectors.transpose(1, 2)).gather(2, clamped.expand(len(words), -1, -1))
        logits = start_scores[..., None] + end_scores[:, clamped] + boundary_scores * _BOUNDARY_WIDTH**-0.5
        logits = logits + self.width_bias[:max_width]
        span_mask = word_mask[:, clamped] & (last_indices < word_count)
        return SpanScores(word_logits, logits.masked_fill(~span_mask, MASKED_LOGIT), span_mask)

    def compute_type_logits(self, mentions: MentionCandidates, unused_mask: Tensor) -> Tensor:
        """Apply Eq. 1 to the mean word of `mentions`, plus a last-word term that distinguishes nested spans."""
        logits = self.classes(mentions.mean)[..., 1:] + self.last_word(mentions.last_word)
        return logits.masked_fill(unused_mask, MASKED_LOGIT)


@dataclass(frozen=True)
class SpanTypeScores:
    """One classifier's scores for the candidate mentions."""

    probability: Tensor  # (B, M): of being a mention of this kind
    type_logits: Tensor  # (B, M, K)
    presence_logits: Tensor  # (B, M, 1 + K): having multiple types, then having each type

    def compute_distribution(self) -> Tensor:
        return self.type_logits.softmax(-1) * self.probability[..., None]

    def compute_confidences(self) -> Tensor:
        """Return (B, M, K): the confidence of the top type and, if multiple types are probable, of the others."""
        softmax, presence = self.type_logits.softmax(-1), self.presence_logits.sigmoid()
        multi_label, per_type = presence[..., :1], presence[..., 1:]
        is_top = functional.one_hot(per_type.argmax(-1), per_type.shape[-1]).bool()
        is_candidate = (is_top | (multi_label > _MULTI_LABEL_THRESHOLD)) & (self.type_logits > MASKED_LOGIT)
        return per_type.maximum(softmax) * is_candidate * self.probability[..., None]
