"""The default strategy with true errors, events and annotation costs instead of predicted ones."""

from collections.abc import Sequence

import numpy as np

from eventsift.data.document import Document
from eventsift.evaluation.annotation_cost import compute_annotation_cost
from eventsift.extractor import Extractor
from eventsift.selection.mblp_sampling import add_sampling_noise, compute_batch_size, compute_power, compute_weights


def select_by_true_errors(extractor: Extractor, pool: Sequence[Document], count: int, seed: int) -> list[int]:
    """Return the indices of `count` documents of `pool`, selected using their gold annotations."""
    rng, has_event = np.random.default_rng(seed), np.array([bool(document.events) for document in pool])
    order = rng.permutation(len(pool))[: count * compute_batch_size(has_event.mean())]
    documents = [pool[index] for index in order]
    costs = map(compute_annotation_cost, documents, extractor.suggest([document.text for document in documents]))
    _, edit_counts, seconds = np.array(list(costs)).T
    weights = compute_weights(edit_counts, has_event[order], seconds)
    scores = add_sampling_noise(weights, compute_power(has_event.mean()), rng)
    return [int(order[batch[scores[batch].argmax()]]) for batch in np.array_split(np.arange(len(order)), count)]
