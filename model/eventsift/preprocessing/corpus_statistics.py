"""Statistics of the training annotations that bound the span search and guide decoding."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from eventsift.data.document import Document, Label, Offsets
from eventsift.preprocessing.tokenization import TokenizedText

MAX_SPAN_WORDS = 64
_LINK_DISTANCE_LIMIT = 160


@dataclass(frozen=True)
class CorpusStatistics:
    """Widths and distances are in words. `max_link_distance` counts from the first word of a link's head.

    Only `used_labels`, which occur in the training data, are predicted. `separate_roles` contains each (event type,
    role) whose multiple fillers were mostly annotated as separate events.
    """

    max_trigger_width: int = 4
    max_span_width: int = 8
    max_link_distance: int = 32
    tokens_per_word: float = 1.3
    used_labels: frozenset[Label] = frozenset()
    separate_roles: frozenset[tuple[str, str]] = frozenset()
    has_untyped_arguments: bool = True

    @classmethod
    def from_documents(cls, documents: Sequence[Document], texts: Sequence[TokenizedText]) -> Self:
        trigger_widths, span_widths, link_distances = [], [], []
        untyped_count = link_count = 0
        for document, tokenized in zip(documents, texts, strict=True):
            triggers = {(event.start, event.end) for event in document.events}
            entities = {(entity.start, entity.end) for entity in document.entities}
            links = [((e.start, e.end), (a.start, a.end)) for e in document.events for a in e.arguments]
            links += [(relation.head, relation.tail) for relation in document.relations]
            link_count += len(links)
            untyped_count += sum(tail not in triggers and tail not in entities for _, tail in links)
            spans = triggers | entities | {endpoint for link in links for endpoint in link}
            word_spans = {span: word_span for span in spans if (word_span := tokenized.find_word_span(*span))}
            for span, (first, last) in word_spans.items():
                if span in triggers:
                    trigger_widths.append(last - first + 1)
                if span in entities or span not in triggers:
                    span_widths.append(last - first + 1)
            for head, tail in links:
                if head in word_spans and tail in word_spans:
                    link_distances.append(max(abs(index - word_spans[head][0]) for index in word_spans[tail]))

        def clip_quantile(values: list[int], quantile: float, minimum: int, maximum: int) -> int:
            return int(np.clip(np.quantile(values or [0], quantile, method="higher"), minimum, maximum))

        word_count = sum(len(tokenized.tokens) for tokenized in texts)
        return cls(
            max_trigger_width=clip_quantile(trigger_widths, 0.999, cls.max_trigger_width, MAX_SPAN_WORDS),
            max_span_width=clip_quantile(span_widths, 0.999, cls.max_span_width, MAX_SPAN_WORDS),
            max_link_distance=clip_quantile(link_distances, 0.997, cls.max_link_distance, _LINK_DISTANCE_LIMIT),
            tokens_per_word=sum(tokenized.count_tokens() for tokenized in texts) / max(word_count, 1),
            used_labels=frozenset().union(*(document.get_labels() for document in documents)),
            separate_roles=_find_separate_roles(documents),
            has_untyped_arguments=untyped_count > 0.02 * link_count,
        )

    def merge_with(self, other: "CorpusStatistics") -> Self:
        """Return statistics whose limits and labels also cover those of `other`."""
        return replace(
            self,
            max_trigger_width=max(self.max_trigger_width, other.max_trigger_width),
            max_span_width=max(self.max_span_width, other.max_span_width),
            max_link_distance=max(self.max_link_distance, other.max_link_distance),
            used_labels=self.used_labels | other.used_labels,
            separate_roles=self.separate_roles | other.separate_roles,
            has_untyped_arguments=self.has_untyped_arguments or other.has_untyped_arguments,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            max_trigger_width=stored["trigger_width"],
            max_span_width=stored["span_width"],
            max_link_distance=stored["reach"],
            tokens_per_word=stored["tokens_per_word"],
            used_labels=frozenset(map(tuple, stored["used_labels"])),
            separate_roles=frozenset(map(tuple, stored["separate_roles"])),
            has_untyped_arguments=stored["untyped_arguments"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "trigger_width": self.max_trigger_width,
            "span_width": self.max_span_width,
            "reach": self.max_link_distance,
            "tokens_per_word": self.tokens_per_word,
            "used_labels": sorted(self.used_labels),
            "separate_roles": sorted(self.separate_roles),
            "untyped_arguments": self.has_untyped_arguments,
        }


def _find_separate_roles(documents: Sequence[Document]) -> frozenset[tuple[str, str]]:
    votes: Counter[tuple[str, str]] = Counter()
    for document in documents:
        fillers: dict[tuple[str, str, Offsets], set[frozenset[Offsets]]] = defaultdict(set)
        for event in document.events:
            for role in {argument.role for argument in event.arguments}:
                spans = frozenset((a.start, a.end) for a in event.arguments if a.role == role)
                fillers[event.type, role, (event.start, event.end)].add(spans)
        for (event_type, role, _), groups in fillers.items():
            if any(len(group) > 1 for group in groups):
                votes[event_type, role] -= 1
            elif len(groups) > 1:
                votes[event_type, role] += 1
    return frozenset(key for key, net_votes in votes.items() if net_votes > 0)
