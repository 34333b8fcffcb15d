"""Pseudo-labels: each teacher's predictions on one sample of the pool."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.data.segmentation import split_sentences
from eventsift.extractor import Extractor
from eventsift.formats.jsonl import read_jsonl, write_jsonl
from eventsift.inference.engine import chunk_texts

_MAX_TEXT_CHARACTERS = 4000
_CHUNK_BYTES = 10_000  # a caller can pause only between chunks


def sample_excerpt(text: str, rng: np.random.Generator) -> str:
    """Return `text` or, if it is long, consecutive sentences from a random position in it."""
    if len(text) <= _MAX_TEXT_CHARACTERS:
        return text
    offset = int(rng.integers(len(text) - _MAX_TEXT_CHARACTERS))
    excerpt = text[offset : offset + _MAX_TEXT_CHARACTERS]
    sentences = split_sentences(excerpt)
    return excerpt[sentences[1][0] : sentences[-2][1]] if len(sentences) > 2 else excerpt


class PseudoLabels:
    """`by_teacher` has one list of documents per teacher, all with the same texts."""

    def __init__(self, by_teacher: Iterable[list[Document]] = ()) -> None:
        self.by_teacher = list(by_teacher)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(list(read_jsonl(path)) for path in sorted(directory.glob("teacher-*.jsonl")))

    def save(self, directory: Path) -> None:
        for index, documents in enumerate(self.by_teacher):
            write_jsonl(documents, directory / f"teacher-{index}.jsonl")

    def list_texts(self) -> list[str]:
        return [document.text for document in self.by_teacher[0]]

    def add_teacher(self, teacher: Extractor, texts: Sequence[str], on_chunk: Callable[[], None]) -> None:
        """Add the predictions of `teacher` for `texts`, calling `on_chunk` every few seconds."""
        documents = []
        for chunk in chunk_texts(texts, _CHUNK_BYTES):
            documents += teacher.predict(chunk)
            on_chunk()
        teacher.engine.clear_cache()
        self.by_teacher.append(documents)

    def sample_documents(self, schema: Schema, rng: np.random.Generator) -> Iterator[Document]:
        """Yield each text once, in random order, as a random teacher labelled it. A student learns their mean."""
        # A label that no teacher predicts is rare or new, and its absence is no evidence.
        predicted_labels = chain.from_iterable(d.list_label_occurrences() for d in chain(*self.by_teacher))
        unannotated_labels = frozenset(schema.get_labels()).difference(predicted_labels)
        for index in rng.permutation(len(self.by_teacher[0])):
            document = self.by_teacher[rng.integers(len(self.by_teacher))][index]
            if not document.exceeds_span_density():
                yield replace(document, unannotated_labels=unannotated_labels)
