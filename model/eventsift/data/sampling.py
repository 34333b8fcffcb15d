"""Sampling from a stream of texts."""

import heapq
from collections.abc import Iterable
from random import Random

from eventsift.data.segmentation import count_utf8_bytes


def sample_by_size(texts: Iterable[str], min_bytes: int, seed: int) -> list[str]:
    """Return non-blank `texts` in random order, as few as reach `min_bytes`. Only the sample is held in memory."""
    rng, byte_count = Random(seed), 0
    reservoir: list[tuple[float, str]] = []
    for text in filter(str.strip, texts):
        heapq.heappush(reservoir, (rng.random(), text))
        byte_count += count_utf8_bytes(text)
        while byte_count - count_utf8_bytes(reservoir[0][1]) >= min_bytes:
            byte_count -= count_utf8_bytes(heapq.heappop(reservoir)[1])
    return [text for _, text in sorted(reservoir)]
