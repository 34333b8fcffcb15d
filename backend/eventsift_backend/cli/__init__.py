"""The `eventsift` command. Commands import heavy libraries lazily, to keep --help fast."""

import sys

import typer

from eventsift.errors import EventsiftError
from eventsift.utils.process_setup import configure_torch_runtime
from eventsift_backend.cli.model_commands import convert, evaluate, predict, train
from eventsift_backend.cli.selection_commands import rank, simulate
from eventsift_backend.cli.server_commands import demo, doctor, export, serve, worker

app = typer.Typer(
    help="Active learning for event annotation in Label Studio.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve, worker, demo, doctor, export, convert, train, predict, evaluate, rank, simulate):
    app.command()(command)


def main() -> None:
    configure_torch_runtime()
    try:
        app()
    except (EventsiftError, OSError) as error:
        from eventsift_backend.cli.output import print_message

        print_message(f"Error: {error}")
        sys.exit(1)
