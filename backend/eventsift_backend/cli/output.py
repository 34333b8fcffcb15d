"""Terminal output: messages, progress bars and tables. User text is never interpreted as markup."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import regex
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table

from eventsift.evaluation.metrics import MEASURES, MatchCounts, Scores
from eventsift.formats.base import ConversionWarning, format_warning_count


def _create_console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _escape_control_characters(text: str) -> str:
    return regex.sub(r"(?!\n)[\p{Cc}\p{Cs}]", lambda match: ascii(match[0])[1:-1], text)


def print_message(message: str, stderr: bool = True) -> None:
    _create_console(stderr).print(_escape_control_characters(message), soft_wrap=True)


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=_create_console(stderr=True), refresh_per_second=2) as progress:
        task_id = progress.add_task(title, total=None)
        try:
            yield lambda completed, total: progress.update(task_id, completed=completed, total=total)
        except Exception:
            progress.update(task_id, visible=False)  # only the error message is printed
            raise


def print_warnings(warnings: Iterable[ConversionWarning]) -> None:
    """Print each distinct message in `warnings` once, most frequent first, with its count and document ids."""
    document_ids: dict[str, list[str | None]] = defaultdict(list)
    for warning in warnings:
        document_ids[warning.message].append(warning.document_id)
    for message, ids in sorted(document_ids.items(), key=lambda item: -len(item[1])):
        print_message(format_warning_count(message, len(ids), filter(None, ids)))


def print_scores(scores: Scores) -> None:
    def print_table(title: str, counts_by_name: dict[str, MatchCounts]) -> None:
        columns = (Column(name, justify="right") for name in ("Precision", "Recall", "F1", "Gold", "Predicted"))
        table = Table(Column(title, overflow="fold"), *columns, box=None)
        for name, counts in counts_by_name.items():
            rates = (f"{rate:.1f}" for rate in (counts.precision, counts.recall, counts.f1))
            table.add_row(_escape_control_characters(name), *rates, str(counts.gold), str(counts.predicted))
        _create_console(stderr=False).print(table, "")

    for measure in MEASURES:
        if rows := sorted(scores.by_label[measure].items(), key=lambda row: (-row[1].gold, row[0])):
            print_table(f"{measure} by type", dict(rows))
    print_table("Overall", {name: scores[name] for name in MEASURES if scores.by_label[name] or name == "trigger"})
