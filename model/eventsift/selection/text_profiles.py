"""What the default strategy retains of a text's forward pass. A profile is a few arrays, so workers can exchange it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eventsift.evaluation.annotation_cost import ActionCosts
from eventsift.extractor import Extractor
from eventsift.inference.candidates import compute_link_confidences
from eventsift.inference.lexicon import hash_word
from eventsift.modeling.mblp import MBLP, TOP_LOSS_COUNT, extract_local_predictions
from eventsift.modeling.network import NetworkOutput
from eventsift.preprocessing.batching import Batch
from eventsift.preprocessing.tokenization import TokenizedText
from eventsift.selection.base import Arrays

_WORDS_PER_SENTENCE = 25
_SALIENT_SPAN_COUNT = 3
_SECONDS_PER_ITEM = 4.0  # between checking a correct suggestion and replacing a wrong one


class TextProfile(NamedTuple):
    words: np.ndarray  # (N, H): the input of the selected memory
    trigger_rows: np.ndarray  # (rows, 2 * d_M): `LossPredictor.project_inputs`, for the m largest losses
    argument_rows: np.ndarray
    row_weights: np.ndarray  # (trigger rows + argument rows,)
    trigger_probabilities: np.ndarray  # (N,)
    estimates: np.ndarray  # (2,): the probability of an event, and the annotation time in seconds
    salient_spans: np.ndarray  # (spans, 2): the offsets of the words with the largest losses

    def estimate_event_density(self) -> float:
        """Return the expected trigger words per sentence, up to 1."""
        sentence_count = max(len(self.words) / _WORDS_PER_SENTENCE, 1)
        return min(float(self.trigger_probabilities.sum()) / sentence_count, 1)


def count_top_losses(word_count: int) -> int:
    """Return the m of inter-exter ranking. The paper's value is for a sentence, so it grows with `word_count`."""
    return TOP_LOSS_COUNT * max(word_count, _WORDS_PER_SENTENCE) // _WORDS_PER_SENTENCE


class _WindowOutput(NamedTuple):
    words: Tensor
    trigger_probabilities: Tensor
    trigger_rows: Tensor  # (core words, 2 * d_M)
    trigger_losses: Tensor
    argument_rows: Tensor  # (pairs, 2 * d_M)
    argument_losses: Tensor
    link_probabilities: Tensor
    trigger_count: Tensor  # (1,)


def _split_batch(mblp: MBLP, batch: Batch, output: NetworkOutput) -> list[_WindowOutput]:
    subtasks = words, pairs = extract_local_predictions(output, batch)
    word_counts, pair_counts = (
        torch.bincount(subtask.sample_indices, minlength=len(batch.core_mask)).tolist() for subtask in subtasks
    )
    columns = [words.hidden.split(word_counts), (1 - words.probabilities[:, 0]).split(word_counts)]
    for subtask, counts, predictor, memory in zip(
        subtasks, (word_counts, pair_counts), mblp.predictors, mblp.get_initial_memory(), strict=True
    ):
        inputs = predictor.project_inputs(subtask.hidden, subtask.probabilities)
        columns += [torch.cat(inputs, -1).split(counts), predictor(*inputs, memory).split(counts)]
    links = compute_link_confidences(1 - pairs.probabilities[:, :1], output.mentions, output.arguments)
    trigger_counts = (output.triggers.probability * output.mentions.in_core).sum(1)
    return list(map(_WindowOutput, *columns, links.split(pair_counts), trigger_counts.split(1)))


def _build_profile(extractor: Extractor, tokenized: TokenizedText, windows: Sequence[_WindowOutput]) -> TextProfile:
    text = _WindowOutput(*(torch.cat(parts).cpu() for parts in zip(*windows, strict=True)))
    word_count, trigger_count = len(text.words), float(text.trigger_count.sum())
    # One more example rarely corrects an error on a word that is frequent in the training data.
    word_weights = (1.0 + extractor.word_counts[list(map(hash_word, tokenized.tokens))]).rsqrt()
    weights = torch.cat([word_weights, torch.ones_like(text.argument_losses)])
    losses = torch.cat([text.trigger_losses, text.argument_losses]) * weights
    top_indices = losses.topk(min(count_top_losses(word_count), len(losses))).indices.sort().values
    salient_indices = losses[:word_count].topk(min(_SALIENT_SPAN_COUNT, word_count)).indices.sort().values
    item_count = trigger_count + 2 * float(text.link_probabilities.sum())  # an argument has a span and an arrow
    seconds = ActionCosts().compute_reading_seconds(tokenized.text) + _SECONDS_PER_ITEM * item_count
    return TextProfile(
        words=text.words.half().numpy(),
        trigger_rows=text.trigger_rows[top_indices[top_indices < word_count]].half().numpy(),
        argument_rows=text.argument_rows[top_indices[top_indices >= word_count] - word_count].half().numpy(),
        row_weights=weights[top_indices].numpy(),
        trigger_probabilities=text.trigger_probabilities.numpy(),
        estimates=np.array([min(trigger_count, 1), seconds]),
        salient_spans=np.array([tokenized.offsets[index] for index in salient_indices.tolist()]),
    )


def compute_profiles(extractor: Extractor, texts: Iterable[str]) -> Iterator[TextProfile]:
    """Yield the profile of each of `texts`, none of which is blank."""
    for _, windows, outputs in extractor.engine.run_inference(texts, partial(_split_batch, extractor.mblp)):
        yield _build_profile(extractor, windows[0].tokenized, outputs)


def pack_profiles(profiles: Iterable[TextProfile]) -> Arrays:
    return {f"{index}.{name}": array for index, row in enumerate(profiles) for name, array in row._asdict().items()}


def unpack_profiles(arrays: Arrays) -> Iterator[TextProfile]:
    for index in range(len(arrays) // len(TextProfile._fields)):
        yield TextProfile(*(arrays[f"{index}.{name}"] for name in TextProfile._fields))
