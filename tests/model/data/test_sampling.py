from hypothesis import given
from hypothesis import strategies as st

from eventsift.data.sampling import sample_by_size
from samples import texts


@given(st.lists(texts, unique=True), st.integers(1, 300))
def test_sample_has_as_few_texts_as_reach_the_size(pool, min_bytes):
    sample, candidates = sample_by_size(iter(pool), min_bytes, 0), {text for text in pool if text.strip()}
    sizes = [len(text.encode()) for text in sample]
    assert len(set(sample)) == len(sample) and set(sample) <= candidates
    assert sum(sizes[1:]) < min_bytes and (sum(sizes) >= min_bytes or set(sample) == candidates)


def test_sample_is_spread_over_the_stream():
    sample = sample_by_size((f"{index:05}" for index in range(10_000)), 2000, 0)
    assert len(sample) == 400 and 160 < sum(int(text) < 5000 for text in sample) < 240
