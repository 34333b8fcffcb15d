"""Sampling of training batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eventsift.data.document import Document, Label
from eventsift.data.schema import Schema
from eventsift.preprocessing.batching import group_by_length
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.targets import WindowItems, encode_targets
from eventsift.preprocessing.tokenization import Window


class TrainingExample(NamedTuple):
    window: Window
    items: WindowItems
    unannotated_labels: frozenset[Label]


@dataclass
class BatchSampler:
    """Samples batches of up to `batch_tokens` from `windows`, which holds the windows of each of `documents`."""

    documents: Sequence[Document]
    windows: Sequence[Sequence[Window]]
    schema: Schema
    statistics: CorpusStatistics
    batch_tokens: int
    rng: np.random.Generator
    _targets: dict[int, list[WindowItems]] = field(default_factory=dict, init=False)

    def sample_batches(
        self, indices: Sequence[int], oversampled: Sequence[int] = ()
    ) -> Iterator[list[TrainingExample]]:
        """Yield an infinite stream of epochs, with the parameters of `sample_epoch`."""
        while True:
            yield from self.sample_epoch(indices, oversampled)

    def sample_epoch(self, indices: Sequence[int], oversampled: Sequence[int] = ()) -> Iterator[list[TrainingExample]]:
        """Yield similar-length batches that contain each window of the documents at `indices`.

        With `oversampled` indices, they contain all of those windows and twice as many sampled from `indices`.
        """
        all_keys, oversampled_keys = (
            [(index, window_index) for index in subset for window_index in range(len(self.windows[index]))]
            for subset in (indices, oversampled)
        )
        keys = all_keys
        if oversampled_keys:
            replayed = self.rng.permutation(len(all_keys))[: 2 * len(oversampled_keys)]
            keys = oversampled_keys + [all_keys[row] for row in replayed]
        lengths = [self.windows[index][window_index].token_count + 2 for index, window_index in keys]
        order = np.argsort(lengths * self.rng.uniform(0.9, 1.1, len(keys))).tolist()
        groups = list(group_by_length(lengths, order, self.batch_tokens))
        for group_index in self.rng.permutation(len(groups)):
            yield [self._build_example(*keys[row]) for row in groups[group_index]]

    def _build_example(self, index: int, window_index: int) -> TrainingExample:
        document, windows = self.documents[index], self.windows[index]
        if index not in self._targets:  # lazy, because continued training samples only a few documents
            self._targets[index] = encode_targets(document, windows, self.schema, self.statistics)
        return TrainingExample(windows[window_index], self._targets[index][window_index], document.unannotated_labels)
