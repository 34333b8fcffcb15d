"""Context-independent word features: training frequency and input embeddings."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eventsift.modeling.device_lock import lock_device
from eventsift.preprocessing.tokenization import TokenizedText

HASH_BUCKET_COUNT = 2**18
WordTokens = tuple[int, ...]
"""A word's token ids."""


def hash_word(word: WordTokens) -> int:
    return zlib.crc32(repr(word).encode()) % HASH_BUCKET_COUNT


def count_words(texts: Iterable[TokenizedText]) -> Tensor:
    """Return the word count of `texts` per hash bucket, clipped to 255."""
    words = list(chain.from_iterable(text.tokens for text in texts))
    buckets = {word: hash_word(word) for word in set(words)}
    counts = np.bincount(np.array([buckets[word] for word in words], dtype=int), minlength=HASH_BUCKET_COUNT)
    return torch.from_numpy(counts.clip(max=255).astype(np.uint8))


def embed_words(embeddings: Tensor, words: Sequence[WordTokens]) -> Tensor:
    """Return the centered, normalized mean of the `embeddings` of each of `words`, (words, H)."""
    with lock_device(device := embeddings.device):
        tokens = torch.tensor(list(chain.from_iterable(words)), dtype=torch.long, device=device)
        starts = torch.tensor([0, *accumulate(map(len, words))][:-1], dtype=torch.long, device=device)
        means = functional.embedding_bag(tokens, embeddings, starts, mode="mean")
        return functional.normalize(means - embeddings.mean(0), dim=-1).cpu()


def index_words(texts: Iterable[TokenizedText]) -> tuple[list[WordTokens], list[np.ndarray]]:
    """Return the distinct words of `texts` and, for each text, the indices of its words among them."""
    indices: dict[WordTokens, int] = {}
    rows = [np.array([indices.setdefault(word, len(indices)) for word in text.tokens], dtype=int) for text in texts]
    return list(indices), rows
