"""Tokenization and windowing. The only module that converts between character offsets and word indices."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from math import ceil
from typing import Any

from eventsift.data.document import Offsets
from eventsift.data.segmentation import WORD_PATTERN

WordSpan = tuple[int, int]
"""The indices of a span's first and last word, both inclusive."""

_MAX_TOKENS_PER_WORD = 16  # a hash or gene sequence must not fill a window
_MAX_CACHED_WORDS = 500_000
_WORD_START_MARKS = "▁Ġ"  # of SentencePiece, and of byte-level BPE with `add_prefix_space`
_TRIMMED_PUNCTUATION = frozenset(",;，、；")
_SENTENCE_TERMINATORS = frozenset(".!?。！？")


@dataclass(frozen=True, slots=True)
class TokenizedText:
    """A text with the character offsets and token ids of each word."""

    text: str
    offsets: list[Offsets]
    tokens: list[tuple[int, ...]]

    def find_word_span(self, start: int, end: int) -> WordSpan | None:
        """Return the words that overlap the characters `start:end`, without edge commas, or None if none does."""
        first = bisect_right(self.offsets, start, key=lambda word: word[1])
        last = bisect_left(self.offsets, end, key=lambda word: word[0]) - 1
        while first < last and self.text[slice(*self.offsets[first])] in _TRIMMED_PUNCTUATION:
            first += 1
        while first < last and self.text[slice(*self.offsets[last])] in _TRIMMED_PUNCTUATION:
            last -= 1
        return (first, last) if first <= last else None

    def get_offsets(self, first: int, last: int) -> Offsets:
        return self.offsets[first][0], self.offsets[last][1]

    def count_tokens(self) -> int:
        return sum(map(len, self.tokens))


@dataclass(frozen=True, slots=True)
class Window:
    """The words `start:end` of a text: one input sequence of the encoder.

    Windows overlap, but their cores do not. An item belongs to the window whose core contains its first word, so it is
    trained on and predicted once. The margins provide its context and arguments.
    """

    tokenized: TokenizedText
    start: int
    end: int
    core_start: int
    core_end: int
    token_count: int

    def get_token_ids(self) -> list[int]:
        return list(chain.from_iterable(self.tokenized.tokens[self.start : self.end]))

    def count_tokens_per_word(self) -> list[int]:
        return list(map(len, self.tokenized.tokens[self.start : self.end]))

    def flag_sentence_ends(self) -> list[bool]:
        text = self.tokenized.text
        return [text[start] in _SENTENCE_TERMINATORS for start, _ in self.tokenized.offsets[self.start : self.end]]


class WordTokenizer:
    """Applies a Hugging Face `tokenizer` per word, so that no token crosses a word boundary and results are cached.

    SentencePiece marks the start of each input as a word start. A word that continues the previous one, such as a
    suffix or a Thai character, loses that mark. `legacy_word_starts` drops only a mark that is a whole token.
    """

    def __init__(self, tokenizer: Any, legacy_word_starts: bool = False) -> None:
        self.pretrained, self.legacy_word_starts = tokenizer, legacy_word_starts
        self.unknown_id: int = tokenizer.unk_token_id
        self.padding_id: int = tokenizer.pad_token_id
        self.mask_id: int = tokenizer.mask_token_id
        self.start_id, self.end_id = tokenizer("")["input_ids"]
        self._word_start_id = tokenizer.backend_tokenizer.token_to_id("▁")
        prefix = tokenizer.tokenize("a")[0][0]
        self._added_prefix = prefix if prefix in _WORD_START_MARKS and not legacy_word_starts else None
        self._cache: dict[str, tuple[int, ...]] = {}

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        if len(self._cache) > _MAX_CACHED_WORDS:
            self._cache = {}
        cache = self._cache
        offsets = [[match.span() for match in WORD_PATTERN.finditer(text)] for text in texts]
        # A word is encoded differently after a separator, so the key of such a word starts with a space.
        separators = self._find_separators(texts)
        keys = [
            [
                " " + text[start:end] if text[start - 1 : start] in separators else text[start:end]
                for start, end in spans
            ]
            for text, spans in zip(texts, offsets, strict=True)
        ]
        if uncached := list(set(chain.from_iterable(keys)).difference(cache)):
            words = list(map(_replace_surrogates, uncached))
            encoded = self.pretrained(words, add_special_tokens=False, verbose=False)["input_ids"]
            for key, word, ids in zip(uncached, words, encoded, strict=True):
                if key[0] != " " and self._added_prefix:
                    ids = self._encode_continuation(word)
                elif key[0] != " " and ids and ids[0] == self._word_start_id:
                    ids = ids[1:]
                cache[key] = tuple(ids[:_MAX_TOKENS_PER_WORD]) or (self.unknown_id,)
        return [
            TokenizedText(text, spans, [cache[key] for key in row])
            for text, spans, row in zip(texts, offsets, keys, strict=True)
        ]

    def _find_separators(self, texts: Sequence[str]) -> set[str]:
        """Return the characters of `texts` after which the tokenizer marks a word start. "" is the start of a text."""
        if not self._added_prefix:
            return {" "}
        # The normalizer decides: most convert line breaks and zero-width spaces to spaces.
        candidates = (character for character in set().union(*texts) if not character.isalnum())
        last_pieces = {c: self._split_pieces(f"a{_replace_surrogates(c)}a")[-1] for c in candidates}
        return {"", *(c for c, piece in last_pieces.items() if piece.endswith(f"{self._added_prefix}a"))}

    def _split_pieces(self, text: str) -> list[str]:
        """Return the strings that the tokenizer's subword model receives for `text`."""
        backend = self.pretrained.backend_tokenizer
        text = backend.normalizer.normalize_str(text) if backend.normalizer else text
        return [piece for piece, _ in backend.pre_tokenizer.pre_tokenize_str(text)] if backend.pre_tokenizer else [text]

    def _encode_continuation(self, word: str) -> list[int]:
        first, *others = self._split_pieces(word) or [""]
        pieces = filter(None, (first.removeprefix(self._added_prefix or ""), *others))
        return [token.id for piece in pieces for token in self.pretrained.backend_tokenizer.model.tokenize(piece)]


def _replace_surrogates(text: str) -> str:
    """A lone surrogate is valid in JSON but not in the tokenizer."""
    return text.encode(errors="replace").decode()


def split_into_windows(tokenized: TokenizedText, max_tokens: int, margin: int) -> list[Window]:
    """Cover `tokenized` with windows of at most `max_tokens`, with up to `margin` tokens on each side of a core."""
    token_starts = [0, *accumulate(map(len, tokenized.tokens))]
    word_count, token_count = len(tokenized.tokens), token_starts[-1]
    if token_count <= max_tokens:
        return [Window(tokenized, 0, word_count, 0, word_count, token_count)] if word_count else []

    # Equal cores avoid a very short last window. The first and last window need only one margin.
    max_core_tokens = max_tokens - 2 * margin - _MAX_TOKENS_PER_WORD
    window_count = ceil((token_count - 2 * margin) / max_core_tokens)
    stride = (token_count - 2 * margin) / window_count
    boundaries = [bisect_left(token_starts, margin + stride * index) for index in range(1, window_count)]
    windows = []
    for core_start, core_end in pairwise([0, *boundaries, word_count]):
        start = bisect_left(token_starts, token_starts[core_start] - margin)
        end = bisect_right(token_starts, token_starts[core_end] + margin) - 1
        if core_start < core_end:
            windows.append(Window(tokenized, start, end, core_start, core_end, token_starts[end] - token_starts[start]))
    return windows
