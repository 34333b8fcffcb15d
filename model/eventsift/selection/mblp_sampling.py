"""The default strategy: the paper's batch-based selection, with a weighted draw instead of each batch's maximum."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, pairwise
from math import ceil
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from eventsift.data.duplicates import DuplicateIndex
from eventsift.data.segmentation import count_utf8_bytes
from eventsift.extractor import Extractor
from eventsift.inference.engine import chunk_texts
from eventsift.selection.base import Arrays, Pick, SelectionRequest, compute_batch_sizes, pick_from_batches
from eventsift.selection.pool import PoolView
from eventsift.selection.prefilter import apply_prefilter, fit_prefilter
from eventsift.selection.text_profiles import TextProfile, compute_profiles, pack_profiles, unpack_profiles
from eventsift.utils.progress import track_progress

# Small batches keep the picks typical of the pool's events. The highest-loss texts of a large batch are outliers.
_EVENT_TEXTS_PER_BATCH = 4
_MIN_EVENT_FRACTION = 0.001
_MIN_EVENT_WEIGHT = 0.05  # the model misses some events
_MIN_LOSS = 1e-6
_MIN_POWER, _MAX_POWER = 0.5, 3.3
_CHUNK_BYTES = 50_000
_FULL_MODEL_BYTES = 500_000  # with screen=auto
_FULL_MODEL_FRACTION = 1 / 6  # with screen=on
_MIN_CANDIDATES_PER_BATCH = 2
_DUPLICATE_PENALTY = 1000.0

Candidate = tuple[str, TextProfile]


class ScoringStage(StrEnum):
    PREFILTER = "prefilter"
    FULL_MODEL = "full-model"


def compute_batch_size(event_fraction: float) -> int:
    """Return a batch size for a pool in which `event_fraction` of the texts have an event."""
    return ceil(_EVENT_TEXTS_PER_BATCH / max(event_fraction, _MIN_EVENT_FRACTION))


def compute_weights(losses: np.ndarray, event_probabilities: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
    return (losses + _MIN_LOSS) * (event_probabilities + _MIN_EVENT_WEIGHT) * 60 / seconds


def compute_power(event_density: float) -> float:
    """If most sentences have an event, weighting by loss mainly biases the sample, so the power is low."""
    return max(_MAX_POWER * (1 - event_density), _MIN_POWER)


def add_sampling_noise(weights: np.ndarray, power: float, rng: np.random.Generator) -> np.ndarray:
    """Return scores whose maximum is a draw in proportion to `weights` to the `power`: the Gumbel-max trick."""
    return power * np.log(weights) + rng.gumbel(size=len(weights))


class SamplingMemory:
    """The paper's selected memory, and an index of the picked texts. `picks` lack their pool indices."""

    def __init__(self, request: SelectionRequest, power: float) -> None:
        self._mblp, self._power, self._rng = request.extractor.mblp, power, request.rng
        self._is_cost_sensitive = request.options["effort"] == "on"
        self._state, self._picked_texts = self._mblp.get_initial_memory(), DuplicateIndex()
        self.picks: list[Pick] = []

    def compute_importances(self, candidates: Sequence[Candidate]) -> np.ndarray:
        texts, profiles = zip(*candidates, strict=True)
        is_duplicate = np.array(list(map(self._picked_texts.has_near_duplicate, texts)))
        scores = add_sampling_noise(self._compute_weights(profiles), self._power, self._rng)
        return scores - _DUPLICATE_PENALTY * is_duplicate

    def store_candidate(self, candidate: Candidate) -> None:
        text, profile = candidate
        spans = tuple((start, end) for start, end in profile.salient_spans.tolist())
        self.picks.append(Pick(0, float(self._compute_weights([profile])[0]), spans))
        self._picked_texts.add_text(text)
        words = self._to_tensor(profile.words)[None]
        self._state = self._mblp.update_memory(self._state, words, words.new_ones(words.shape[:2], dtype=torch.bool))

    def _compute_weights(self, profiles: Sequence[TextProfile]) -> np.ndarray:
        subtask_losses = []
        subtasks = [profile.trigger_rows for profile in profiles], [profile.argument_rows for profile in profiles]
        for predictor, memory, rows in zip(self._mblp.predictors, self._state, subtasks, strict=True):
            row_losses = predictor(*self._to_tensor(np.concatenate(rows)).chunk(2, -1), memory).cpu().numpy()
            subtask_losses.append(np.split(row_losses, np.cumsum(list(map(len, rows)))[:-1]))
        losses = [np.concatenate(parts) @ p.row_weights for p, *parts in zip(profiles, *subtask_losses, strict=True)]
        event_probabilities, seconds = np.array([profile.estimates for profile in profiles]).T
        return compute_weights(np.array(losses), event_probabilities, seconds if self._is_cost_sensitive else 60)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._state[0].device)


@torch.inference_mode()
def score_chunk(extractor: Extractor, texts: Sequence[str], stage: str, parameters: Arrays) -> Arrays:
    """Score `texts` with the `parameters` of `stage`. Raise ValueError if `stage` is not a `ScoringStage` value."""
    if ScoringStage(stage) is ScoringStage.PREFILTER:
        return apply_prefilter(extractor, texts, parameters)
    return pack_profiles(compute_profiles(extractor, texts))


def _score_texts(request: SelectionRequest, texts: Iterable[str], stage: str, parameters: Arrays) -> Iterator[Arrays]:
    chunks = chunk_texts(texts, _CHUNK_BYTES)
    if request.chunk_scorer:
        return request.chunk_scorer(chunks, stage, parameters)
    return (score_chunk(request.extractor, chunk, stage, parameters) for chunk in chunks)


def _plan_batches(request: SelectionRequest, sample: Sequence[Candidate]) -> tuple[np.ndarray, list[int]]:
    """Return the indices of the texts that the full model scores, and the size of each of their batches."""
    texts, count, screen = request.texts, request.count, request.options["screen"]
    event_fraction = fmean(profile.estimates[0] for _, profile in sample)
    text_count = len(texts) if screen == "off" else min(count * compute_batch_size(event_fraction), len(texts))
    batch_sizes = compute_batch_sizes(text_count, count)
    max_text_count = _FULL_MODEL_BYTES / fmean(count_utf8_bytes(text) for text, _ in sample)
    full_model_count = {"auto": max_text_count, "on": _FULL_MODEL_FRACTION * text_count, "off": text_count}[screen]
    if (limit := max(round(full_model_count / count), _MIN_CANDIDATES_PER_BATCH)) >= min(batch_sizes):
        return np.arange(text_count), batch_sizes
    prefilter = fit_prefilter(request.extractor, [(text, profile.trigger_probabilities) for text, profile in sample])
    tracked_texts = track_progress(texts[:text_count], text_count, request.progress)
    chunks = _score_texts(request, tracked_texts, ScoringStage.PREFILTER, prefilter)
    scores = np.concatenate([chunk["event_probability"] for chunk in chunks])
    bounds = pairwise(np.cumsum([0, *batch_sizes]))
    passed = [start + np.sort(np.argsort(-scores[start:end], kind="stable")[:limit]) for start, end in bounds]
    return np.concatenate(passed), [limit] * count


@torch.inference_mode()
def select_by_mblp_sampling(request: SelectionRequest) -> list[Pick]:
    """Draw one text from each batch of `request.texts`. The first texts are a sample that sets the batch size."""
    sample_texts = next(chunk_texts(request.texts, _CHUNK_BYTES))
    sample = list(zip(sample_texts, compute_profiles(request.extractor, sample_texts), strict=True))
    indices, batch_sizes = _plan_batches(request, sample)
    other_texts = PoolView(request.texts, indices[indices >= len(sample)])
    profiles = chain.from_iterable(
        map(unpack_profiles, _score_texts(request, other_texts, ScoringStage.FULL_MODEL, {}))
    )
    candidates = chain(
        (sample[index] for index in indices[indices < len(sample)]), zip(other_texts, profiles, strict=True)
    )
    memory = SamplingMemory(request, compute_power(fmean(profile.estimate_event_density() for _, profile in sample)))
    draws = pick_from_batches(track_progress(candidates, len(indices), request.progress), batch_sizes, memory)
    pairs = list(zip(draws, memory.picks, strict=True))
    if len(indices) == len(request.texts):  # the batches may be too small to hold a useful text
        pairs.sort(key=lambda pair: -(pair[0].importance or 0))
    return [pick._replace(pool_index=int(indices[draw.pool_index])) for draw, pick in pairs]
