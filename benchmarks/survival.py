"""The percentage of each corpus's gold items preserved by a round trip through targets and each file format."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import CORPORA, load_split
from eventsift import Extractor, Schema
from eventsift.data.language import get_default_encoder
from eventsift.evaluation.metrics import collect_scored_items
from eventsift.formats.brat import write_brat
from eventsift_backend.cli.corpus_loader import open_corpus
from eventsift_backend.label_studio.export_format import write_import_directory
from round_trip import round_trip_documents


def count_items(documents, whole_events):
    """Count triggers, attached arguments, entities, relations and, if `whole_events`, each event's argument set."""
    counts = Counter()
    for document in documents:
        scored = collect_scored_items(document)
        counts.update((document.text, kind, item) for kind in scored if kind != "argument" for item in scored[kind])
        if whole_events:
            counts.update((document.text, e.type, e.start, e.end, frozenset(e.arguments)) for e in document.events)
    return counts


def format_recall(gold, decoded, whole_events=True):
    expected = count_items(gold, whole_events)
    return f"{100 * (expected & count_items(decoded, whole_events)).total() / expected.total():.2f}"


def main():
    print("corpus", "encoding", "label-studio", "brat", sep="\t")
    for name in sys.argv[1:] or sorted(path.parent.name for path in CORPORA.glob("*/train.jsonl")):
        gold = load_split(name, "train") + load_split(name, "dev")
        schema = Schema.from_documents(gold)
        extractor = Extractor.create_untrained(
            schema, get_default_encoder([document.text for document in gold], cuda=False)
        )
        recalls = [format_recall(gold, round_trip_documents(extractor.engine, gold), whole_events=False)]
        for write_corpus in (write_import_directory, write_brat):
            with tempfile.TemporaryDirectory() as directory:
                write_corpus(gold, schema, Path(directory, "out"))
                recalls.append(format_recall(gold, list(open_corpus(Path(directory, "out")).documents)))
        print(name, *recalls, sep="\t", flush=True)


if __name__ == "__main__":
    main()
