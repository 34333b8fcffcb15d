"""The upper bound of extraction quality: gold annotations, encoded as targets and decoded."""

from collections.abc import Sequence
from dataclasses import replace

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.inference.decoding import decode_document
from eventsift.inference.engine import InferenceEngine
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.targets import encode_targets


def round_trip_documents(engine: InferenceEngine, documents: Sequence[Document]) -> list[Document]:
    """Encode and decode `documents` with their own schema and statistics, and the tokenizer of `engine`."""
    schema = Schema.from_documents(documents)
    texts = engine.tokenizer.tokenize_texts([document.text for document in documents])
    engine = replace(engine, statistics=CorpusStatistics.from_documents(documents, texts))
    decoded = []
    for document, tokenized in zip(documents, texts, strict=True):
        windows = engine.build_windows(tokenized)
        items = encode_targets(document, windows, schema, engine.statistics)
        decoded.append(decode_document(document.text, windows, items, schema, engine.statistics))
    return decoded
