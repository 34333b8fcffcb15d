"""Word and sentence segmentation. Predicted spans start and end on word boundaries."""

from itertools import pairwise

import regex

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
# Korean has spaces, but its particles attach to the noun and are excluded from labelled spans.
WORD_PATTERN = regex.compile(
    rf"(?V1)[[\p{{L}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED_SCRIPTS}]]*|(?=\S)\X"
)
"""A run of letters and digits, one character of a script without spaces, one mark or one emoji."""

_HAN_PATTERN = regex.compile(r"\p{Han}")
_SENTENCE_END_PATTERN = regex.compile(r"[.!?] +(?=\p{Lu})|[。！？\n]\s*")


def count_reading_words(text: str) -> float:
    """Count the whitespace-separated words of `text`, with two Chinese characters as one word."""
    spaced_text, han_count = _HAN_PATTERN.subn(" ", text)
    return sum(any(map(str.isalnum, chunk)) for chunk in spaced_text.split()) + han_count / 2


def count_utf8_bytes(text: str) -> int:
    """Return the UTF-8 size of `text`, which estimates the token count better than its length does."""
    return len(text.encode(errors="replace"))


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Return rule-based sentence offsets that together cover `text`."""
    return list(pairwise(sorted({0, *(match.end() for match in _SENTENCE_END_PATTERN.finditer(text)), len(text)})))


def split_label_name(label: str) -> str:
    """Split a `label` such as Cell_death or Life:BeBorn into words."""
    return regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|[_.\-:]", " ", label).strip() or "none"
