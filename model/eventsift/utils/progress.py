"""Progress callbacks."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

ProgressCallback = Callable[[int, int], None]
"""Called with (completed count, total count)."""

Item = TypeVar("Item")


def track_progress(items: Iterable[Item], total: int, progress: ProgressCallback | None) -> Iterator[Item]:
    """Yield `items`, calling `progress` with the running count and `total` before each."""
    for completed_count, item in enumerate(items, 1):
        if progress:
            progress(completed_count, total)
        yield item
