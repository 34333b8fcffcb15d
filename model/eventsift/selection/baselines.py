"""Baselines: sampling by event probability, and the uncertainty, diversity and loss prediction of Shen et al."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from eventsift.data.document import Document
from eventsift.extractor import Extractor
from eventsift.modeling.mblp import compute_importance
from eventsift.selection.base import Pick, SelectionRequest, pick_top_scores
from eventsift.selection.mblp_paper import EncodedText, encode_texts
from eventsift.utils.progress import track_progress

_MIN_SAMPLING_WEIGHT = 0.05
_MAX_EMBEDDED_TEXTS = 20_000  # k-center stores an embedding per text, for the pool and for the labelled texts


def _compute_entropy(subtask: int, hidden: Tensor, probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(-1) / math.log(max(probabilities.shape[1], 2))


def _average_top_values(encoded: EncodedText, top_count: int | None) -> float:
    values = torch.cat([encoded.triggers, encoded.arguments])
    return float(compute_importance(values, torch.zeros_like(values, dtype=torch.long), 1, top_count))


def compute_entropies(extractor: Extractor, texts: Iterable[str], top_count: int | None) -> Iterator[float]:
    """Yield, for each of `texts`, the mean of its `top_count` largest entropies, each divided by log K."""
    return (_average_top_values(text, top_count) for text in encode_texts(extractor.engine, texts, _compute_entropy))


def predict_losses(extractor: Extractor, texts: Iterable[str], top_count: int | None) -> Iterator[float]:
    """Yield the mean of each text's `top_count` largest predicted losses, without memory (Yoo and Kweon 2019)."""
    predictors, memory = extractor.mblp.predictors, extractor.mblp.get_initial_memory()

    def predict_rows(subtask: int, hidden: Tensor, probabilities: Tensor) -> Tensor:
        return predictors[subtask].predict_losses(hidden, probabilities, memory[subtask])

    return (_average_top_values(text, top_count) for text in encode_texts(extractor.engine, texts, predict_rows))


def select_by_uncertainty(request: SelectionRequest) -> list[Pick]:
    return pick_top_scores(request, compute_entropies(request.extractor, request.texts, request.top_count))


def select_by_predicted_loss(request: SelectionRequest) -> list[Pick]:
    return pick_top_scores(request, predict_losses(request.extractor, request.texts, request.top_count))


def select_by_event_sampling(request: SelectionRequest) -> list[Pick]:
    """Sample without replacement, weighted by min(1, the sum of a text's trigger confidences) plus a constant."""

    def compute_noisy_score(document: Document) -> float:
        confidences = {(event.start, event.end): event.confidence or 0 for event in document.events}
        return math.log(min(sum(confidences.values()), 1) + _MIN_SAMPLING_WEIGHT) + request.rng.gumbel()

    return pick_top_scores(request, map(compute_noisy_score, request.extractor.predict_lazily(request.texts)))


def select_by_diversity(request: SelectionRequest) -> list[Pick]:
    return _select_by_k_center(request, lambda _: 1.0)


def select_by_uncertainty_diversity(request: SelectionRequest) -> list[Pick]:
    return _select_by_k_center(request, lambda entropies: _average_top_values(entropies, request.top_count))


@torch.inference_mode()
def _select_by_k_center(request: SelectionRequest, compute_weight: Callable[[EncodedText], float]) -> list[Pick]:
    """Greedily pick the text with the largest weighted distance from all labelled and picked texts."""

    def embed_texts(texts: Sequence[str]) -> Iterator[tuple[Tensor, float]]:
        encoded = encode_texts(request.extractor.engine, texts, _compute_entropy)
        for text in track_progress(encoded, len(texts), request.progress):
            yield torch.nn.functional.normalize(text.words.mean(0), dim=0).cpu(), compute_weight(text)

    rows, row_weights = zip(*embed_texts(request.texts[: max(_MAX_EMBEDDED_TEXTS, request.count)]), strict=True)
    vectors, weights = torch.stack(rows), torch.tensor(row_weights)
    min_distances = torch.full((len(vectors),), 2.0)  # the maximum distance between unit vectors

    def add_center(center: Tensor) -> None:
        torch.minimum(min_distances, (2 - 2 * vectors @ center).clamp(min=0).sqrt(), out=min_distances)

    labelled_texts = [document.text for document in request.labelled if document.text.strip()]
    for center, _ in embed_texts(labelled_texts[-_MAX_EMBEDDED_TEXTS:]):
        add_center(center)
    picks, is_picked = [], torch.zeros(len(vectors), dtype=torch.bool)
    for _ in range(request.count):
        score, index = (min_distances * weights).masked_fill(is_picked, -1).max(0)
        picks.append(Pick(int(index), float(score)))
        is_picked[index] = True
        add_center(vectors[index])
    return picks
