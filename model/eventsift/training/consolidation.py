"""Consolidation: self-training on the pool from an ensemble, with mention replacement as the student's noise."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch

from eventsift.data.document import Document
from eventsift.data.phrases import PhraseStatistics
from eventsift.data.segmentation import count_utf8_bytes
from eventsift.errors import CheckpointError, CorpusError
from eventsift.extractor import Extractor
from eventsift.inference.lexicon import count_words
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.training.augmentation import MentionReplacer
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.training.pseudo_labels import PseudoLabels, sample_excerpt
from eventsift.training.sampling import BatchSampler, TrainingExample
from eventsift.training.schedule import MAX_BATCH_TOKENS, compute_consolidation_schedule, estimate_max_steps
from eventsift.training.trainer import DelayedTrainer, TrainingBatch
from eventsift.utils.atomic_write import write_directory_atomically
from eventsift.utils.process_setup import release_memory
from eventsift.utils.progress import ProgressCallback

_PASS_BYTES = 30_000  # of labelled texts, and as many of pool texts
_POOL_BYTES_PER_STEP = 600  # so that the student reads a pool text about three times
_REPLACEMENT_PROBABILITY, _TRIGGER_REPLACEMENT_PROBABILITY = 0.6, 0.3
_MASK_PROBABILITY = 0.15
_RATE_SCALE = 1.4
_ADMISSION_FRACTION = 0.7  # of the steps. A document that arrives later would be seen too rarely to count as trained on
_MAX_TEACHER_TIME_FRACTION = 0.4  # of a time limit; after it, no further teacher is started
_STATE_FILENAME = "consolidation.json"

Item = TypeVar("Item")
_get_text = attrgetter("text")


@dataclass
class ConsolidationState:
    """The field names are the keys of a checkpoint. A time limit can reduce `total_steps` below `planned_steps`."""

    teacher_count: int  # including the initial model
    steps_per_teacher: int
    planned_steps: int
    total_steps: int
    completed_steps: int = 0
    elapsed_seconds: float = 0


class ConsolidationRun:
    """Trains `student` in place. Further teachers are initialized as `options` says, and its seed is the run's."""

    def __init__(
        self, student: Extractor, options: TrainingOptions, state: ConsolidationState, pseudo_labels: PseudoLabels
    ) -> None:
        self.state, self._student, self._options, self._pseudo_labels = state, student, options, pseudo_labels
        self._trainer = DelayedTrainer(student.engine, student.mblp, _RATE_SCALE, _MASK_PROBABILITY)
        self._last_pass_steps = 0

    @classmethod
    def start(cls, model: Extractor, documents: Sequence[Document], options: TrainingOptions, minutes: float) -> Self:
        """Plan a run on a copy of `model`, trained on `documents`. `minutes` do not limit the steps on CUDA."""
        network, texts = model.engine.network, model.tokenizer.tokenize_texts(list(map(_get_text, documents)))
        weight_count = sum(weight.numel() for weight in network.encoder.parameters() if weight.requires_grad)
        limits = [options.steps] if options.steps else []
        limits += [estimate_max_steps(minutes, weight_count)] if network.hardware.device.type != "cuda" else []
        token_count = sum(window.token_count for text in texts for window in model.engine.build_windows(text))
        teacher_count, teacher_steps, steps = compute_consolidation_schedule(token_count, min(limits, default=None))
        state = ConsolidationState(teacher_count, teacher_steps, steps, steps)
        return cls(model.copy(), options, state, PseudoLabels())

    @classmethod
    def load(cls, directory: Path, options: TrainingOptions) -> Self:
        """Resume from `directory`, with new optimizer moments. Raise CheckpointError if it is damaged."""
        try:
            state = ConsolidationState(**json.loads((directory / _STATE_FILENAME).read_bytes()))
            return cls(Extractor.load(directory / "student"), options, state, PseudoLabels.load(directory))
        except (OSError, ValueError, TypeError, CorpusError) as error:
            raise CheckpointError(f"The checkpoint in {directory} is damaged ({error}). Delete it.") from error

    def save(self, directory: Path) -> None:
        with write_directory_atomically(directory, _STATE_FILENAME) as staging:
            self._student.save(staging / "student")
            self._pseudo_labels.save(staging)
            (staging / _STATE_FILENAME).write_text(json.dumps(asdict(self.state)))

    @property
    def is_complete(self) -> bool:
        return self.state.completed_steps >= self.state.total_steps

    def advance(self, documents: Sequence[Document], pool: Sequence[str], progress: ProgressCallback | None) -> None:
        """Add a teacher, or train the student for a few steps. `documents` may change between calls."""
        state, teacher_index = self.state, len(self._pseudo_labels.by_teacher)
        rng = np.random.default_rng([self._options.seed, teacher_index, state.completed_steps])

        def report_progress(student_step: int, teacher_fraction: float = 0) -> None:
            if progress:
                completed_teachers = min(max(teacher_index - 1, 0) + teacher_fraction, state.teacher_count - 1)
                total = (state.teacher_count - 1) * state.steps_per_teacher + state.total_steps
                progress(round(completed_teachers * state.steps_per_teacher) + student_step, total)

        if not teacher_index:
            excerpts = (sample_excerpt(text, rng) for text in _shuffle(pool, rng) if text.strip())
            texts = _take_bytes(excerpts, _POOL_BYTES_PER_STEP * state.total_steps, str)
            self._pseudo_labels.add_teacher(self._student, texts, lambda: report_progress(0))
        elif teacher_index < state.teacher_count:
            encoder, seed = self._student.encoder_name, int(rng.integers(2**31))
            options = replace(self._options, encoder=encoder, seed=seed, steps=None, mblp=False)
            teacher = train_extractor(
                documents, self._student.schema, options, progress=lambda step, total: report_progress(0, step / total)
            )
            self._pseudo_labels.add_teacher(teacher, self._pseudo_labels.list_texts(), lambda: report_progress(0, 1))
            del teacher
        else:
            self._train_student(self._admit_documents(documents), rng, lambda step, _: report_progress(step))
        release_memory()  # variable batch shapes fragment the heap

    def record_elapsed_time(self, seconds: float, limit_seconds: float) -> None:
        """Add the `seconds` that the last `advance` took, and fit the rest of the run into `limit_seconds`."""
        state = self.state
        state.elapsed_seconds += seconds
        if self._last_pass_steps:
            remaining_steps = max(limit_seconds - state.elapsed_seconds, 0) * self._last_pass_steps / seconds
            state.total_steps = min(state.planned_steps, state.completed_steps + int(remaining_steps))
        elif state.elapsed_seconds > _MAX_TEACHER_TIME_FRACTION * limit_seconds:
            state.teacher_count = len(self._pseudo_labels.by_teacher)

    def finish_extractor(self, documents: Sequence[Document]) -> Extractor:
        """Return the student, with its quantization calibrated on a sample of `documents`."""
        engine, rng = self._student.engine, np.random.default_rng(self._options.seed)
        excerpts = (sample_excerpt(document.text, rng) for document in _shuffle(documents, rng))
        texts = engine.tokenizer.tokenize_texts(_take_bytes(excerpts, _PASS_BYTES // 2, str))
        windows = list(chain.from_iterable(map(engine.build_windows, texts)))
        return replace(self._student, engine=engine.calibrate_quantization(windows))

    def _train_student(
        self, documents: Sequence[Document], rng: np.random.Generator, progress: ProgressCallback
    ) -> None:
        state, labelled_texts = self.state, set(map(_get_text, documents))
        torch.manual_seed(rng.integers(2**31))
        labelled = _take_bytes(
            chain.from_iterable(map(_shuffle, repeat(documents), repeat(rng))), _PASS_BYTES, _get_text
        )
        candidates = self._pseudo_labels.sample_documents(self._student.schema, rng)
        pseudo_labelled = _take_bytes((d for d in candidates if d.text not in labelled_texts), _PASS_BYTES, _get_text)
        replacer = MentionReplacer([*labelled, *pseudo_labelled], rng)
        # The loss on a pseudo-label is not the model's true loss, so MBLP does not learn from it.
        batches = [
            TrainingBatch(examples, trains_mblp=subset is labelled)
            for subset in (labelled, pseudo_labelled)
            for examples in self._build_batches(subset, replacer, rng)
        ]
        steps = range(state.completed_steps, min(state.completed_steps + len(batches), state.total_steps))
        self._trainer.engine = self._student.engine
        self._trainer.train_steps(_shuffle(batches, rng), steps, state.total_steps, progress)
        state.completed_steps, self._last_pass_steps = steps.stop, len(steps)

    def _admit_documents(self, documents: Sequence[Document]) -> Sequence[Document]:
        """Return the `documents` to train on, and update the student's statistics if they changed."""
        student, fingerprints = self._student, [document.compute_fingerprint() for document in documents]
        trained = [d for d, key in zip(documents, fingerprints, strict=True) if key in student.training_fingerprints]
        is_late = self.state.completed_steps >= _ADMISSION_FRACTION * self.state.total_steps
        if trained and (is_late or len(trained) == len(documents)):
            return trained
        texts = student.tokenizer.tokenize_texts([document.text for document in documents])
        statistics = CorpusStatistics.from_documents(documents, texts).merge_with(student.engine.statistics)
        phrases = PhraseStatistics.from_documents(documents).merge_with(student.calibration.phrases)
        self._student = replace(
            student,
            engine=replace(student.engine, statistics=statistics),
            calibration=student.calibration.with_training_data(phrases, len(trained) / len(documents)),
            word_counts=count_words(texts),
            training_fingerprints=frozenset(fingerprints),
        )
        return documents

    def _build_batches(
        self, documents: Sequence[Document], replacer: MentionReplacer, rng: np.random.Generator
    ) -> Iterable[list[TrainingExample]]:
        engine, probabilities = self._student.engine, (_REPLACEMENT_PROBABILITY, _TRIGGER_REPLACEMENT_PROBABILITY)
        documents = [replacer.replace_mentions(document, *probabilities) for document in documents]
        windows = list(map(engine.build_windows, engine.tokenizer.tokenize_texts([d.text for d in documents])))
        sampler = BatchSampler(documents, windows, self._student.schema, engine.statistics, MAX_BATCH_TOKENS, rng)
        return sampler.sample_epoch(range(len(documents)))


def _shuffle(items: Sequence[Item], rng: np.random.Generator) -> Iterable[Item]:
    return map(items.__getitem__, rng.permutation(len(items)).tolist())


def _take_bytes(items: Iterable[Item], min_bytes: int, get_text: Callable[[Item], str]) -> list[Item]:
    taken, byte_count = [], 0
    for item in items:
        taken.append(item)
        if (byte_count := byte_count + count_utf8_bytes(get_text(item))) >= min_bytes:
            break
    return taken


def consolidate_extractor(
    extractor: Extractor,
    documents: Sequence[Document],
    pool: Sequence[str],
    options: TrainingOptions,
    minutes: float,
    progress: ProgressCallback | None = None,
) -> Extractor:
    """Return a model that continues from `extractor`, which was trained on `documents`, and learns from `pool`.

    The step count is derived from `minutes` and not from a clock, so the result depends only on the arguments.
    """
    run = ConsolidationRun.start(extractor, documents, options, minutes)
    while not run.is_complete:
        run.advance(documents, pool, progress)
    return run.finish_extractor(documents)
