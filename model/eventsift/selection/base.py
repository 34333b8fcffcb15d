"""The strategy interface, and batch-based selection (Shen et al. 2021, Algorithm 1, lines 14 to 19)."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from eventsift.data.document import Document, Offsets
from eventsift.utils.progress import ProgressCallback, track_progress

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

Candidate = TypeVar("Candidate", contravariant=True)
Arrays = dict[str, np.ndarray]
ChunkScorer = Callable[[Iterable[list[str]], str, Arrays], Iterator[Arrays]]
"""Takes (chunks, stage, parameters) and yields the result of `mblp_sampling.score_chunk` for each chunk, in order."""

_GROUP_SIZE = 32  # candidates scored together, so that a batch of any size fits in memory


class Pick(NamedTuple):
    """A selected text. Some strategies report its `importance` and the `salient_spans` that contributed most to it."""

    pool_index: int
    importance: float | None = None
    salient_spans: tuple[Offsets, ...] = ()


@dataclass(frozen=True)
class SelectionRequest:
    """A strategy's input. `texts` are shuffled, distinct and not blank, and `count` is between 1 and their number."""

    extractor: "Extractor"
    texts: Sequence[str]
    count: int
    options: Mapping[str, str]
    rng: np.random.Generator
    labelled: Sequence[Document] = ()
    progress: ProgressCallback | None = None
    chunk_scorer: ChunkScorer | None = None

    @property
    def top_count(self) -> int | None:
        """The option m: how many of a text's largest losses are averaged, or None for all."""
        return None if self.options["m"] == "all" else int(self.options["m"])


class SelectionStrategy(Protocol):
    def __call__(self, request: SelectionRequest) -> list[Pick]:
        """Return `request.count` picks that index `request.texts`, in labelling order."""


class SelectionMemory(Protocol[Candidate]):
    def compute_importances(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """Return the importance of each of `candidates`, given the stored ones."""

    def store_candidate(self, candidate: Candidate) -> None: ...


def pick_top_scores(request: SelectionRequest, scores: Iterable[float]) -> list[Pick]:
    """Pick the texts of `request` with the highest `scores`."""
    indexed = enumerate(track_progress(scores, len(request.texts), request.progress))
    return [Pick(*pair) for pair in heapq.nlargest(request.count, indexed, key=lambda pair: pair[1])]


def compute_batch_sizes(item_count: int, batch_count: int) -> list[int]:
    return np.diff(np.arange(batch_count + 1) * item_count // batch_count).tolist()


def pick_from_batches(
    candidates: Iterator[Candidate], batch_sizes: Iterable[int], memory: SelectionMemory[Candidate]
) -> list[Pick]:
    """Pick the most important of each batch of `candidates`, and store it in `memory` before scoring the next."""
    picks, offset = [], 0
    for batch_size in batch_sizes:
        batch, best = islice(candidates, batch_size), None
        while group := list(islice(batch, _GROUP_SIZE)):
            importances = memory.compute_importances(group)
            index = int(importances.argmax())
            if best is None or importances[index] > best[1]:
                best = offset + index, float(importances[index]), group[index]
            offset += len(group)
        assert best is not None
        picks.append(Pick(*best[:2]))
        memory.store_candidate(best[2])
    return picks
