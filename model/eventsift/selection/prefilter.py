"""An approximate first pass over a large pool: each word's trigger probability, without its context."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from eventsift.extractor import Extractor
from eventsift.inference.lexicon import HASH_BUCKET_COUNT, WordTokens, embed_words, hash_word, index_words
from eventsift.selection.base import Arrays

_RIDGE_PENALTY = 10.0
_BIAS_INPUT = 3.0  # above 1, so that the bias is penalized less
_SHRINKAGE_PSEUDOCOUNT = 2


def _build_inputs(extractor: Extractor, words: Sequence[WordTokens]) -> tuple[list[int], torch.Tensor]:
    encoder: Any = extractor.engine.network.encoder
    vectors = embed_words(encoder.get_input_embeddings().weight, words)
    return list(map(hash_word, words)), functional.pad(vectors, (0, 1), value=_BIAS_INPUT)


def fit_prefilter(extractor: Extractor, sample: Sequence[tuple[str, np.ndarray]]) -> Arrays:
    """Fit a ridge regression on embeddings, and a residual per word, to (text, probability per word) in `sample`."""
    texts, probabilities = zip(*sample, strict=True)
    vocabulary, word_indices = index_words(extractor.tokenizer.tokenize_texts(texts))
    counts, totals = (
        torch.tensor(np.bincount(np.concatenate(word_indices), weights), dtype=torch.float32)
        for weights in (None, np.concatenate(probabilities))
    )
    means, shrinkage = totals / counts, counts / (counts + _SHRINKAGE_PSEUDOCOUNT)
    buckets, inputs = _build_inputs(extractor, vocabulary)
    penalty = _RIDGE_PENALTY * torch.eye(inputs.shape[1])
    weights = torch.linalg.solve(inputs.T * shrinkage @ inputs + penalty, inputs.T @ (means * shrinkage))
    residuals = np.zeros(HASH_BUCKET_COUNT, dtype=np.float32)
    residuals[buckets] = (shrinkage * (means - inputs @ weights)).numpy()
    return {"weights": weights.numpy(), "residuals": residuals}


def apply_prefilter(extractor: Extractor, texts: Sequence[str], prefilter: Arrays) -> Arrays:
    """Return the probability that each of `texts` has an event, as `prefilter` estimates it."""
    vocabulary, word_indices = index_words(extractor.tokenizer.tokenize_texts(texts))
    buckets, inputs = _build_inputs(extractor, vocabulary)
    estimates = ((inputs @ torch.tensor(prefilter["weights"])).numpy() + prefilter["residuals"][buckets]).clip(min=0)
    return {"event_probability": np.array([min(estimates[indices].sum(), 1) for indices in word_indices])}
