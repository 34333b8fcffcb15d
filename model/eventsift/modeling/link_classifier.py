"""The argument and relation heads: Eq. 2 and 3 of Shen et al., with a candidate span in place of the single word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventsift.data.document import Label
from eventsift.modeling.layers import MASKED_LOGIT, LabelLinear, PooledDropout
from eventsift.preprocessing.batching import Batch

_HEAD_COUNT = 4
_CONTEXT_WIDTH = 128
_GAP_BOUNDS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 50)
_GAP_BUCKET_COUNT = 2 * len(_GAP_BOUNDS) + 4
_MAX_BETWEEN_COUNT = 4


@dataclass(frozen=True)
class MentionCandidates:
    """The spans of each window that may be a trigger, an entity or an argument."""

    first: Tensor  # (B, M)
    last: Tensor  # (B, M)
    mask: Tensor  # (B, M)
    in_core: Tensor  # (B, M): starts in the window's core
    probabilities: Tensor  # (B, M, 2): of being a trigger, and of being an entity or argument
    is_positive: Tensor  # (B, M, 2): thresholded probabilities, or gold flags in training
    mean: Tensor  # (B, M, H)
    first_word: Tensor  # (B, M, H)
    last_word: Tensor  # (B, M, H)

    @classmethod
    def from_scores(cls, words: Tensor, batch: Batch, scores: Tensor, gold: Tensor | None, threshold: float) -> Self:
        """Select the `gold` spans and those with `scores` of at least `threshold`. Both tensors are (B, N, W, 2)."""
        max_width = scores.shape[2]
        priority = scores.amax(-1).flatten(1)  # (B, N * W)
        is_gold = torch.zeros_like(priority, dtype=torch.bool) if gold is None else gold.any(-1).flatten(1)
        priority = priority + 2 * is_gold
        # An untrained model scores every span highly, so predicted spans are limited to one per word.
        counts = (priority >= threshold).sum(1).minimum(batch.word_mask.sum(1) + is_gold.sum(1))
        indices = priority.topk(max(int(counts.max()), 1)).indices
        mask = torch.arange(indices.shape[1], device=words.device) < counts[:, None]
        indices = indices * mask
        first, width = indices // max_width, indices % max_width
        last = first + width
        rows = torch.arange(len(words), device=words.device)[:, None]
        positions = torch.arange(words.shape[1], device=words.device)
        membership = (positions >= first[..., None]) & (positions <= last[..., None])  # (B, M, N)
        pooling = torch.cat(
            [membership / (width[..., None] + 1), positions == first[..., None], positions == last[..., None]], 1
        )
        mean, first_word, last_word = (pooling @ words).chunk(3, 1)
        probabilities = scores[rows, first, width] * mask[..., None]
        is_positive = probabilities > 0.4 if gold is None else gold[rows, first, width] & mask[..., None]
        in_core = batch.core_mask[rows, first] & mask
        return cls(first, last, mask, in_core, probabilities, is_positive, mean, first_word, last_word)

    def find_slots(self, rows: Tensor, first: Tensor, last: Tensor) -> Tensor:
        """Return the slot (index along M) of each span `first` to `last` in the windows `rows`."""
        matches = (self.first[rows] == first[:, None]) & (self.last[rows] == last[:, None]) & self.mask[rows]
        return matches.byte().argmax(1)

    def build_label_mask(self, gold: Tensor, label_count: int) -> Tensor:
        """Convert the `gold` mention rows to a mask of shape (B, M, `label_count`)."""
        label_mask = self.mask.new_zeros(*self.mask.shape, label_count)
        rows, first, last, labels = gold.unbind(1)
        label_mask[rows, self.find_slots(rows, first, last), labels] = True
        return label_mask


@dataclass(frozen=True)
class PairScores:
    """The scored pairs of an anchor and a mention. Labels are binary decisions: a span may fill several roles."""

    rows: Tensor  # (P,)
    head_slots: Tensor  # (P,)
    head_labels: Tensor  # (P,)
    tail_slots: Tensor  # (P,)
    hidden: Tensor  # (P, D)
    logits: Tensor  # (P, K)


class ContextAttention(nn.Module):
    """c_ij of Eq. 2: attention over the window, with [B(S, tr_i), B(S, w_j)] as the query.

    The query is linear in its two halves, so each half is multiplied by the keys once, not once per pair. Each head's
    logits decay at a learned rate with the distance from the text between the two spans.
    """

    def __init__(self, word_width: int, mention_width: int) -> None:
        super().__init__()
        self.queries = nn.Linear(mention_width, 2 * _CONTEXT_WIDTH)
        self.keys_values = nn.Linear(word_width, 2 * _CONTEXT_WIDTH)
        self.log_fade = nn.Parameter(torch.tensor([0.05, 0.3, 1.0, 4.0]).log())

    def forward(
        self, words: Tensor, word_mask: Tensor, mentions: Tensor, rows: Tensor, slots: Tensor, distance: Tensor
    ) -> Tensor:
        """Map `mentions` (B, M, D), anchor `rows` and `slots` (A,) and `distance` (A, M, N) to (A, M, context)."""
        # Each (B, heads, N, context / heads)
        keys, values = self.keys_values(words).unflatten(-1, (2, _HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        queries = self.queries(mentions).unflatten(-1, (2, _HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        head_terms, tail_terms = queries @ keys.transpose(-1, -2) * keys.shape[-1] ** -0.5  # each (B, heads, M, N)
        head_terms = head_terms.masked_fill(~word_mask[:, None, None, :], MASKED_LOGIT)
        decay = self.log_fade.exp()[:, None, None]
        logits = head_terms[rows, :, slots][:, :, None] + tail_terms.index_select(0, rows) - decay * distance[:, None]
        return (logits.softmax(-1) @ values.index_select(0, rows)).transpose(1, 2).flatten(2)


class LinkClassifier(nn.Module):
    """C_ar of Eq. 3: the roles of a candidate span for a trigger. A second one labels relations between entities."""

    def __init__(
        self,
        head_labels: Sequence[Label],
        tail_labels: Sequence[Label],
        labels: Sequence[Label],
        width: int,
        hidden: int,
    ) -> None:
        super().__init__()
        self.mention = nn.Linear(3 * width, hidden)
        self.head_type = LabelLinear(head_labels, hidden, init_std=0.3)
        self.tail_type = LabelLinear(tail_labels, hidden, init_std=0.3)
        self.ends = nn.Linear(hidden, 2 * hidden)
        self.context = ContextAttention(width, hidden)
        self.from_context = nn.Linear(_CONTEXT_WIDTH, hidden)
        self.layout = nn.Linear(_GAP_BUCKET_COUNT + 3 * (_MAX_BETWEEN_COUNT + 1), hidden)
        nn.init.normal_(self.layout.weight, std=0.2)
        self.mix = nn.Linear(2 * hidden, hidden)
        self.dropout = PooledDropout(0.1)
        self.classes = LabelLinear(labels, hidden, bias=-4.0)

    def forward(
        self,
        words: Tensor,
        batch: Batch,
        mentions: MentionCandidates,
        mention_types: Tensor,
        anchors: tuple[Tensor, Tensor, Tensor],
        anchor_types: Tensor,
        max_distance: int,
    ) -> PairScores:
        """Score `anchors` (rows, slots, labels) against the `mentions` of their window within `max_distance`."""
        rows, slots, labels = anchors
        vectors = self.mention(torch.cat([mentions.mean, mentions.first_word, mentions.last_word], -1))
        vectors = functional.gelu(vectors)  # (B, M, D)
        head_first, head_last = mentions.first[rows, slots, None], mentions.last[rows, slots, None]  # (A, 1)
        first, last = mentions.first[rows], mentions.last[rows]  # (A, M)
        in_range = mentions.mask[rows] & ((first - head_first).abs().maximum((last - head_first).abs()) <= max_distance)
        anchor, tail = in_range.nonzero().unbind(1)  # (P,)

        positions = torch.arange(words.shape[1], device=words.device)
        left, right = head_last.minimum(last), head_first.maximum(first)
        left, right = left.minimum(right), left.maximum(right)
        distance = (left[..., None] - positions).maximum(positions - right[..., None]).clamp(min=0)
        context = self.context(words, batch.word_mask, vectors, rows, slots, distance)[anchor, tail]

        head_terms, tail_terms = self.ends(vectors).chunk(2, -1)
        heads = (head_terms[rows, slots] + anchor_types @ self.head_type.weight).index_select(0, anchor)
        tails = (tail_terms + mention_types @ self.tail_type.weight).flatten(0, 1)
        tails = tails.index_select(0, rows[anchor] * vectors.shape[1] + tail)
        layout = _encode_layout(batch, mentions, rows[anchor], slots[anchor], tail)
        joint = functional.gelu(heads + tails + self.from_context(context) + self.layout(layout))
        hidden = functional.gelu(self.mix(self.dropout(torch.cat([joint, heads * tails], -1))))
        return PairScores(rows[anchor], slots[anchor], labels[anchor], tail, hidden, self.classes(hidden))


def _encode_layout(batch: Batch, mentions: MentionCandidates, rows: Tensor, heads: Tensor, tails: Tensor) -> Tensor:
    """One-hot encode each pair's direction, gap, and counts of triggers, spans and sentence ends in between."""
    head_first, head_last = mentions.first[rows, heads], mentions.last[rows, heads]
    first, last = mentions.first[rows, tails], mentions.last[rows, tails]
    left, right = head_last.minimum(last), head_first.maximum(first)
    bounds = torch.tensor(_GAP_BOUNDS, device=rows.device)
    disjoint_bucket = 4 + 2 * (torch.bucketize(right - left, bounds, right=True) - 1) + (first > head_first)
    overlap_bucket = 2 * (first == head_first) + (last == head_last)
    gap = torch.where(right > left, disjoint_bucket, overlap_bucket)

    starts = torch.zeros(*batch.word_mask.shape, 2, dtype=torch.long, device=rows.device)
    starts.scatter_add_(1, mentions.first[..., None].expand(-1, -1, 2), mentions.is_positive.long())
    cumulative = torch.cat([starts.clamp(max=1), batch.sentence_ends[..., None]], -1).cumsum(1)  # (B, N, 3)
    between = (cumulative[rows, (right - 1).clamp(min=0)] - cumulative[rows, left]).clamp(0, _MAX_BETWEEN_COUNT)
    count_features = functional.one_hot(between, _MAX_BETWEEN_COUNT + 1).flatten(1)
    return torch.cat([functional.one_hot(gap, _GAP_BUCKET_COUNT), count_features], 1).float()
