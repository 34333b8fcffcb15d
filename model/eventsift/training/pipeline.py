"""The training pipeline: initialization, calibration on unseen documents, optimization and quantization."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import torch

from eventsift.data.document import Document
from eventsift.data.phrases import PhraseStatistics
from eventsift.data.schema import Schema
from eventsift.errors import CorpusError
from eventsift.extractor import Extractor
from eventsift.inference.lexicon import count_words
from eventsift.inference.thresholds import ThresholdCalibration
from eventsift.modeling.hardware import Hardware
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.training.initialization import can_continue_training, initialize_extractor
from eventsift.training.label_renames import detect_renamed_labels
from eventsift.training.sampling import BatchSampler, TrainingExample
from eventsift.training.schedule import compute_schedule
from eventsift.training.trainer import DelayedTrainer, TrainingBatch
from eventsift.utils.progress import ProgressCallback

_MAX_CALIBRATION_DOCUMENTS = 200
_HELD_OUT_TARGET_COUNT = 10
_MIN_NEW_FRACTION = 0.5
_HELD_OUT_STEP_FRACTION = 0.6
_QUANTIZATION_BATCHES = 4
_TRANSFER_TRAINED_FRACTION = 0.25  # sets how much the outcomes of the `start_from` model count for its successor
_TRANSFER_RATE_SCALE = 0.25  # limits catastrophic forgetting of the `start_from` model


@dataclass(frozen=True)
class TrainingOptions:
    """`encoder` and `steps` are derived from the data when None. `mblp=False` leaves the loss predictor untrained.

    `start_from` is a model directory whose weights replace the pretrained encoder as the initialization.
    """

    encoder: str | None = None
    seed: int = 0
    steps: int | None = None
    mblp: bool = True
    hardware: Hardware | None = None
    start_from: Path | None = None


def train_extractor(
    documents: Sequence[Document],
    schema: Schema | None = None,
    options: TrainingOptions = TrainingOptions(),
    previous: Extractor | None = None,
    progress: ProgressCallback | None = None,
    pool: Sequence[str] = (),
) -> Extractor:
    """Return a new extractor trained on the labelled `documents`. The others and `pool` serve language detection.

    A compatible `previous` has its weights updated in place: pass `previous.copy()` to preserve it.
    Raise CorpusError without training data, EncoderError for an unusable encoder, TrainingError on divergence.
    """
    all_texts = [*(document.text for document in documents), *pool]
    documents = [document for document in documents if document.labelled and document.text.strip()]
    schema = schema or Schema.from_documents(documents)
    if not documents or not schema.event_types:
        raise CorpusError(
            f"There is no training data: {len(documents)} labelled texts and {len(schema.event_types)} event types. "
            'Provide texts with "events".'
        )
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    fingerprints = [document.compute_fingerprint() for document in documents]
    fingerprint_set = frozenset(fingerprints)
    if (
        previous is not None
        and (options.start_from or options.encoder in (None, previous.encoder_name))
        and can_continue_training(previous, fingerprint_set, schema)
    ):
        extractor = previous.with_schema(schema, detect_renamed_labels(previous, documents))
    else:
        hardware = options.hardware or Hardware.detect()
        extractor = initialize_extractor(documents, all_texts, schema, options.encoder, options.start_from, hardware)
    is_continued, all_indices = bool(extractor.training_fingerprints), range(len(documents))
    new_indices = [index for index in all_indices if fingerprints[index] not in extractor.training_fingerprints]
    trained_count = len(documents) - len(new_indices)
    if extractor.calibration.format_1_outcomes is not None:
        trained = [documents[index] for index in sorted(set(all_indices).difference(new_indices))]
        extractor = replace(extractor, calibration=ThresholdCalibration(PhraseStatistics.from_documents(trained)))

    # Calibration needs unseen documents. The initial model has not seen the new ones, but if they are many it says
    # little about its successor, so some are also held out of the first steps.
    unseen_indices = rng.permutation(new_indices)[:_MAX_CALIBRATION_DOCUMENTS].tolist()
    held_out: set[int] = set()
    if is_continued or options.start_from:
        extractor = _calibrate_extractor(extractor, [documents[index] for index in unseen_indices])
        extractor.engine.clear_cache()
    is_transfer = bool(options.start_from) and not is_continued
    if len(new_indices) >= _MIN_NEW_FRACTION * len(documents) and not is_transfer:
        held_out = set(unseen_indices[: _count_held_out(len(documents), is_retraining=previous is not None)])
    oversampled_indices = new_indices if is_continued else []

    texts = extractor.tokenizer.tokenize_texts([document.text for document in documents])
    statistics = CorpusStatistics.from_documents(documents, texts)
    if options.start_from:
        statistics = statistics.merge_with(extractor.engine.statistics)
    engine = replace(extractor.engine, statistics=statistics)
    windows = [engine.build_windows(tokenized) for tokenized in texts]
    lengths = [tokenized.count_tokens() + 2 for tokenized in texts]
    window_tokens = sum(window.token_count + 2 for text_windows in windows for window in text_windows)
    trained_tokens = sum(lengths) - sum(lengths[index] for index in new_indices)
    schedule = compute_schedule(sum(lengths), trained_tokens, window_tokens / sum(lengths))
    if is_transfer:
        schedule = replace(schedule, rate_scale=schedule.rate_scale * _TRANSFER_RATE_SCALE)
    schedule = replace(schedule, steps=options.steps or schedule.steps)

    sampler = BatchSampler(documents, windows, schema, statistics, schedule.batch_tokens, rng)
    trainer = DelayedTrainer(engine, extractor.mblp, schedule.rate_scale)
    held_out_steps = int(schedule.steps * _HELD_OUT_STEP_FRACTION) if held_out else 0

    def train_steps(steps: range, batches: Iterator[list[TrainingExample]]) -> None:
        trainer.train_steps(map(TrainingBatch, batches, repeat(options.mblp)), steps, schedule.steps, progress)

    def advance_calibration(indices: Sequence[int]) -> ThresholdCalibration:
        phrases = PhraseStatistics.from_documents([documents[index] for index in indices])
        if options.start_from:
            phrases = phrases.merge_with(extractor.calibration.phrases)
        trained_fraction = _TRANSFER_TRAINED_FRACTION if is_transfer else trained_count / len(indices)
        return extractor.calibration.with_training_data(phrases, trained_fraction)

    if held_out:
        first_indices = [index for index in all_indices if index not in held_out]
        batches = sampler.sample_batches(first_indices, [i for i in oversampled_indices if i not in held_out])
        train_steps(range(held_out_steps), batches)
        word_counts = count_words(texts[index] for index in first_indices)
        extractor = replace(
            extractor, engine=engine, word_counts=word_counts, calibration=advance_calibration(first_indices)
        )
        extractor = _calibrate_extractor(extractor, [documents[index] for index in sorted(held_out)])
        trained_count = len(first_indices)
    # Held-out documents are sampled twice as often afterwards, to make up for the steps that they missed.
    batches = sampler.sample_batches([*all_indices, *held_out], oversampled_indices and [*new_indices, *held_out])
    train_steps(range(held_out_steps, schedule.steps), batches)

    batches = islice(sampler.sample_batches(all_indices), _QUANTIZATION_BATCHES)
    engine = engine.calibrate_quantization([example.window for batch in batches for example in batch])
    extractor = replace(extractor, engine=engine, calibration=advance_calibration(all_indices))
    return replace(extractor, word_counts=count_words(texts), training_fingerprints=fingerprint_set)


def _count_held_out(document_count: int, is_retraining: bool) -> int:
    """Return a tenth of `document_count`. Small sets hold out up to a fifth: one document, or more in retraining."""
    return max(document_count // 10, min(document_count // 5, _HELD_OUT_TARGET_COUNT if is_retraining else 1))


def _calibrate_extractor(extractor: Extractor, documents: Sequence[Document]) -> Extractor:
    """Return `extractor` with its thresholds updated on the unseen `documents`."""
    pairs = zip(documents, extractor.predict([document.text for document in documents]), strict=True)
    return replace(extractor, calibration=extractor.calibration.with_outcomes(pairs))
