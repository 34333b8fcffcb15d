"""Detection of renamed labels, from the agreement between a model's predictions and the current annotations."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, product

from eventsift.data.document import Document, Label
from eventsift.extractor import Extractor

_MAX_DOCUMENTS_PER_LABEL = 50
_MIN_F1 = 0.5


def detect_renamed_labels(extractor: Extractor, documents: Sequence[Document]) -> dict[Label, Label]:
    """Map each label of `documents` that is new to `extractor` to its former name, if it has one.

    That is a label which `documents` lack, and whose predictions match the new label's annotations with an F1 of 0.5.
    """
    document_labels = [document.get_labels() for document in documents]
    annotated, trained = set().union(*document_labels), extractor.engine.statistics.used_labels
    former_labels = trained - annotated
    sample_indices = {
        index
        for label in annotated - trained
        if any(label[0] == kind for kind, _ in former_labels)
        for index in islice(
            (index for index, labels in enumerate(document_labels) if label in labels), _MAX_DOCUMENTS_PER_LABEL
        )
    }
    if not sample_indices:
        return {}
    sample = [documents[index] for index in sorted(sample_indices)]
    item_counts: Counter[Label] = Counter()
    match_counts: Counter[tuple[Label, Label]] = Counter()
    for document, prediction in zip(sample, extractor.predict(document.text for document in sample), strict=True):
        gold, predicted = _group_by_position(document), _group_by_position(prediction)
        for position in gold.keys() | predicted.keys():
            new, former = gold[position] - trained, predicted[position] & former_labels
            item_counts.update(new | former)
            match_counts.update(product(new, former))
    f1 = {pair: 2 * count / (item_counts[pair[0]] + item_counts[pair[1]]) for pair, count in match_counts.items()}
    # In ascending order, so that each new label ends with its best match.
    return dict(sorted((pair for pair in f1 if f1[pair] >= _MIN_F1), key=lambda pair: (f1[pair], pair)))


def _group_by_position(document: Document) -> dict[tuple[object, ...], set[Label]]:
    """Return the labels of `document` by kind and offsets."""
    items = [
        *(("event", e.type, (e.start, e.end)) for e in document.events),
        *(("role", a.role, (e.start, e.end, a.start, a.end)) for e in document.events for a in e.arguments),
        *(("entity", e.type, (e.start, e.end)) for e in document.entities),
        *(("relation", r.type, (*r.head, *r.tail)) for r in document.relations),
    ]
    labels: dict[tuple[object, ...], set[Label]] = defaultdict(set)
    for kind, name, offsets in items:
        labels[kind, offsets].add((kind, name))
    return labels
