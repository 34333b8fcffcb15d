"""Random splits of a corpus."""

from collections.abc import Sequence
from random import Random

from eventsift.data.document import Document
from eventsift.data.duplicates import filter_near_duplicates, group_near_duplicates


def split_train_test(documents: Sequence[Document], test_fraction: float) -> tuple[list[Document], list[Document]]:
    """Split `documents` into (train, test) by `test_fraction`, keeping equal texts together.

    A simulation resumes only with the same split, so the result for a corpus must never change.
    """
    texts = list(dict.fromkeys(document.text for document in documents))
    test_texts = set(Random(0).sample(texts, int(len(texts) * test_fraction)))
    return [d for d in documents if d.text not in test_texts], [d for d in documents if d.text in test_texts]


def split_without_leakage(documents: Sequence[Document], test_fraction: float) -> tuple[list[Document], list[Document]]:
    """Split `documents` into (train, test), sampling `test_fraction` of the groups of near-duplicates for testing.

    The test set has one document per group. The group's other documents are in neither set.
    """
    groups = group_near_duplicates([document.text for document in documents])
    test_groups = Random(0).sample(groups, int(len(groups) * test_fraction))
    test_indices = {index for group in test_groups for index in group}
    train = [document for index, document in enumerate(documents) if index not in test_indices]
    test = [documents[group[0]] for group in sorted(test_groups)]
    return train, filter_near_duplicates(test, (document.text for document in train))


def assign_folds(documents: Sequence[Document], fold_count: int) -> list[int]:
    """Return a random fold below `fold_count` for each of `documents`. Near-duplicates share a fold."""
    groups = group_near_duplicates([document.text for document in documents])
    Random(0).shuffle(groups)
    folds = {index: group_index % fold_count for group_index, group in enumerate(groups) for index in group}
    return [folds[index] for index in range(len(documents))]
