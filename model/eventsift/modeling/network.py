"""The event extractor of Shen et al. (2021): sample encoder, trigger classifier and argument classifier.

Shapes, besides those of `batching`: K labels, M mentions per window, A anchors (link heads), P pairs.
The names of attributes that hold parameters, in all of `modeling`, are the keys of stored weights.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventsift.data.schema import Schema
from eventsift.modeling.layers import HIDDEN_SIZE, NO_LABEL, PooledDropout
from eventsift.modeling.link_classifier import LinkClassifier, MentionCandidates, PairScores
from eventsift.modeling.span_classifier import SpanClassifier, SpanScores, SpanTypeScores
from eventsift.preprocessing.batching import Batch, Targets
from eventsift.preprocessing.corpus_statistics import CorpusStatistics

if TYPE_CHECKING:  # `hardware` imports this module for its self-test
    from eventsift.modeling.hardware import Hardware

_MIN_CANDIDATE_PROBABILITY = 0.1


@dataclass(frozen=True)
class NetworkOutput:
    words: Tensor  # (B, N, H)
    trigger_scores: SpanScores
    span_scores: SpanScores
    mentions: MentionCandidates
    triggers: SpanTypeScores
    spans: SpanTypeScores
    arguments: PairScores
    relations: PairScores | None


class EventNetwork(nn.Module):
    """At inference, arguments are scored for the triggers whose confidence is at least `trigger_threshold`."""

    def __init__(
        self, encoder: nn.Module, width: int, schema: Schema, hardware: "Hardware", trigger_threshold: float
    ) -> None:
        super().__init__()
        self.schema, self.hardware, self.trigger_threshold = schema, hardware, trigger_threshold
        self.encoder = encoder
        # A trigger-only schema still needs one class for the softmax.
        self.span_labels = schema.get_labels("entity", "role") or [NO_LABEL]
        event_labels = schema.get_labels("event")
        mention_labels = [*event_labels, *self.span_labels]
        roles, relation_types = schema.get_labels("role"), schema.get_labels("relation")
        self.dropout = PooledDropout(0.1)
        self.trigger_classifier = SpanClassifier(event_labels, width)
        self.span_classifier = SpanClassifier(self.span_labels, width)
        self.argument_classifier = LinkClassifier(event_labels, mention_labels, roles, width, HIDDEN_SIZE)
        self.relation_classifier = LinkClassifier(mention_labels, mention_labels, relation_types, width, HIDDEN_SIZE)

    def encode_words(self, batch: Batch) -> Tensor:
        """Return B(S, w) for `batch`: the mean token vector of each word, (B, N, H)."""
        # Only the encoder uses bf16: the heads' shapes vary per batch, and oneDNN compiles a kernel per shape.
        with self.hardware.autocast():
            tokens = self.encoder(input_ids=batch.token_ids, attention_mask=batch.token_mask).last_hidden_state
        positions = torch.arange(batch.word_mask.shape[1], device=tokens.device)
        membership = batch.word_indices[:, None, :] == positions[:, None]  # (B, N, L)
        words = (membership / membership.sum(-1, keepdim=True).clamp(min=1)) @ tokens.float()
        return self.dropout(words)

    def forward(self, batch: Batch, statistics: CorpusStatistics, targets: Targets | None = None) -> NetworkOutput:
        """Score `batch` within the limits of `statistics`. With `targets`, gold triggers replace predicted ones."""
        words = self.encode_words(batch)
        unused_events, unused_spans = self._mask_unused_labels(statistics, words.device)
        trigger_scores = self.trigger_classifier(words, batch.word_mask, statistics.max_trigger_width, unused_events)
        span_scores = self.span_classifier(words, batch.word_mask, statistics.max_span_width, unused_spans)

        grids = [scores.span_logits.detach().sigmoid() for scores in (trigger_scores, span_scores)]
        max_width = max(grid.shape[2] for grid in grids)
        # (B, N, W, 2): each span's probability of being a trigger, and an entity or argument
        probabilities = torch.stack([functional.pad(grid, (0, max_width - grid.shape[2])) for grid in grids], -1)
        gold = None
        if targets is not None:
            gold = torch.zeros_like(probabilities, dtype=torch.bool)
            for kind, rows in enumerate((targets.triggers, targets.spans)):
                gold[rows[:, 0], rows[:, 1], rows[:, 2] - rows[:, 1], kind] = True
        mentions = MentionCandidates.from_scores(words, batch, probabilities, gold, _MIN_CANDIDATE_PROBABILITY)
        triggers = self._score_types(self.trigger_classifier, mentions, 0, unused_events)
        spans = self._score_types(self.span_classifier, mentions, 1, unused_spans)
        types = torch.cat([triggers.compute_distribution(), spans.compute_distribution()], -1).detach()  # (B, M, K)

        if targets is None:
            is_anchor = triggers.compute_confidences() >= self.trigger_threshold
        else:
            is_anchor = mentions.build_label_mask(targets.triggers, len(self.schema.event_types))
        rows, slots, labels = (is_anchor & mentions.in_core[..., None]).nonzero().unbind(1)
        anchor_types = functional.one_hot(labels, len(self.schema.event_types)).float()
        arguments = self.argument_classifier(
            words, batch, mentions, types, (rows, slots, labels), anchor_types, statistics.max_link_distance
        )
        relations = None
        if not statistics.used_labels.isdisjoint(self.schema.get_labels("relation")):
            rows, slots = (mentions.in_core & mentions.is_positive.any(-1)).nonzero().unbind(1)
            anchors = (rows, slots, torch.zeros_like(rows))
            relations = self.relation_classifier(
                words, batch, mentions, types, anchors, types[rows, slots], statistics.max_link_distance
            )
        return NetworkOutput(words, trigger_scores, span_scores, mentions, triggers, spans, arguments, relations)

    def _mask_unused_labels(self, statistics: CorpusStatistics, device: torch.device) -> tuple[Tensor, Tensor]:
        """Mask the event types and span labels that do not occur in the training data."""
        events = [label not in statistics.used_labels for label in self.schema.get_labels("event")]
        spans = [label not in statistics.used_labels for label in self.span_labels]
        return torch.tensor(events, device=device), torch.tensor(spans, device=device)

    @staticmethod
    def _score_types(
        classifier: SpanClassifier, mentions: MentionCandidates, kind: int, unused_mask: Tensor
    ) -> SpanTypeScores:
        type_logits = classifier.compute_type_logits(mentions, unused_mask)
        # The softmax converges faster on few examples, so it is the prior of each type's binary logit.
        prior = functional.pad(type_logits.detach().log_softmax(-1).clamp(min=-30), (1, 0))
        presence_logits = classifier.presence(mentions.mean) + prior
        return SpanTypeScores(mentions.probabilities[..., kind], type_logits, presence_logits)
