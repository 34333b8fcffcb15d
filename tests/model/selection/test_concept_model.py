"""The concept model of Han and Kim."""

import importlib.util

import numpy as np
import pytest

from eventsift.selection.concept_model import SPACY_MODEL, ConceptModel, compute_association, get_feature_extractor


def test_association_measures_of_a_contingency_table():
    table = [np.array([count], dtype=float) for count in (20, 10, 5, 65)]
    assert compute_association("chi-square", *table) == pytest.approx(100 * (1250 - 50) ** 2 / (30 * 70 * 25 * 75))
    assert compute_association("relative-risk", *table) == pytest.approx(20.5 / 31 / (5.5 / 71))
    assert compute_association("odds-ratio", *table) == pytest.approx(20.5 * 65.5 / (10.5 * 5.5))
    assert compute_association("chi-square", *(table[index] for index in (1, 0, 3, 2))) == 0, "negative association"


def test_posterior_is_the_prior_times_the_sum_of_weights():
    buy = ("event", "Buy")
    model = ConceptModel([(frozenset({"bought", "it"}), {buy})] * 3 + [(frozenset({"it"}), set())] * 9, "odds-ratio")
    assert model.compute_posteriors(frozenset({"bought", "it", "unseen"})) == pytest.approx(
        [0.25 * (3.5 * 9.5 / 0.25 + 3.5 / 9.5)]
    )


def test_ngram_features_exclude_shorter_ngrams():
    assert get_feature_extractor("2-grams")("P53 binds, DNA.") == {"p53 binds", "binds dna"}


@pytest.mark.skipif(not importlib.util.find_spec(SPACY_MODEL), reason="spaCy's English model is not installed")
def test_predicate_features_include_non_adjacent_arguments():
    assert {"buy nsubj bank", "buy dobj mill", "buy dobj"} <= get_feature_extractor("predicates")(
        "The bank quietly bought two old mills."
    )
