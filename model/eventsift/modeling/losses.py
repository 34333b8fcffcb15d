"""L_ee: the extractor's training loss, and the loss of each local prediction, which is MBLP's target."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from eventsift.modeling.layers import MASKED_LOGIT
from eventsift.modeling.link_classifier import MentionCandidates, PairScores
from eventsift.modeling.network import NetworkOutput
from eventsift.modeling.span_classifier import SpanScores, SpanTypeScores
from eventsift.preprocessing.batching import Batch, Targets

_SPAN_WEIGHT = 0.4  # entities and argument spans outnumber triggers, on which every other metric depends


@dataclass(frozen=True)
class ExtractionLosses:
    total: Tensor
    words: Tensor  # (core words,): the cross-entropy of Eq. 1
    pairs: Tensor  # (P,): the cross-entropy of Eq. 3


def compute_extraction_losses(output: NetworkOutput, batch: Batch, targets: Targets) -> ExtractionLosses:
    mentions = output.mentions
    words, total = _compute_mention_losses(
        output.trigger_scores, output.triggers, mentions, batch, targets.triggers, targets.unannotated_events
    )
    if targets.unannotated_spans.shape[1]:
        _, spans = _compute_mention_losses(
            output.span_scores, output.spans, mentions, batch, targets.spans, targets.unannotated_spans
        )
        total = total + _SPAN_WEIGHT * spans
    pairs = _compute_link_losses(output.arguments, mentions, targets.arguments, targets.unannotated_roles)
    total = total + pairs.sum()
    if output.relations is not None:
        relations = _compute_link_losses(output.relations, mentions, targets.relations, targets.unannotated_relations)
        total = total + relations.sum()
    return ExtractionLosses(total / batch.core_mask.sum(), words, pairs)


def _compute_mention_losses(
    span_scores: SpanScores,
    type_scores: SpanTypeScores,
    mentions: MentionCandidates,
    batch: Batch,
    gold: Tensor,
    unannotated_mask: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the loss of each core word, and the summed loss of words, spans and types."""
    types = mentions.build_label_mask(gold, unannotated_mask.shape[1]).float()  # (B, M, K)
    positions = torch.arange(batch.word_mask.shape[1], device=gold.device)
    membership = (positions[:, None] >= mentions.first[:, None]) & (positions[:, None] <= mentions.last[:, None])
    word_types = membership.float() @ types  # (B, N, K)
    label_counts = word_types.sum(-1)
    log_probabilities = span_scores.word_logits.log_softmax(-1)
    # An unlabelled word is NA, or of a type that did not exist at annotation time.
    is_allowed = functional.pad(unannotated_mask, (1, 0), value=True)[:, None]
    unlabelled_losses = -log_probabilities.masked_fill(~is_allowed, MASKED_LOGIT).logsumexp(-1)
    labelled_losses = -(word_types * log_probabilities[..., 1:]).sum(-1) / label_counts.clamp(min=1)
    words = torch.where(label_counts > 0, labelled_losses, unlabelled_losses)

    is_gold = torch.zeros_like(span_scores.span_logits)
    is_gold[gold[:, 0], gold[:, 1], gold[:, 2] - gold[:, 1]] = 1
    # Likewise an unlabelled span is a negative, weighted by the probability that its first word has no such type.
    negative_weight = 1 - (log_probabilities.detach()[..., 1:].exp() * unannotated_mask[:, None]).sum(-1, keepdim=True)
    weight = is_gold.maximum(negative_weight) * (span_scores.span_mask & batch.core_mask[..., None])
    spans = functional.binary_cross_entropy_with_logits(span_scores.span_logits, is_gold, weight, reduction="sum")

    counts = types.sum(-1)
    type_losses = -(types * type_scores.type_logits.log_softmax(-1)).sum(-1) / counts.clamp(min=1)
    is_present = torch.cat([(counts > 1)[..., None], types > 0], -1).float()
    presence = functional.binary_cross_entropy_with_logits(type_scores.presence_logits, is_present, reduction="none")
    presence_losses = (presence * functional.pad(~unannotated_mask, (1, 0), value=True)[:, None]).sum(-1)
    words = words[batch.core_mask]
    return words, words.sum() + spans + (type_losses + presence_losses)[mentions.in_core & (counts > 0)].sum()


def _compute_link_losses(
    pairs: PairScores, mentions: MentionCandidates, gold: Tensor, unannotated_mask: Tensor
) -> Tensor:
    rows, head_first, head_last, head_labels, first, last, labels = gold.unbind(1)
    slot_count = mentions.mask.shape[1]

    def encode_pair(row: Tensor, head: Tensor, head_label: Tensor, tail: Tensor) -> Tensor:
        return ((head_label * len(mentions.mask) + row) * slot_count + head) * slot_count + tail

    label_count = unannotated_mask.shape[1]
    heads, tails = mentions.find_slots(rows, head_first, head_last), mentions.find_slots(rows, first, last)
    gold_keys = encode_pair(rows, heads, head_labels, tails)
    keys = encode_pair(pairs.rows, pairs.head_slots, pairs.head_labels, pairs.tail_slots)[:, None] * label_count
    is_gold = torch.isin(keys + torch.arange(label_count, device=gold.device), gold_keys * label_count + labels)
    losses = functional.binary_cross_entropy_with_logits(pairs.logits, is_gold.float(), reduction="none")
    return (losses * ~unannotated_mask[pairs.rows]).sum(-1)
