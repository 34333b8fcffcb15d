"""Commands that select texts to label, and simulate selection strategies."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from eventsift.errors import CorpusError
from eventsift.training.schedule import CONSOLIDATION_MINUTES, MAX_CONSOLIDATION_MINUTES
from eventsift_backend.cli import options
from eventsift_backend.cli.corpus_loader import filter_trainable, load_corpus, open_corpus

_STRATEGY_HELP = "mblp, random, or another from docs/selection.md."
_TEST_FRACTION = 0.2
_MAX_DEFAULT_JOBS = 2  # each uses about 2 GB


def rank(
    model: options.ModelDirectory,
    pool: options.TextCorpus,
    count: Annotated[int, typer.Option(min=1, help="Number of texts to select.")],
    out: options.OutputFile,
    strategy: Annotated[str, typer.Option(help=_STRATEGY_HELP)] = "mblp",
    labelled: Annotated[Path | None, typer.Option(help="The labelled corpus, for diversity and ontology.")] = None,
    seed: options.Seed = 0,
    label_config: options.ConfigFile = None,
) -> None:
    """Select the most informative texts, in labelling order."""
    from eventsift.formats.jsonl import write_records
    from eventsift.selection.pool import DiskBackedStrings
    from eventsift.selection.registry import StrategySpec, select_texts
    from eventsift_backend.cli.output import print_message, print_warnings, show_progress_bar

    StrategySpec.parse(strategy)
    for source in filter(None, (pool, labelled)):
        options.validate_output_path(source, out)
    trainable = filter_trainable(load_corpus(labelled, label_config)[0], labelled) if labelled else []
    from eventsift.extractor import Extractor

    extractor = Extractor.load(model)
    with closing(DiskBackedStrings()) as ids, closing(DiskBackedStrings()) as texts:
        corpus = open_corpus(pool, label_config)
        for document in corpus.documents:
            ids.append(document.id)
            texts.append(document.text)
        print_warnings(corpus.warnings.elements())
        with show_progress_bar("Ranking") as progress:
            selected = select_texts(texts, count, extractor, strategy, seed, labelled=trainable, progress=progress)
        records = (
            {"id": ids[s.pool_index], "text": texts[s.pool_index], "rank": position, "importance": s.importance}
            for position, s in enumerate(selected, 1)
        )
        write_records(records, out)
        print_message(f"Selected {len(selected)} of {len(texts)} texts.")


def simulate(
    corpus: options.LabelledCorpus,
    out: Annotated[Path, typer.Option(help="The output directory. Reuse it to resume, or to add runs.")],
    test: Annotated[Path | None, typer.Option(help="The test corpus. [default: a fifth of CORPUS]")] = None,
    strategy: Annotated[list[str] | None, typer.Option(help=f"{_STRATEGY_HELP} [default: mblp and random]")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000)] = 3,
    rounds: Annotated[int, typer.Option(min=1)] = 6,
    batch: Annotated[int, typer.Option(min=1, help="Tasks per round.")] = 100,
    encoder: options.Encoder = None,
    all_data: Annotated[bool, typer.Option("--all-data", help="Also train on the whole pool, as a reference.")] = False,
    consolidation_minutes: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=MAX_CONSOLIDATION_MINUTES,
            help=f"{options.CONSOLIDATION_HELP} [default: {CONSOLIDATION_MINUTES}]",
        ),
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Parallel runs. [default: 2]")] = None,
    label_config: options.ConfigFile = None,
) -> None:
    """Simulate annotation of a labelled corpus, and compare the cost of each strategy."""
    from eventsift.data.splits import split_train_test
    from eventsift.simulation.report import write_report
    from eventsift.simulation.run import SimulationConfig
    from eventsift.simulation.runner import get_default_consolidation_minutes, run_simulation
    from eventsift_backend.cli.output import print_message, show_progress_bar

    documents, schema = load_corpus(corpus, label_config)
    pool = filter_trainable(documents, corpus)
    if test:
        test_documents = filter_trainable(load_corpus(test, label_config)[0], test)
    else:
        pool, test_documents = split_train_test(pool, _TEST_FRACTION)
    for split, name in ((pool, corpus), (test_documents, test or f"The test split of {corpus}")):
        if not any(document.events for document in split):
            raise CorpusError(f"{name} has no labelled events to measure. Add more labelled texts.")
    if consolidation_minutes is None:
        consolidation_minutes = get_default_consolidation_minutes(out)
    config = SimulationConfig(pool, test_documents, schema, batch, encoder, consolidation_minutes)
    jobs = jobs or min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS)
    with show_progress_bar("Rounds") as progress:
        points = run_simulation(config, strategy or ["random", "mblp"], seeds, rounds, out, jobs, all_data, progress)
    print_message(write_report(points, out), stderr=False)
    print_message(f"Wrote savings.md, curves.csv and curves.png to {out}.")
