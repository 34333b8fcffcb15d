"""Corrupt a fraction of a corpus's tasks, audit it, and count the listed tasks and the corrupted ones among them."""

import argparse
import random
from collections import Counter
from dataclasses import replace

from common import load_split
from eventsift import Schema
from eventsift.data.segmentation import WORD_PATTERN
from eventsift.evaluation.disagreements import MISSED_EVENT, WRONG_BOUNDARY, WRONG_ROLE, WRONG_TYPE, find_disagreements
from eventsift.evaluation.label_errors import ErrorCandidate, LabelErrorScorer
from eventsift.training.cross_validation import predict_out_of_fold
from eventsift.training.pipeline import TrainingOptions

TOP_COUNT = 50
ERROR_KINDS = (MISSED_EVENT, WRONG_TYPE, WRONG_ROLE, WRONG_BOUNDARY)


def corrupt_document(document, kind, schema, generator):
    """Return `document` with one label error of `kind`, or None if no such error is possible."""
    candidates = [event for event in document.events if event.arguments or kind != WRONG_ROLE]
    if not candidates:
        return None
    event = generator.choice(candidates)
    trigger_events = [other for other in document.events if (other.start, other.end) == (event.start, event.end)]
    if kind == MISSED_EVENT:
        modified = []
    elif kind == WRONG_TYPE:
        replacement = generator.choice([name for name in schema.event_types if name != event.type])
        modified = [replace(other, type=replacement) for other in trigger_events]
    elif kind == WRONG_ROLE:
        argument = generator.choice(event.arguments)
        replacement = replace(argument, role=generator.choice([name for name in schema.roles if name != argument.role]))
        modified = [
            replace(e, arguments=tuple(replacement if a == argument else a for a in e.arguments))
            for e in trigger_events
        ]
    elif next_word := WORD_PATTERN.search(document.text, event.end):
        modified = [replace(other, end=next_word.end()) for other in trigger_events]
    else:
        return None
    return replace(document, events=(*(other for other in document.events if other not in trigger_events), *modified))


def list_suspect_indices(documents, predictions):
    """Return the indices of the `documents` with a likely label error, in the order of the status page."""
    disagreements = list(map(find_disagreements, documents, predictions))
    example_counts = Counter(
        name for d in documents for kind, name in d.list_label_occurrences() if kind in ("event", "role")
    )
    patterns = [[item.pattern for item in items] for items in disagreements]
    indices = LabelErrorScorer(patterns, example_counts, len(documents)).select_errors(
        ErrorCandidate(index, item.pattern, item.confidence, index)
        for index, items in enumerate(disagreements)
        for item in items
    )
    return list(dict.fromkeys(indices))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--encoder")
    parser.add_argument("--corrupted-fraction", type=float, default=0.05)
    arguments = parser.parse_args()
    documents, generator, corruptions = load_split(arguments.corpus, "train"), random.Random(0), {}
    schema = Schema.from_documents(documents)
    while len(corruptions) < arguments.corrupted_fraction * len(documents):
        index, kind = generator.randrange(len(documents)), ERROR_KINDS[len(corruptions) % len(ERROR_KINDS)]
        if index not in corruptions and (document := corrupt_document(documents[index], kind, schema, generator)):
            documents[index], corruptions[index] = document, kind
    predicted = predict_out_of_fold(documents, schema, TrainingOptions(arguments.encoder))
    indices = list_suspect_indices(documents, predicted)
    detected_kinds = Counter(corruptions[index] for index in indices[:TOP_COUNT] if index in corruptions)
    print(f"{len(indices)} of {len(documents)} tasks are listed.")
    print(f"{detected_kinds.total()} of the top {TOP_COUNT} are corrupted:", dict(detected_kinds))


if __name__ == "__main__":
    main()
