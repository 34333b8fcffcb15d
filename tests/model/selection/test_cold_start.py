"""Selection without a model."""

from eventsift.selection.registry import select_texts
from samples import NEWS

POOL = [document.text for document in NEWS[200:]]


def select_indices(*arguments, **keywords):
    return [pick.pool_index for pick in select_texts(*arguments, **keywords)]


def test_cold_start_covers_all_topics_of_an_imbalanced_pool():
    topics = ["the bank raised its interest rate"] * 60
    topics += ["storms flooded a coastal village", "doctors tested new vaccines"] * 12
    assert {
        topics[index] for index in select_indices([f"{text} {index}" for index, text in enumerate(topics)], 5, None)
    } == set(topics)


def test_cold_start_prefers_texts_with_event_type_names():
    pool = POOL + [f"{text} They were evacuated." for text in POOL[:30]]
    match_counts = [
        sum(index >= len(POOL) for index in select_indices(pool, 10, None, event_types=types))
        for types in ([], ["Move:Evacuation"])
    ]
    assert match_counts[1] >= 7 > match_counts[0]
