"""Han and Kim's language model: the association between a sentence's features and each concept of the ontology."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from eventsift.data.document import Label
from eventsift.data.segmentation import WORD_PATTERN
from eventsift.errors import StrategyError

SPACY_MODEL = "en_core_web_sm"
_MAX_PARSED_CHARACTERS = 2000  # per sentence
_IGNORED_DEPENDENCIES = frozenset({"ROOT", "punct", "det", "cc", "aux", "auxpass", "dep"})

FeatureExtractor = Callable[[str], frozenset[str]]


def get_feature_extractor(name: str) -> FeatureExtractor:
    """Return the extractor for `name`, "N-grams" or "predicates". Raise StrategyError if the latter lacks spaCy."""
    if name == "predicates":
        _load_parser()
        return _extract_predicates
    size = int(name.partition("-")[0])

    def extract_ngrams(sentence: str) -> frozenset[str]:
        words = [word for word in WORD_PATTERN.findall(sentence.casefold()) if word[0].isalnum()]
        return frozenset(" ".join(words[start : start + size]) for start in range(len(words) - size + 1))

    return extract_ngrams


@cache
def _load_parser() -> Any:
    try:
        import spacy

        return spacy.load(SPACY_MODEL, exclude=["ner"])
    except (ImportError, OSError):
        raise StrategyError(
            f"features=predicates requires spaCy and its English model. Run `pip install 'eventsift[parser]'` and "
            f"`python -m spacy download {SPACY_MODEL}`, or omit the option."
        ) from None


@lru_cache(maxsize=20_000)
def _extract_predicates(sentence: str) -> frozenset[str]:
    """Return the (predicate, dependency) and (predicate, dependency, argument) features of `sentence`."""
    features = set()
    for word in _load_parser()(sentence[:_MAX_PARSED_CHARACTERS].encode(errors="replace").decode()):
        if word.dep_ not in _IGNORED_DEPENDENCIES:
            dependency = f"{word.head.lemma_.casefold()} {word.dep_}"
            features |= {dependency, f"{dependency} {word.lemma_.casefold()}"}
    return frozenset(features)


def compute_association(measure: str, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Return W of Eq. 4 from sentence counts: `a` with both, `b` the feature only, `c` the concept only, `d` none."""
    if measure == "chi-square":
        total = a + b + c + d
        # Yates' correction. The test is two-sided, but a negative association is no evidence of the concept.
        excess = (a * d - b * c - total / 2).clip(min=0)
        return total * excess**2 / ((a + b) * (c + d) * (a + c) * (b + d)).clip(min=1)
    a, b, c, d = (count + 0.5 for count in (a, b, c, d))  # Haldane's correction for empty cells
    return a / (a + b) / (c / (c + d)) if measure == "relative-risk" else a * d / (b * c)


class ConceptModel:
    """Fitted to the features and concepts of labelled `sentences`. Only co-occurring pairs have a weight."""

    def __init__(self, sentences: Iterable[tuple[frozenset[str], set[Label]]], measure: str) -> None:
        feature_counts: Counter[str] = Counter()
        concept_counts: Counter[Label] = Counter()
        pair_counts: Counter[tuple[str, Label]] = Counter()
        total = 0
        for features, concepts in sentences:
            total += 1
            feature_counts.update(features)
            concept_counts.update(concepts)
            pair_counts.update((feature, concept) for feature in features for concept in concepts)
        self.concepts: Sequence[Label] = sorted(concept_counts)
        self.priors = np.array([concept_counts[concept] / total for concept in self.concepts])
        column_indices = {concept: index for index, concept in enumerate(self.concepts)}
        pairs = sorted(pair_counts)
        rows = [(pair_counts[pair], feature_counts[pair[0]], concept_counts[pair[1]]) for pair in pairs]
        both, feature, concept = np.array(rows, dtype=float).reshape(-1, 3).T
        self._weights = compute_association(
            measure, both, feature - both, concept - both, total - feature - concept + both
        )
        self._columns = np.array([column_indices[concept] for _, concept in pairs], dtype=int)
        self._rows: dict[str, list[int]] = {}
        for row, (name, _) in enumerate(pairs):
            self._rows.setdefault(name, []).append(row)

    def compute_likelihoods(self, features: frozenset[str]) -> np.ndarray:
        """Eq. 4 and 5: P(S|E) for each concept, up to a constant."""
        rows = [row for feature in sorted(features) for row in self._rows.get(feature, ())]
        return np.bincount(self._columns[rows], self._weights[rows], len(self.concepts))

    def compute_posteriors(self, features: frozenset[str]) -> np.ndarray:
        """Eq. 2 and 3, with a uniform prior over sentences."""
        return self.priors * self.compute_likelihoods(features)
