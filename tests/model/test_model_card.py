from types import SimpleNamespace

from eventsift import Document, Schema
from eventsift.model_card import render_model_card
from samples import make_event

TEXT = "Acme bought a mill and sold a mine."
PURCHASE = Document(TEXT, events=(make_event(TEXT, "Buy", "bought", "Agent=Acme"),))
SALE = Document(TEXT, events=(make_event(TEXT, "Sell", "sold", "Agent=Acme"),))


def render_table_rows(documents):
    extractor = SimpleNamespace(schema=Schema.from_documents([PURCHASE, SALE]), encoder_name="encoder")
    card = render_model_card("Title", extractor, documents, list(zip(documents, documents, strict=True)), "at random")
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in card.splitlines() if line.startswith("|"))
    return {name: cells for name, *cells in rows}


def test_card_has_no_score_without_enough_evidence():
    for documents in ([], [PURCHASE] * 9):
        rows = render_table_rows(documents)
        assert "trigger" not in rows and rows["Buy"][-1] == rows["Agent"][-1] == ""


def test_card_scores_only_the_labels_with_enough_evidence():
    rows = render_table_rows([PURCHASE] * 10 + [SALE] * 9)
    assert (rows["trigger"][0], rows["Buy"][-2:], rows["Sell"][-2:]) == ("100.0", ["10", "100"], ["9", ""])
