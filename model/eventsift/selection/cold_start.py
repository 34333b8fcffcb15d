"""Selection without a model: texts that cover the pool's vocabulary and mention the names of the event types."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from eventsift.data.segmentation import WORD_PATTERN, split_label_name

_CANDIDATES_PER_PICK = 50
_MAX_TEXT_CHARACTERS = 5000
_TEXT_OVERHEAD_WORDS = 7
_STEM_LENGTH = 6
_NAME_WEIGHT = 30.0  # about ten new words
_WORD_DECAY, _NAME_DECAY = 0.25, 0.9  # per picked text that contains the term


def _compile_name_pattern(event_types: Iterable[str]) -> "regex.Pattern[str]":
    """Match the stem of each word in the names of `event_types`, or any of their Chinese character bigrams."""
    stems = set()
    for name in (split_label_name(name).casefold() for name in event_types):
        stems.update(regex.findall(r"\p{Han}{2}", name, overlapped=True))
        stems.update(rf"\b{word[:_STEM_LENGTH]}" for word in regex.findall(r"(?V1)[\p{L}--\p{Han}]{3,}", name))
    return regex.compile("|".join(sorted(stems, reverse=True)) or "(?!)")


def select_cold_start_batch(texts: Sequence[str], count: int, event_types: Iterable[str] = ()) -> list[int]:
    """From each of `count` batches of shuffled `texts`, return the index with the most new vocabulary per word."""
    texts = [text[:_MAX_TEXT_CHARACTERS].casefold() for text in texts[: count * _CANDIDATES_PER_PICK]]
    words = [[word for word in WORD_PATTERN.findall(text) if word.isalpha()] for text in texts]
    # A word that occurs in one text has the weight log 1 = 0.
    word_frequencies = Counter(word for row in words for word in set(row))
    weights = {word: math.log(frequency) for word, frequency in word_frequencies.items()}
    name_pattern = _compile_name_pattern(event_types)
    names = [{f"<{stem}>" for stem in name_pattern.findall(text)} for text in texts]
    # A stem that occurs in most texts, such as "cell" in biology, is uninformative.
    name_frequencies = Counter(name for row in names for name in row)
    weights |= {name: _NAME_WEIGHT * (1 - frequency / len(texts)) ** 4 for name, frequency in name_frequencies.items()}
    terms = [{*text_words, *text_names} for text_words, text_names in zip(words, names, strict=True)]

    def compute_gain(index: int) -> float:
        return math.fsum(map(weights.__getitem__, terms[index])) / (len(words[index]) + _TEXT_OVERHEAD_WORDS)

    picks = []
    for batch in np.array_split(np.arange(len(texts)), count) if count else ():
        picks.append(best := max(batch.tolist(), key=compute_gain))
        for term in terms[best]:
            weights[term] *= _NAME_DECAY if term in names[best] else _WORD_DECAY
    return picks
