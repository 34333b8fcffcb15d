"""The warm-start policy: which weights a training run starts from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from eventsift.data.document import Document
from eventsift.data.language import get_default_encoder
from eventsift.data.schema import Schema
from eventsift.data.segmentation import split_label_name
from eventsift.extractor import Extractor
from eventsift.inference.engine import InferenceEngine
from eventsift.inference.thresholds import ThresholdCalibration
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.encoder import check_vocabulary
from eventsift.modeling.hardware import Hardware
from eventsift.training.label_renames import detect_renamed_labels

_LABEL_NAME_WEIGHT = 0.5
_MIN_TRAINED_FRACTION = 0.25
_MAX_OUTDATED_FRACTION = 0.25


def can_continue_training(previous: Extractor, fingerprints: frozenset[str], schema: Schema) -> bool:
    """Return whether `previous` is a valid start for training on the documents with `fingerprints` and `schema`."""
    trained = previous.training_fingerprints
    # Continued training cannot undo many removed annotations. A label change also alters fingerprints.
    is_outdated = len(trained - fingerprints) > _MAX_OUTDATED_FRACTION * len(trained)
    is_undertrained = len(trained) < _MIN_TRAINED_FRACTION * len(fingerprints)
    labels_changed = not set(previous.schema.get_labels()) <= set(schema.get_labels())
    return bool(trained) and (labels_changed or not (is_outdated or is_undertrained))


def initialize_extractor(
    documents: Sequence[Document],
    texts: Sequence[str],
    schema: Schema,
    encoder_name: str | None,
    start_from: Path | None,
    hardware: Hardware,
) -> Extractor:
    """Adapt the model in `start_from` to `documents`, or build one on `encoder_name` or the default for `texts`."""
    if start_from:
        source = Extractor.load(start_from, hardware)
        extractor = source.with_schema(schema, detect_renamed_labels(source, documents))
        # Its outcomes come from another corpus.
        calibration = ThresholdCalibration(extractor.calibration.phrases)
        return replace(extractor, calibration=calibration, training_fingerprints=frozenset())
    encoder_name = encoder_name or get_default_encoder(texts, hardware.device.type == "cuda")
    extractor = Extractor.create_untrained(schema, encoder_name, hardware)
    check_vocabulary(encoder_name, extractor.tokenizer, texts)
    with lock_device(hardware.device):
        _add_label_name_embeddings(extractor.engine)
    return extractor


@torch.no_grad()
def _add_label_name_embeddings(engine: InferenceEngine) -> None:
    """Add the embedding of each label's name to its class weights, as a prior for labels with few examples."""
    network = engine.network
    for classes in (network.trigger_classifier.classes, network.span_classifier.classes):
        names = engine.tokenizer.tokenize_texts([split_label_name(name) for _, name in classes.labels])
        batch = engine.build_batch([engine.build_windows(name)[0] for name in names])
        vectors = network.encode_words(batch).sum(1) / batch.word_mask.sum(1, keepdim=True)
        centered = torch.nn.functional.normalize(vectors - vectors.mean(0), dim=-1)
        classes.weight[1:] += _LABEL_NAME_WEIGHT * centered[1:]
