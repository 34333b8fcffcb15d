"""UTF-8 text files, and the corpus format with one text per line."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from eventsift.data.document import Document
from eventsift.errors import CorpusError
from eventsift.formats.base import Corpus, CorpusFormat


class PlainTextFormat(CorpusFormat):
    suffixes = (".txt",)

    def matches_path(self, path: Path) -> bool:
        return path.is_file()

    def read_corpus(self, path: Path, config_path: Path | None) -> Corpus:
        return Corpus(read_plain_text(path), Counter())


def read_numbered_lines(path: Path, newline: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) from `path`; `newline` is as for `open`. Raise CorpusError if it is unreadable."""
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as stream:
            yield from enumerate(stream, 1)
    except UnicodeDecodeError as error:
        raise CorpusError(
            f"{path} is not UTF-8: it contains the byte 0x{error.object[error.start]:02x}. Save it as UTF-8."
        ) from error
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_first_line(path: Path) -> str:
    """Return the first non-blank line of `path`, stripped, or an empty string."""
    return next((line.strip() for _, line in read_numbered_lines(path) if line.strip()), "")


def read_text_file(path: Path) -> str:
    """Return the content of `path` without newline translation, which would shift offsets."""
    return "".join(line for _, line in read_numbered_lines(path, newline=""))


def read_plain_text(path: Path) -> Iterator[Document]:
    """Yield an unlabelled document for each non-blank line of `path`, with the line number as its id."""
    for line_number, line in read_numbered_lines(path):
        if line.strip():
            yield Document(line.rstrip(), str(line_number), labelled=False)
