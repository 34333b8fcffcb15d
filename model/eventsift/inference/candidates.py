"""Conversion of the network's output tensors to each window's candidate items."""

import torch
from torch import Tensor

from eventsift.data.schema import Schema
from eventsift.modeling.link_classifier import MentionCandidates, PairScores
from eventsift.modeling.network import NetworkOutput
from eventsift.modeling.span_classifier import SpanTypeScores
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.targets import Link, Mention, WindowItems

_MIN_CONFIDENCE = 0.05


def extract_candidates(output: NetworkOutput, schema: Schema, statistics: CorpusStatistics) -> list[WindowItems]:
    mentions = output.mentions
    items = [WindowItems() for _ in range(len(mentions.mask))]
    for kind, type_scores in (("triggers", output.triggers), ("spans", output.spans)):
        for row, mention in _extract_mentions(mentions, type_scores):
            getattr(items[row], kind).append(mention)
    link_kinds = (("arguments", "role", output.arguments), ("relations", "relation", output.relations))
    for kind, label_kind, pairs in link_kinds:
        if pairs is not None:
            is_used = [label in statistics.used_labels for label in schema.get_labels(label_kind)]
            for row, link in _extract_links(mentions, pairs, pairs.logits.new_tensor(is_used, dtype=torch.bool)):
                getattr(items[row], kind).append(link)
    return items


def _extract_mentions(mentions: MentionCandidates, type_scores: SpanTypeScores) -> list[tuple[int, Mention]]:
    confidences = type_scores.compute_confidences()
    rows, slots, labels = (confidences >= _MIN_CONFIDENCE).nonzero().unbind(1)
    columns = (mentions.first[rows, slots], mentions.last[rows, slots], labels, confidences[rows, slots, labels])
    return list(zip(rows.tolist(), map(Mention, *(column.tolist() for column in columns)), strict=True))


def compute_link_confidences(probabilities: Tensor, mentions: MentionCandidates, pairs: PairScores) -> Tensor:
    """Scale the `probabilities` (P, K) of `pairs` by the square root of each tail's probability in `mentions`."""
    # The link classifier trains on only a few false spans, so it accounts for part of that probability.
    return probabilities * mentions.probabilities[pairs.rows, pairs.tail_slots].amax(-1, keepdim=True).sqrt()


def _extract_links(mentions: MentionCandidates, pairs: PairScores, is_used: Tensor) -> list[tuple[int, Link]]:
    confidences = compute_link_confidences(pairs.logits.sigmoid(), mentions, pairs) * is_used
    indices, labels = (confidences >= _MIN_CONFIDENCE).nonzero().unbind(1)
    rows, heads, tails = pairs.rows[indices], pairs.head_slots[indices], pairs.tail_slots[indices]
    head = (mentions.first[rows, heads], mentions.last[rows, heads], pairs.head_labels[indices])
    columns = (*head, mentions.first[rows, tails], mentions.last[rows, tails], labels, confidences[indices, labels])
    return list(zip(rows.tolist(), map(Link, *(column.tolist() for column in columns)), strict=True))
