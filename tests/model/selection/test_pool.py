"""Disk-backed texts."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from eventsift.selection.pool import DiskBackedStrings
from samples import texts


@given(st.lists(texts | st.just("\ud800")))
def test_disk_backed_strings_round_trip(strings):
    with closing(DiskBackedStrings()) as stored:
        for string in strings:
            stored.append(string)
        assert list(stored) == strings and [stored[index] for index in reversed(range(len(stored)))] == strings[::-1]
