"""Batch-based selection."""

from hypothesis import given
from hypothesis import strategies as st

from eventsift.selection.base import compute_batch_sizes


@given(st.integers(1, 500), st.integers(0, 5000))
def test_batch_sizes_are_balanced_and_sum_to_the_pool_size(count, surplus):
    sizes = compute_batch_sizes(count + surplus, count)
    assert (len(sizes), sum(sizes)) == (count, count + surplus) and 1 <= min(sizes) >= max(sizes) - 1
