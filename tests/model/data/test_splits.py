from collections import Counter
from dataclasses import replace

from eventsift.data.splits import assign_folds, split_without_leakage
from samples import NEWS

DOUBLED = [*NEWS[:100], *(replace(document, text=f"{document.text} (Wire)") for document in NEWS[:100])]


def test_test_set_has_no_near_duplicate_in_the_training_set():
    train, test = split_without_leakage(DOUBLED, 0.1)
    assert (len(train), len(test)) == (180, 10)
    assert not any(other.text.startswith(document.text) for document in test for other in train)


def test_near_duplicates_share_a_fold():
    folds = assign_folds(DOUBLED, 2)
    assert folds[:100] == folds[100:] and Counter(folds) == {0: 100, 1: 100}
