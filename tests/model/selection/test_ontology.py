"""The selection strategies of Han and Kim."""

from dataclasses import replace

import pytest
from hypothesis import given

from eventsift import Document, Schema
from eventsift.data.segmentation import split_sentences
from eventsift.selection.ontology import compute_informativities, compute_word_entropies, group_concepts_by_sentence
from eventsift.selection.registry import StrategySpec
from samples import documents, make_event


class StubExtractor:
    """Returns the fixed `predictions`, and no annotations for other texts."""

    schema = Schema(("Buy", "Sell"), ("Agent",), parents={"Buy": "Trade", "Sell": "Trade"})

    def __init__(self, *predictions):
        self.predictions = {document.text: document for document in predictions}

    def predict_lazily(self, texts):
        return (self.predictions.get(text, Document(text)) for text in texts)


def make_document(text, *parts):
    return Document(text, events=(make_event(text, *parts),))


def test_informativity_counts_missed_concepts_and_ancestors_per_word():
    training = [
        make_document("They bought it", "Buy", "bought", "Agent=They"),
        make_document("We sold it", "Sell", "sold"),
        Document("Rain fell"),
    ] * 6

    def score_texts(extractor, options, *texts):
        return list(
            compute_informativities(extractor, texts, training, StrategySpec.parse(f"ontology:{options}").options)
        )

    base_options = "concepts=events,ancestors=off"
    short, longer, repeated, irrelevant = score_texts(
        StubExtractor(), base_options, "Ann bought", "Ann bought ten mills", "Ann bought. Bo bought.", "Rain"
    )
    assert short == pytest.approx(2 * longer) == pytest.approx(repeated) and short > irrelevant == 0
    assert score_texts(StubExtractor(make_document("Ann bought", "Buy", "bought")), base_options, "Ann bought") == [0]
    assert score_texts(StubExtractor(), "concepts=events", "Ann bought")[0] > short
    relations, both = (
        score_texts(StubExtractor(), f"concepts={kind},ancestors=off", "Ann bought")[0]
        for kind in ("relations", "both")
    )
    assert both == pytest.approx(short + relations) and relations > 0


def test_static_entropy_is_the_entropy_of_the_word_distribution():
    assert list(compute_word_entropies(["a A a a", "a b c d"])) == [0, 2]


@given(documents())
def test_sentences_partition_a_text_and_contain_all_its_concepts(document):
    document = replace(document, text=document.text + ". Then\n中。")
    assert "".join(document.text[start:end] for start, end in split_sentences(document.text)) == document.text
    assert set().union(*(concepts for _, concepts in group_concepts_by_sentence(document))) == document.get_labels()
