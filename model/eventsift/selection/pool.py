"""Text sequences that use a few bytes of memory per text, so that a pool can exceed the available memory."""

import tempfile
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np


class DiskBackedStrings(Sequence[str]):
    """Strings in an anonymous temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=1024)  # noqa: SIM115
        self._offsets = array("q", [0])

    def append(self, text: str) -> None:
        """Append `text`. All appends must precede the first read."""
        self._offsets.append(self._offsets[-1] + self._file.write(text.encode(errors="surrogatepass")))

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        start, end = self._offsets[index], self._offsets[index + 1]
        self._file.seek(start)
        return self._file.read(end - start).decode(errors="surrogatepass")


class PoolView(Sequence[str]):
    """A view of `texts` at `indices`."""

    def __init__(self, texts: Sequence[str], indices: np.ndarray) -> None:
        self._texts, self.indices = texts, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        selected = self.indices[index]
        return PoolView(self._texts, selected) if isinstance(index, slice) else self._texts[selected]


def deduplicate_texts(texts: Sequence[str], order: np.ndarray) -> PoolView:
    """Return `texts` in `order`, without blank texts and duplicates. Comparison ignores case and whitespace."""
    hashes = np.fromiter((hash(" ".join(text.casefold().split())) for text in texts), np.int64, len(texts))[order]
    first_indices = np.sort(np.unique(hashes, return_index=True)[1])
    return PoolView(texts, order[first_indices[hashes[first_indices] != hash("")]])
