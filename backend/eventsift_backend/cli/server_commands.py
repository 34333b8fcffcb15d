"""The commands that run beside a Label Studio."""

from pathlib import Path
from typing import Annotated

import typer

from eventsift_backend import DEFAULT_HOST, DEFAULT_PORT
from eventsift_backend.cli.corpus_loader import load_corpus
from eventsift_backend.cli.options import Port


def serve(host: str = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Run the backend that Label Studio connects to."""
    from eventsift_backend.server.app import run_server

    run_server(host, port)


def worker() -> None:
    """Run rounds from Redis. Needed only when REDIS_URL is set."""
    from eventsift_backend.jobs.rq_runner import run_worker

    run_worker()


def demo(
    corpus: Annotated[Path | None, typer.Option(help="A labelled corpus to use instead of the demo's own.")] = None,
    labelled: Annotated[int, typer.Option(min=0, help="How many tasks start out submitted.")] = 120,
    data: Annotated[Path, typer.Option(help="The directory for the demo's projects and models.")] = Path("demo-data"),
    port: Port = DEFAULT_PORT,
    label_studio_port: Port = 8080,
) -> None:
    """Start Label Studio and the backend, with a connected project."""
    from eventsift_backend.cli.demo.launcher import DEMO_CORPUS_PATH, run_demo

    documents, schema = load_corpus(corpus or DEMO_CORPUS_PATH, None)
    run_demo(corpus.name if corpus else "business news", documents, schema, labelled, data, port, label_studio_port)


def doctor(
    project: Annotated[int | None, typer.Option(min=1, help="Its id. [default: every connected one]")] = None,
) -> None:
    """Check each component, and give the remedy for each failure. Run it with the server's settings."""
    from eventsift_backend.cli.doctor import run_diagnostics
    from eventsift_backend.cli.output import print_message

    results = []
    for result in run_diagnostics(project):
        results.append(result)
        print_message(f"{'FAIL' if result.failed else 'ok  '}  {result.subject}: {result.message}", stderr=False)
    raise typer.Exit(int(any(result.failed for result in results)))


def export(
    project: Annotated[int, typer.Option(min=1, help="Its id.")],
    out: Annotated[Path, typer.Option(help="The model directory to write.")],
) -> None:
    """Train on all of a project's labels. Write the model, its card and the labelled corpus."""
    from eventsift_backend.cli.output import print_message, print_warnings, show_progress_bar
    from eventsift_backend.settings import Settings
    from eventsift_backend.workflow.model_export import export_project

    with show_progress_bar("Training") as progress:
        count, warnings = export_project(Settings.from_environment(), project, out, progress)
    print_warnings(warnings)
    print_message(
        f"Trained on {count} tasks. {out} holds the model, its card (README.md) and the labels (corpus.jsonl)."
    )
