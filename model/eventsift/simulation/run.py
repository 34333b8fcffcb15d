"""One simulated run, using the same selection, suggestion and training code as a live project."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from filelock import FileLock

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.evaluation.annotation_cost import ActionCosts, compute_annotation_cost
from eventsift.evaluation.metrics import compute_scores
from eventsift.selection.registry import DEFAULT_STRATEGY, StrategySpec, select_texts
from eventsift.simulation.curves import CurvePoint
from eventsift.training.schedule import can_consolidate, is_consolidation_due
from eventsift.utils.atomic_write import write_file_atomically
from eventsift.utils.process_setup import release_memory

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

ORACLE = "oracle"  # the default strategy with access to gold labels, as an upper bound
ALL_DATA = "all-data"
CONSOLIDATION_KEY = "consolidation limit"
Batches = list[list[int]]  # the pool indices selected in each round


@dataclass(frozen=True)
class SimulationConfig:
    pool: Sequence[Document]
    test: Sequence[Document]
    schema: Schema
    batch_size: int
    encoder: str | None = None
    consolidation_minutes: float = 0

    def to_json(self) -> dict[str, Any]:
        """Return the content of simulation.json: the settings that comparable runs must share."""
        pool, test = (_compute_digest([d.compute_fingerprint() for d in split]) for split in (self.pool, self.test))
        settings = {"pool": pool, "test set": test, "batch": self.batch_size, "encoder": self.encoder}
        return settings | {CONSOLIDATION_KEY: self.consolidation_minutes or None}


class RoundResult(NamedTuple):
    """The selected `documents`, the previous model's `suggestions` for them, and the retrained `extractor`."""

    documents: list[Document]
    suggestions: Sequence[Document | None]
    extractor: "Extractor"


def normalize_strategy_name(strategy: str) -> str:
    """Return the canonical spelling of `strategy`. Raise StrategyError if it is invalid."""
    return strategy if strategy == ORACLE else str(StrategySpec.parse(strategy))


def read_run_file(path: Path) -> tuple[Batches, list[CurvePoint]]:
    """Return the completed rounds stored at `path`, or empty lists if it does not exist."""
    state = json.loads(path.read_bytes()) if path.exists() else {"picks": [], "points": []}
    return state["picks"], [CurvePoint.from_json(row) for row in state["points"]]


def _compute_digest(value: Any) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class SimulationRun:
    """One `strategy` and `seed`. `directory` holds its run file, and its latest checkpoint until it completes."""

    config: SimulationConfig
    directory: Path
    strategy: str
    seed: int
    round_count: int

    def count_completed_rounds(self) -> int:
        return min(len(read_run_file(self._get_path("json"))[1]), self.round_count)

    def run_remaining_rounds(self, on_round_end: Callable[[], None] = lambda: None) -> None:
        """Resume from the run file. After each round, save the state and call `on_round_end`."""
        batches, points = read_run_file(self._get_path("json"))
        for result in self.iterate_rounds(batches, [point.effort_seconds for point in points]):
            points.append(self._evaluate_round(result, points[-1] if points else None))
            if (len(points) > 1 or self.config.consolidation_minutes) and len(points) < self.round_count:
                result.extractor.save(self._get_path(str(len(batches))))
            with write_file_atomically(self._get_path("json")) as stream:
                json.dump({"picks": batches, "points": [point.to_json() for point in points]}, stream)
            shutil.rmtree(self._get_path(str(len(batches) - 1)), ignore_errors=True)
            release_memory()
            on_round_end()

    def iterate_rounds(self, batches: Batches, efforts: list[float]) -> Iterator[RoundResult]:
        """Select, pre-annotate and retrain in each round that follows `batches`.

        Each round appends its batch to `batches`, and its cumulative seconds of annotation to `efforts`.
        """
        extractor = self._restore_extractor(batches, efforts)
        while len(batches) < self.round_count:
            batches.append(self._select_batch(batches, extractor))
            documents = self._get_documents(batches[-1:])
            suggestions = extractor.suggest([d.text for d in documents]) if extractor else [None] * len(documents)
            seconds = sum(cost.seconds for cost in map(compute_annotation_cost, documents, suggestions))
            efforts.append(round(sum(efforts[-1:]) + seconds, 1))
            extractor = self._consolidate_if_due(self._train_extractor(batches, extractor), batches, efforts)
            yield RoundResult(documents, suggestions, extractor)

    def delete_first_model(self) -> None:
        batches, _ = read_run_file(self._get_path("json"))
        shutil.rmtree(self._get_first_model_directory(batches[:1]), ignore_errors=True)

    @property
    def _base_strategy(self) -> str:
        return DEFAULT_STRATEGY if self.strategy == ORACLE else self.strategy

    def _get_path(self, suffix: str) -> Path:
        return self.directory / f"{re.sub('[:,=]', '_', self.strategy)}.{self.seed}.{suffix}"

    def _get_first_model_directory(self, batches: Batches) -> Path:
        """Strategies with the same first batch share its model."""
        return self.directory / f"first.{_compute_digest((self.seed, batches))}"

    def _derive_seed(self, batches: Batches) -> int:
        return int(np.random.default_rng([self.seed, len(batches)]).integers(2**31))

    def _get_documents(self, batches: Batches) -> list[Document]:
        return [self.config.pool[index] for batch in batches for index in batch]

    def _list_unlabelled_indices(self, batches: Batches) -> list[int]:
        return sorted(set(range(len(self.config.pool))).difference(*batches))

    def _select_batch(self, batches: Batches, extractor: "Extractor | None") -> list[int]:
        remaining_indices = self._list_unlabelled_indices(batches)
        if self.strategy == ALL_DATA:
            return remaining_indices
        candidates = self._get_documents([remaining_indices])
        count, seed = min(self.config.batch_size, len(candidates)), self._derive_seed(batches)
        if self.strategy == ORACLE and extractor:
            from eventsift.simulation.oracle import select_by_true_errors

            return [remaining_indices[index] for index in select_by_true_errors(extractor, candidates, count, seed)]
        texts, strategy = [document.text for document in candidates], self._base_strategy
        labelled, event_types = self._get_documents(batches), self.config.schema.event_types
        selected = select_texts(texts, count, extractor, strategy, seed, labelled=labelled, event_types=event_types)
        return [remaining_indices[item.pool_index] for item in selected]

    def _train_extractor(self, batches: Batches, previous: "Extractor | None") -> "Extractor":
        from eventsift.extractor import Extractor
        from eventsift.training.pipeline import TrainingOptions, train_extractor

        documents, schema = self._get_documents(batches), self.config.schema
        options = TrainingOptions(self.config.encoder, self._derive_seed(batches))
        if previous is not None:
            # The loss predictor does not affect extraction, so it is trained only if the strategy uses it.
            options = replace(options, mblp=StrategySpec.parse(self._base_strategy).requires_loss_predictor)
            return train_extractor(documents, schema, options, previous)
        model_directory = self._get_first_model_directory(batches)
        with FileLock(f"{model_directory}.lock"):
            if not model_directory.exists():
                texts = [document.text for document in self.config.pool]
                train_extractor(documents, schema, options, pool=texts).save(model_directory)
        return Extractor.load(model_directory)

    def _consolidate_if_due(self, extractor: "Extractor", batches: Batches, efforts: list[float]) -> "Extractor":
        """A consolidation gets the annotator's time since the previous one, up to the configured limit."""
        from eventsift.training.consolidation import consolidate_extractor
        from eventsift.training.pipeline import TrainingOptions

        if not self.config.consolidation_minutes:
            return extractor
        minutes, consolidated_count, consolidated_effort = 0.0, 0, 0.0
        for count in range(1, len(batches) + 1):
            documents, pool = self._get_documents(batches[:count]), self._list_unlabelled_indices(batches[:count])
            texts, minutes = [self.config.pool[index].text for index in pool], 0
            is_due = is_consolidation_due(len(documents) - consolidated_count, consolidated_count)
            if is_due and can_consolidate(documents, texts):
                minutes = min((efforts[count - 1] - consolidated_effort) / 60, self.config.consolidation_minutes)
                consolidated_count, consolidated_effort = len(documents), efforts[count - 1]
        if not minutes:
            return extractor
        return consolidate_extractor(
            extractor, documents, texts, TrainingOptions(seed=self._derive_seed(batches)), minutes
        )

    def _restore_extractor(self, batches: Batches, efforts: list[float]) -> "Extractor | None":
        """Load the latest checkpoint. A completed run has none, so extending it retrains on `batches`."""
        from eventsift.extractor import Extractor

        if (checkpoint := self._get_path(str(len(batches)))).exists():
            return Extractor.load(checkpoint)
        extractor = None
        for count in range(1, len(batches) + 1):
            extractor = self._train_extractor(batches[:count], extractor)
            extractor = self._consolidate_if_due(extractor, batches[:count], efforts)
        return extractor

    def _evaluate_round(self, result: RoundResult, previous: CurvePoint | None) -> CurvePoint:
        documents, suggestions, extractor = result
        previous, test = previous or CurvePoint(self.strategy, self.seed), self.config.test
        scores = compute_scores(zip(test, extractor.predict([document.text for document in test]), strict=True))
        costs = list(map(compute_annotation_cost, documents, suggestions))
        reading_seconds = sum(ActionCosts().compute_reading_seconds(document.text) for document in documents)
        unassisted_seconds = sum(compute_annotation_cost(document).seconds for document in documents)
        return previous._replace(
            round=previous.round + 1,
            tasks=previous.tasks + len(documents),
            words=round(previous.words + sum(cost.words for cost in costs), 1),
            edits=previous.edits + sum(cost.edits for cost in costs),
            effort_seconds=round(previous.effort_seconds + sum(cost.seconds for cost in costs), 1),
            trigger_f1=round(scores["trigger"].f1, 2),
            argument_f1=round(scores["argument"].f1, 2),
            attached_f1=round(scores["attached"].f1, 2),
            quality=round(scores.quality, 2),
            reading_seconds=round(previous.reading_seconds + reading_seconds, 1),
            unassisted_seconds=round(previous.unassisted_seconds + unassisted_seconds, 1),
        )
