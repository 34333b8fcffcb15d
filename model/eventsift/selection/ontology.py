"""Han and Kim's selection: texts that probably express a concept which the extractor does not predict."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from eventsift.data.document import Document, Label
from eventsift.data.schema import Schema
from eventsift.data.segmentation import WORD_PATTERN, count_reading_words, split_sentences
from eventsift.extractor import Extractor
from eventsift.selection.base import Pick, SelectionRequest, pick_top_scores
from eventsift.selection.concept_model import ConceptModel, get_feature_extractor

_CONCEPT_KINDS = {"events": {"event"}, "relations": {"role", "relation"}, "both": {"event", "role", "relation"}}
_MAX_PSEUDO_LABELLED_TEXTS = 2000


def group_concepts_by_sentence(document: Document) -> Iterator[tuple[str, set[Label]]]:
    """Yield each sentence of `document` with the labels of the triggers, entities and links that start in it."""
    spans = split_sentences(document.text)
    occurrences = [(event.start, ("event", event.type)) for event in document.events]
    occurrences += [(event.start, ("role", argument.role)) for event in document.events for argument in event.arguments]
    occurrences += [(entity.start, ("entity", entity.type)) for entity in document.entities]
    occurrences += [(relation.head[0], ("relation", relation.type)) for relation in document.relations]
    sentence_labels: list[set[Label]] = [set() for _ in spans]
    indices = np.searchsorted([start for start, _ in spans], [start for start, _ in occurrences], side="right") - 1
    for index, (_, label) in zip(indices, occurrences, strict=True):
        sentence_labels[index].add(label)
    return zip((document.text[start:end] for start, end in spans), sentence_labels, strict=True)


def compute_informativities(
    extractor: Extractor, texts: Sequence[str], labelled: Sequence[Document], options: Mapping[str, str]
) -> Iterator[float]:
    """Yield I(D) of their Table 2 for each of `texts`. If `labelled` is empty, predictions are used instead."""
    schema, kinds = extractor.schema, _CONCEPT_KINDS[options["concepts"]]
    extract_features = get_feature_extractor(options["features"])
    hierarchy = schema if options["ancestors"] == "on" else Schema(())

    def add_ancestors(concept: Label) -> set[Label]:
        kind, name = concept
        return {concept, *((kind, ancestor) for ancestor in hierarchy.get_ancestors(name) if kind == "event")}

    observed: set[Label] = set()
    examples = []
    for document in labelled or extractor.predict(texts[:_MAX_PSEUDO_LABELLED_TEXTS]):
        for sentence, labels in group_concepts_by_sentence(document):
            concepts = {label for label in labels if label[0] in kinds}
            observed |= concepts
            examples.append((extract_features(sentence), set().union(*map(add_ancestors, concepts))))
    model = ConceptModel(examples, options["weight"])
    scored = sorted(observed)
    # Eq. 6: a concept's probability is summed with its ancestors'. (scored concepts, all concepts)
    flags = [other in group for group in map(add_ancestors, scored) for other in model.concepts]
    ancestry = np.array(flags, dtype=float).reshape(len(scored), len(model.concepts))

    for predicted in extractor.predict_lazily(texts):
        total = 0.0
        for sentence, predicted_concepts in group_concepts_by_sentence(predicted):
            missed = np.array([concept not in predicted_concepts for concept in scored], dtype=float)
            total += missed @ ancestry @ model.compute_posteriors(extract_features(sentence))  # Eq. 1
        yield total / max(count_reading_words(predicted.text), 1)


def compute_word_entropies(texts: Iterable[str]) -> Iterator[float]:
    """Yield the entropy of the word distribution of each of `texts`: their static baseline."""
    for text in texts:
        counts = Counter(WORD_PATTERN.findall(text.casefold()))
        total = counts.total()
        yield -sum(count / total * math.log2(count / total) for count in counts.values())


def select_by_informativity(request: SelectionRequest) -> list[Pick]:
    scores = compute_informativities(request.extractor, request.texts, request.labelled, request.options)
    return pick_top_scores(request, scores)


def select_by_word_entropy(request: SelectionRequest) -> list[Pick]:
    return pick_top_scores(request, compute_word_entropies(request.texts))
