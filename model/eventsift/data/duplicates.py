"""Near-duplicate detection by shared word trigrams (shingles), ignoring case, spacing and punctuation."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import regex

from eventsift.data.document import Document
from eventsift.data.segmentation import WORD_PATTERN, count_utf8_bytes

_PUNCTUATION_PATTERN = regex.compile(r"[\p{P}\p{Cf}]+")
_MIN_COVERAGE = 0.85
# About 8 English words or 14 Chinese characters. In a shorter text, one word is a large part of the content.
_MIN_PARTIAL_MATCH_BYTES = 40
# Otherwise a task that consists of a page footer would match every article with that footer.
_MIN_CONTAINED_FRACTION = 0.2
# A more frequent shingle yields no candidates, which keeps the search linear.
_MAX_TEXTS_PER_SHINGLE = 20
_MIN_CANDIDATE_OVERLAP = 0.1


class _ShingledText:
    def __init__(self, text: str) -> None:
        words = WORD_PATTERN.findall(_PUNCTUATION_PATTERN.sub(" ", unicodedata.normalize("NFKC", text).casefold()))
        self.normalized, self.word_count = "".join(words), len(words)
        # With the padding, word i is in shingles i to i + 2.
        padded = ["", "", *words, "", ""]
        self.shingles = list(map(hash, zip(padded, padded[1:], padded[2:], strict=False)))
        self.shingle_set = set(self.shingles)

    def is_contained_in(self, other: "_ShingledText") -> bool:
        if count_utf8_bytes(self.normalized) < _MIN_PARTIAL_MATCH_BYTES:
            return self.normalized == other.normalized
        is_shared = list(map(other.shingle_set.__contains__, self.shingles))
        covered_count = sum(map(any, zip(is_shared, is_shared[1:], is_shared[2:], strict=False)))
        return self.normalized == other.normalized or covered_count >= _MIN_COVERAGE * self.word_count

    def is_near_duplicate_of(self, other: "_ShingledText") -> bool:
        is_large_part = other.word_count >= _MIN_CONTAINED_FRACTION * self.word_count
        return self.is_contained_in(other) or (is_large_part and other.is_contained_in(self))


class _ShingleIndex:
    """An inverted index of texts, each under an integer key."""

    def __init__(self) -> None:
        self.texts: dict[int, _ShingledText] = {}
        self._keys_by_normalized: dict[str, int] = {}
        self._keys_by_shingle: dict[int, list[int]] = defaultdict(list)

    def add_text(self, key: int, text: _ShingledText) -> None:
        self.texts[key], self._keys_by_normalized[text.normalized] = text, key
        for shingle in text.shingle_set:
            self._keys_by_shingle[shingle].append(key)

    def find_candidates(self, text: _ShingledText) -> Iterator[int]:
        """Yield the keys of the texts that may be near-duplicates of `text`, largest overlap first."""
        if text.normalized in self._keys_by_normalized:
            yield self._keys_by_normalized[text.normalized]
        postings = filter(None, map(self._keys_by_shingle.get, text.shingle_set))
        overlaps = Counter(chain.from_iterable(keys for keys in postings if len(keys) <= _MAX_TEXTS_PER_SHINGLE))
        candidates = (
            (-overlap, key)
            for key, overlap in overlaps.items()
            if overlap > 2 and overlap >= _MIN_CANDIDATE_OVERLAP * min(text.word_count, self.texts[key].word_count)
        )
        yield from (key for _, key in sorted(candidates))

    def find_duplicate(self, text: _ShingledText) -> int | None:
        return next((key for key in self.find_candidates(text) if text.is_near_duplicate_of(self.texts[key])), None)

    def add_if_distinct(self, key: int, text: _ShingledText) -> int:
        """Return the key of the indexed text that `text` duplicates. If there is none, add `text` and return `key`."""
        if (duplicate_key := self.find_duplicate(text)) is not None:
            return duplicate_key
        self.add_text(key, text)
        return key


class DuplicateIndex:
    """A growing set of texts."""

    def __init__(self) -> None:
        self._index = _ShingleIndex()

    def add_text(self, text: str) -> None:
        self._index.add_text(len(self._index.texts), _ShingledText(text))

    def has_near_duplicate(self, text: str) -> bool:
        return self._index.find_duplicate(_ShingledText(text)) is not None


def filter_near_duplicates(documents: Sequence[Document], reference_texts: Iterable[str]) -> list[Document]:
    """Return the `documents` that are a near-duplicate neither of one of `reference_texts` nor of an earlier document.

    A text is a near-duplicate of another that contains 85% of its words in shared trigrams, or of one that it
    contains in that sense and that has at least a fifth of its length. Very short texts must have equal words.
    """
    if not documents:
        return []
    index = _ShingleIndex()
    for key, document in enumerate(documents):
        index.add_if_distinct(key, _ShingledText(document.text))
    distinct_keys = set(index.texts)
    for reference in map(_ShingledText, reference_texts):
        candidates = distinct_keys.intersection(index.find_candidates(reference))
        distinct_keys -= {key for key in candidates if index.texts[key].is_near_duplicate_of(reference)}
    return [documents[key] for key in sorted(distinct_keys)]


def group_near_duplicates(texts: Sequence[str]) -> list[list[int]]:
    """Partition the indices of `texts` into groups, each of one text and its near-duplicates, in order of index."""
    index, groups = _ShingleIndex(), defaultdict(list)
    # Longest first, so that the excerpts of one text join its group.
    for key in sorted(range(len(texts)), key=lambda key: -len(texts[key])):
        groups[index.add_if_distinct(key, _ShingledText(texts[key]))].append(key)
    return sorted(map(sorted, groups.values()))
