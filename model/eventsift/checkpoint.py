"""Serialization of model directories. Filenames and keys are a stored format, independent of Python names."""

import json
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from torch import Tensor, nn

from eventsift.data.schema import Schema
from eventsift.errors import CheckpointError
from eventsift.inference.decoding import TRIGGER_THRESHOLD
from eventsift.inference.engine import InferenceEngine
from eventsift.inference.lexicon import count_words
from eventsift.inference.thresholds import ThresholdCalibration
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.encoder import build_empty_encoder, load_tokenizer
from eventsift.modeling.hardware import Hardware
from eventsift.modeling.mblp import MBLP
from eventsift.modeling.network import EventNetwork
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.utils.atomic_write import write_directory_atomically

FORMAT_VERSION = 2
MANIFEST_FILENAME = "eventsift.json"
_WEIGHTS_FILENAME = "weights.safetensors"
_STATISTICS_FILENAME = "statistics.safetensors"
_WORD_COUNTS_KEY = "word_counts"  # every other key of the statistics file names an encoder layer


@dataclass(frozen=True, eq=False)
class ModelState:
    """The contents of a model directory. `training_fingerprints` identify the documents that it was trained on."""

    encoder_name: str
    engine: InferenceEngine
    mblp: MBLP
    calibration: ThresholdCalibration = field(default_factory=ThresholdCalibration)
    word_counts: Tensor = field(default_factory=lambda: count_words(()))
    training_fingerprints: frozenset[str] = frozenset()


State = TypeVar("State", bound=ModelState)


def build_modules(encoder: Any, schema: Schema, hardware: Hardware) -> tuple[EventNetwork, MBLP]:
    """Build randomly initialized heads for `schema` on `encoder`, and an MBLP, in evaluation mode on `hardware`."""
    width = encoder.config.hidden_size
    network, mblp = EventNetwork(encoder, width, schema, hardware, TRIGGER_THRESHOLD), MBLP(schema, width)
    with lock_device(hardware.device):
        return network.to(hardware.device).eval(), mblp.to(hardware.device).eval()


def save_checkpoint(state: ModelState, directory: Path) -> None:
    """Write `state` to `directory` atomically. Raise CheckpointError if the weights cannot be written."""
    engine = state.engine
    with write_directory_atomically(directory, MANIFEST_FILENAME) as staging:
        config: Any = engine.network.encoder.config
        config.save_pretrained(staging / "encoder")
        engine.tokenizer.pretrained.save_pretrained(staging / "encoder")
        modules = _group_modules(engine.network, state.mblp)
        tensors = {**engine.activation_ranges, _WORD_COUNTS_KEY: state.word_counts}
        try:
            with lock_device(engine.network.hardware.device):
                safetensors.torch.save_model(modules, str(staging / _WEIGHTS_FILENAME))
            safetensors.torch.save_file(tensors, staging / _STATISTICS_FILENAME)
        except safetensors.SafetensorError as error:  # raised instead of OSError on a full disk
            raise CheckpointError(f"{directory} could not be written: {error}. Check the disk's space.") from None
        manifest = {
            "format_version": FORMAT_VERSION,
            "encoder": state.encoder_name,
            "legacy_word_starts": engine.tokenizer.legacy_word_starts,
            "schema": engine.network.schema.to_json(),
            "habits": engine.statistics.to_json(),
            "calibration": state.calibration.to_json(),
            "checksum": _compute_checksum(staging / _WEIGHTS_FILENAME),
            "trained_on": sorted(state.training_fingerprints),
        }
        (staging / MANIFEST_FILENAME).write_text(json.dumps(manifest), encoding="utf-8")
        for filename in (_WEIGHTS_FILENAME, _STATISTICS_FILENAME):  # safetensors uses mode 0600 whatever the umask
            shutil.copymode(staging / MANIFEST_FILENAME, staging / filename)


def load_checkpoint(state_class: type[State], directory: Path, hardware: Hardware) -> State:
    """Load `directory` as a `state_class` on `hardware`. Raise CheckpointError if it is missing, damaged or newer."""
    if not (directory / MANIFEST_FILENAME).is_file():
        raise CheckpointError(
            f"{directory} is not a model directory: it has no {MANIFEST_FILENAME}. Create one with `eventsift train`."
        )
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise CheckpointError(
                f"{directory} has format_version={manifest['format_version']}, but this release supports up to "
                f"{FORMAT_VERSION}. Upgrade Eventsift."
            )
        manifest = _migrate_manifest(manifest)
        if manifest["checksum"] != _compute_checksum(directory / _WEIGHTS_FILENAME):
            raise ValueError(f"the checksum of {_WEIGHTS_FILENAME} does not match")
        encoder = build_empty_encoder(directory / "encoder")
        tokenizer = load_tokenizer(directory / "encoder", manifest["legacy_word_starts"])
        network, mblp = build_modules(encoder, Schema.from_json(manifest["schema"]), hardware)
        with lock_device(hardware.device):
            safetensors.torch.load_model(_group_modules(network, mblp), directory / _WEIGHTS_FILENAME)
        tensors = safetensors.torch.load((directory / _STATISTICS_FILENAME).read_bytes())
        word_counts = tensors.pop(_WORD_COUNTS_KEY)
        return state_class(
            encoder_name=manifest["encoder"],
            engine=InferenceEngine(tokenizer, network, CorpusStatistics.from_json(manifest["habits"]), tensors),
            mblp=mblp,
            calibration=ThresholdCalibration.from_json(manifest["calibration"]),
            word_counts=word_counts,
            training_fingerprints=frozenset(manifest["trained_on"]),
        )
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise CheckpointError(
            f"The model in {directory} is damaged ({type(error).__name__}: {str(error)[:200]}). "
            "Restore it from a backup, or train again."
        ) from error


def _migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format_version"] == 1:
        # The weights and the word counts depend on the tokenization, so further training preserves it too.
        manifest = manifest | {"legacy_word_starts": True}
    return manifest


def _group_modules(network: EventNetwork, mblp: MBLP) -> nn.Module:
    return nn.ModuleDict({"network": network, "mblp": mblp})


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
