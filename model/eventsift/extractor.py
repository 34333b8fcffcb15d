"""The public interface of a model: load, predict, save."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Self

from eventsift.checkpoint import ModelState, build_modules, load_checkpoint, save_checkpoint
from eventsift.data.document import Document, Label
from eventsift.data.schema import Schema
from eventsift.inference.candidates import extract_candidates
from eventsift.inference.decoding import decode_document
from eventsift.inference.engine import InferenceEngine
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.encoder import load_encoder
from eventsift.modeling.hardware import Hardware
from eventsift.modeling.layers import transfer_weights
from eventsift.preprocessing.tokenization import WordTokenizer


class Extractor(ModelState):
    """Predicts events, entities and relations. `train_extractor` creates one, and `load` opens a saved one."""

    @classmethod
    def create_untrained(cls, schema: Schema, encoder_name: str, hardware: Hardware | None = None) -> Self:
        """Build random heads for `schema` on `encoder_name`. Raise EncoderError if that cannot be loaded."""
        encoder, tokenizer = load_encoder(encoder_name)
        network, mblp = build_modules(encoder, schema, hardware or Hardware.detect())
        return cls(encoder_name, InferenceEngine(tokenizer, network), mblp)

    @classmethod
    def load(cls, directory: str | Path, hardware: Hardware | None = None) -> Self:
        """Load `directory` offline, on `hardware` or the detected one. Raise CheckpointError if it is invalid."""
        return load_checkpoint(cls, Path(directory), hardware or Hardware.detect())

    def save(self, directory: str | Path) -> None:
        """Write a self-contained model to `directory` atomically. Raise EventsiftError if it holds other data."""
        save_checkpoint(self, Path(directory))

    @property
    def schema(self) -> Schema:
        return self.engine.network.schema

    @property
    def tokenizer(self) -> WordTokenizer:
        return self.engine.tokenizer

    def copy(self) -> Self:
        """Return an extractor that can be trained while this one is in use. Frozen weights are shared."""
        frozen = {id(weight): weight for weight in self.engine.network.parameters() if not weight.requires_grad}
        with lock_device(self.engine.network.hardware.device):
            engine = replace(self.engine, network=deepcopy(self.engine.network, frozen))
            return replace(self, engine=engine, mblp=deepcopy(self.mblp))

    def with_schema(self, schema: Schema, renamed: Mapping[Label, Label] | None = None) -> Self:
        """Return an extractor for `schema` that shares this encoder and copies the weights of retained labels.

        `renamed` maps labels of `schema` to their former names.
        """
        if schema == self.schema and not renamed:
            return self
        source, statistics = self.engine.network, self.engine.statistics
        network, mblp = build_modules(source.encoder, schema, source.hardware)
        renamed = {**schema.find_renamed_labels(self.schema), **(renamed or {})}
        transfer_weights(network, source, renamed)
        transfer_weights(mblp, self.mblp, renamed)
        used_labels = {label for label in schema.get_labels() if renamed.get(label, label) in statistics.used_labels}
        statistics = replace(statistics, used_labels=frozenset(used_labels))
        return replace(self, engine=replace(self.engine, network=network, statistics=statistics), mblp=mblp)

    def predict(self, texts: Iterable[str]) -> list[Document]:
        """Return a document for each of `texts`, with a confidence on every item. Raise TypeError for a `str`."""
        if isinstance(texts, str):
            raise TypeError("texts must be an iterable of strings, not a string. Call predict([text]).")
        return list(self.predict_lazily(texts))

    def predict_lazily(self, texts: Iterable[str]) -> Iterator[Document]:
        """Yield the predictions for `texts` in order, with bounded memory."""
        schema, statistics = self.schema, self.engine.statistics
        results = self.engine.run_inference(texts, lambda _, output: extract_candidates(output, schema, statistics))
        for text, windows, candidates in results:
            yield decode_document(text, windows, candidates, schema, statistics)

    def suggest(self, texts: Iterable[str]) -> list[Document]:
        """Predict `texts`, omitting the items whose expected correction cost exceeds the time that they save."""
        return self.filter_predictions(self.predict(texts))

    def filter_predictions(self, predictions: Iterable[Document]) -> list[Document]:
        """Return this model's `predictions` without the items that `suggest` withholds."""
        return [self.calibration.filter_document(document) for document in predictions]
