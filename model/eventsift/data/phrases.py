"""How often each phrase is annotated in a corpus."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from eventsift.data.document import Document, Offsets
from eventsift.data.segmentation import WORD_PATTERN

Phrase = tuple[str, ...]
_MAX_PHRASE_WORDS = 12  # longer phrases rarely recur


def split_phrase(text: str) -> Phrase:
    """Return the lower-case words of `text`."""
    return tuple(WORD_PATTERN.findall(text.lower()))


def _hash_phrase(kind: str, phrase: Phrase) -> str:
    return f"{zlib.crc32(ascii((kind, phrase)).encode()):x}"


def _collect_spans(document: Document) -> dict[str, set[Offsets]]:
    triggers = {(event.start, event.end) for event in document.events}
    return {
        "trigger": triggers,
        "argument": {(a.start, a.end) for event in document.events for a in event.arguments} - triggers,
        "entity": {(entity.start, entity.end) for entity in document.entities},
    }


def _count_occurrences(phrases: Iterable[Phrase], documents: Sequence[Document]) -> Counter[Phrase]:
    prefixes = {phrase[:length] for phrase in phrases for length in range(1, len(phrase) + 1)}
    counts: Counter[Phrase] = Counter()
    for document in documents:
        words = split_phrase(document.text)
        for start in range(len(words)):
            end = start + 1
            while end <= len(words) and words[start:end] in prefixes:
                counts[words[start:end]] += 1
                end += 1
    return counts


@dataclass(frozen=True)
class PhraseStatistics:
    """`counts` maps the hash of a span kind and a phrase to its (annotated, unannotated) occurrence counts."""

    trigger_count: int = 0
    counts: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @classmethod
    def from_documents(cls, documents: Sequence[Document]) -> Self:
        annotated = Counter(
            (kind, split_phrase(document.text[start:end]))
            for document in documents
            for kind, spans in _collect_spans(document).items()
            for start, end in sorted(spans)
        )
        trigger_count = sum(count for (kind, _), count in annotated.items() if kind == "trigger")
        keys = [(kind, phrase) for kind, phrase in annotated if len(phrase) <= _MAX_PHRASE_WORDS]
        occurrences = _count_occurrences((phrase for _, phrase in keys), documents)
        counts = {_hash_phrase(*key): [annotated[key], max(occurrences[key[1]] - annotated[key], 0)] for key in keys}
        return cls(trigger_count, counts)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["trigger_count"], stored["counts"])

    def to_json(self) -> dict[str, Any]:
        return {"trigger_count": self.trigger_count, "counts": self.counts}

    def merge_with(self, other: "PhraseStatistics") -> Self:
        """Return statistics that fall back on `other` for the phrases that these lack."""
        return type(self)(max(self.trigger_count, other.trigger_count), {**other.counts, **self.counts})

    def get_counts(self, kind: str, phrase: Phrase) -> Sequence[int]:
        """Return how often `phrase` is, and is not, a span of `kind`. Both are 0 if it is never annotated as one."""
        return self.counts.get(_hash_phrase(kind, phrase), (0, 0))
