"""Selection by memory-based loss prediction, as published by Shen et al. (2021)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eventsift.inference.engine import InferenceEngine
from eventsift.modeling.mblp import MBLP, compute_importance, extract_local_predictions
from eventsift.modeling.network import NetworkOutput
from eventsift.preprocessing.batching import Batch
from eventsift.selection.base import Pick, SelectionRequest, compute_batch_sizes, pick_from_batches
from eventsift.utils.progress import track_progress


class EncodedText(NamedTuple):
    words: Tensor  # (core words, H)
    triggers: Tensor  # one row per word
    arguments: Tensor  # one row per pair


def encode_texts(
    engine: InferenceEngine, texts: Iterable[str], transform: Callable[[int, Tensor, Tensor], Tensor]
) -> Iterator[EncodedText]:
    """Run `engine` on `texts`. `transform` maps a subtask's index, h and P to one row per local prediction."""

    def split_batch(batch: Batch, output: NetworkOutput) -> list[tuple[Tensor, ...]]:
        subtasks = extract_local_predictions(output, batch)
        counts = [torch.bincount(rows.sample_indices, minlength=len(batch.core_mask)).tolist() for rows in subtasks]
        rows = [transform(index, *subtask[:2]).split(counts[index]) for index, subtask in enumerate(subtasks)]
        return list(zip(subtasks[0].hidden.split(counts[0]), *rows, strict=True))

    for _, _, results in engine.run_inference(texts, split_batch):
        yield EncodedText(*map(torch.cat, zip(*results, strict=True)))


class _MblpMemory:
    def __init__(self, mblp: MBLP, top_count: int | None) -> None:
        self.mblp, self.top_count, self.state = mblp, top_count, mblp.get_initial_memory()

    def project_inputs(self, subtask: int, hidden: Tensor, probabilities: Tensor) -> Tensor:
        return torch.cat(self.mblp.predictors[subtask].project_inputs(hidden, probabilities), -1)

    def compute_importances(self, candidates: Sequence[EncodedText]) -> np.ndarray:
        losses, indices = [], []
        _, *subtasks = zip(*candidates, strict=True)
        for predictor, matrix, rows in zip(self.mblp.predictors, self.state, subtasks, strict=True):
            losses.append(predictor(*torch.cat(rows).chunk(2, -1), matrix))
            indices.append(torch.repeat_interleave(torch.tensor(list(map(len, rows)), device=matrix.device)))
        return compute_importance(torch.cat(losses), torch.cat(indices), len(candidates), self.top_count).cpu().numpy()

    def store_candidate(self, candidate: EncodedText) -> None:
        words = candidate.words[None]
        self.state = self.mblp.update_memory(self.state, words, words.new_ones(words.shape[:2], dtype=torch.bool))


@torch.inference_mode()
def select_by_mblp(request: SelectionRequest) -> list[Pick]:
    """Apply batch-based selection to `request`, with the selected memory module and inter-exter ranking."""
    memory, text_count = _MblpMemory(request.extractor.mblp, request.top_count), len(request.texts)
    encoded = encode_texts(request.extractor.engine, request.texts, memory.project_inputs)
    candidates = track_progress(encoded, text_count, request.progress)
    return pick_from_batches(candidates, compute_batch_sizes(text_count, request.count), memory)
