"""Length-based batching, and collation of windows into padded tensors.

Shapes here and in the network: B windows, L tokens, N words, W span widths, H encoder width, D head width.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eventsift.data.document import Label
from eventsift.data.schema import Schema
from eventsift.preprocessing.targets import Link, Mention, WindowItems
from eventsift.preprocessing.tokenization import Window, WordTokenizer

_PADDING_MULTIPLE = 4  # oneDNN compiles and caches kernels per input shape, at the cost of one sentence's inference


@dataclass(frozen=True)
class _TensorGroup:
    def to(self, device: torch.device) -> Self:
        return replace(self, **{field.name: getattr(self, field.name).to(device) for field in fields(self)})


@dataclass(frozen=True)
class Batch(_TensorGroup):
    token_ids: Tensor  # (B, L)
    token_mask: Tensor  # (B, L)
    word_indices: Tensor  # (B, L), -1 for special tokens and padding
    word_mask: Tensor  # (B, N)
    core_mask: Tensor  # (B, N)
    sentence_ends: Tensor  # (B, N)


@dataclass(frozen=True)
class Targets(_TensorGroup):
    """Gold items as index rows that start with the batch row, and masks of each window's unannotated labels."""

    triggers: Tensor  # (rows, 4): row, then a Mention
    spans: Tensor  # (rows, 4)
    arguments: Tensor  # (rows, 7): row, then a Link
    relations: Tensor  # (rows, 7)
    unannotated_events: Tensor  # (B, event types)
    unannotated_spans: Tensor  # (B, entity types + roles)
    unannotated_roles: Tensor  # (B, roles)
    unannotated_relations: Tensor  # (B, relation types)


def group_by_length(lengths: Sequence[int], order: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Split `order`, a sequence of indices into `lengths`, into groups of at most `max_tokens` after padding."""
    group: list[int] = []
    max_length = 0
    for index in order:
        if group and max(max_length, lengths[index]) * (len(group) + 1) > max_tokens:
            yield group
            group, max_length = [], 0
        group.append(index)
        max_length = max(max_length, lengths[index])
    if group:
        yield group


def batch_by_length(windows: Sequence[Window], max_tokens: int) -> list[list[int]]:
    """Group the indices of `windows` into batches of `max_tokens`, longest first so that the last are fastest."""
    lengths = [window.token_count + 2 for window in windows]
    order = sorted(range(len(windows)), key=lengths.__getitem__, reverse=True)
    return list(group_by_length(lengths, order, max_tokens))


def collate_windows(windows: Sequence[Window], tokenizer: WordTokenizer) -> Batch:
    token_counts = np.array([window.token_count + 2 for window in windows])
    bounds = np.array([(w.end - w.start, w.core_start - w.start, w.core_end - w.start) for w in windows])
    padded_length = -(-token_counts.max() // _PADDING_MULTIPLE) * _PADDING_MULTIPLE
    token_ids = np.full((len(windows), padded_length), tokenizer.padding_id)
    word_indices = np.full_like(token_ids, -1)
    positions = np.arange(bounds[:, 0].max())
    sentence_ends = np.zeros((len(windows), len(positions)), dtype=bool)
    for row, window in enumerate(windows):
        word_count = window.end - window.start
        token_ids[row, : window.token_count + 2] = [tokenizer.start_id, *window.get_token_ids(), tokenizer.end_id]
        word_indices[row, 1 : window.token_count + 1] = positions[:word_count].repeat(window.count_tokens_per_word())
        sentence_ends[row, :word_count] = window.flag_sentence_ends()
    arrays = (
        token_ids,
        np.arange(token_ids.shape[1]) < token_counts[:, None],
        word_indices,
        positions < bounds[:, :1],
        (positions >= bounds[:, 1:2]) & (positions < bounds[:, 2:]),
        sentence_ends,
    )
    return Batch(*map(torch.from_numpy, arrays))


def collate_targets(
    items: Sequence[WindowItems], unannotated_labels: Sequence[frozenset[Label]], schema: Schema
) -> Targets:
    def stack_items(kind: str, item_class: type[Mention | Link]) -> Tensor:
        rows = [(row, *item[:-1]) for row, window in enumerate(items) for item in getattr(window, kind)]
        return torch.tensor(rows, dtype=torch.long).reshape(-1, len(item_class._fields))

    def build_label_mask(*kinds: str) -> Tensor:
        labels = schema.get_labels(*kinds)
        return torch.tensor([[label in window for label in labels] for window in unannotated_labels], dtype=torch.bool)

    return Targets(
        stack_items("triggers", Mention),
        stack_items("spans", Mention),
        stack_items("arguments", Link),
        stack_items("relations", Link),
        build_label_mask("event"),
        build_label_mask("entity", "role"),
        build_label_mask("role"),
        build_label_mask("relation"),
    )
