from eventsift import Document
from eventsift.data.phrases import PhraseStatistics, split_phrase
from samples import make_event


def test_annotated_and_unannotated_occurrences_are_counted_per_kind():
    english, chinese = "The mill shut down. Shut  down, shut up.", "股东减持股份,不再减持"
    phrases = PhraseStatistics.from_documents(
        [
            Document(english, events=(make_event(english, "Close", "shut down", "Theme=mill"),)),
            Document(chinese, events=(make_event(chinese, "Sell", "减持"),)),
        ]
    )
    queries = [("trigger", "SHUT DOWN"), ("trigger", "减持"), ("argument", "mill"), ("trigger", "mill")]
    counts = [tuple(phrases.get_counts(kind, split_phrase(text))) for kind, text in queries]
    assert (phrases.trigger_count, counts) == (2, [(1, 1), (1, 1), (1, 0), (0, 0)])
