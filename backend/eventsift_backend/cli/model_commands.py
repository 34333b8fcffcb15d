"""Commands that convert corpora, and train, run and evaluate models."""

import json
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from itertools import chain, tee
from pathlib import Path
from typing import Annotated

import typer

from eventsift.data.document import Document
from eventsift.data.sampling import sample_by_size
from eventsift.formats.jsonl import write_jsonl
from eventsift.training.schedule import (
    CONSOLIDATION_MINUTES,
    CONSOLIDATION_REQUIREMENTS,
    MAX_CONSOLIDATION_MINUTES,
    MAX_POOL_BYTES,
    can_consolidate,
)
from eventsift.utils.atomic_write import check_directory_replaceable
from eventsift_backend.cli import options
from eventsift_backend.cli.corpus_loader import (
    WRITABLE_FORMATS,
    filter_trainable,
    iterate_texts,
    load_corpus,
    open_corpus,
)

OutputFormat = StrEnum("OutputFormat", {name: name for name in WRITABLE_FORMATS})  # type: ignore[misc]


def convert(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help=f"{options.FORMATS_HELP}, or one text per line.")],
    to: Annotated[OutputFormat, typer.Option()],
    out: Annotated[Path, typer.Option(help="A file for jsonl, otherwise a new directory.")],
    label_config: options.ConfigFile = None,
) -> None:
    """Convert a corpus. For label-studio, write tasks.json and label_config.xml."""
    from eventsift_backend.cli.output import print_message

    documents, schema = load_corpus(source, label_config)
    output_format = WRITABLE_FORMATS[to]
    if not output_format.writes_directory:
        options.validate_output_path(source, out)
    output_format.write_corpus(documents, schema, out)
    print_message(f"Wrote {len(documents)} texts with {sum(len(d.events) for d in documents)} events to {out}.")


def train(
    corpus: options.LabelledCorpus,
    out: Annotated[Path, typer.Option(help="The model directory to write.")],
    encoder: options.Encoder = None,
    seed: options.Seed = 0,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps. [default: by corpus size]")] = None,
    start_from: Annotated[Path | None, typer.Option(help="A model directory to warm-start from.")] = None,
    pool: Annotated[Path | None, typer.Option(help="Unlabelled texts to learn from, beside those in CORPUS.")] = None,
    consolidation_minutes: Annotated[
        float, typer.Option(min=0, max=MAX_CONSOLIDATION_MINUTES, help=options.CONSOLIDATION_HELP)
    ] = CONSOLIDATION_MINUTES,
    label_config: options.ConfigFile = None,
) -> None:
    """Train an extractor and its loss predictor, and then learn from any unlabelled texts."""
    from eventsift_backend.cli.output import print_message, show_progress_bar

    documents, schema = load_corpus(corpus, label_config)
    unlabelled = (document.text for document in documents if not document.labelled)
    pool_texts = sample_by_size(
        chain(unlabelled, iterate_texts(pool, label_config) if pool else ()), MAX_POOL_BYTES, seed
    )
    from eventsift.checkpoint import MANIFEST_FILENAME
    from eventsift.training import consolidation, pipeline

    check_directory_replaceable(out, MANIFEST_FILENAME)
    trainable = filter_trainable(documents, corpus)
    training_options = pipeline.TrainingOptions(encoder, seed, steps, start_from=start_from)
    with show_progress_bar("Training") as progress:
        extractor = pipeline.train_extractor(trainable, schema, training_options, progress=progress, pool=pool_texts)
    extractor.save(out)  # an interrupted consolidation leaves this model
    summary = f"Trained {extractor.encoder_name} on {len(trainable)} texts"
    if consolidation_minutes and can_consolidate(trainable, pool_texts):
        with show_progress_bar("Learning from the pool") as progress:
            arguments = extractor, trainable, pool_texts, training_options, consolidation_minutes
            consolidation.consolidate_extractor(*arguments, progress).save(out)
        summary += f" and {len(pool_texts)} unlabelled ones"
    elif consolidation_minutes and (pool or pool_texts):
        print_message(f"The {len(pool_texts)} unlabelled texts are not used: {CONSOLIDATION_REQUIREMENTS}.")
    print_message(f"{summary}, and saved it in {out}.")


def predict(
    model: options.ModelDirectory,
    texts: options.TextCorpus,
    out: options.OutputFile,
    label_config: options.ConfigFile = None,
) -> None:
    """Extract events from texts."""
    from eventsift.extractor import Extractor
    from eventsift_backend.cli.output import print_warnings, show_progress_bar

    options.validate_output_path(texts, out)
    corpus = open_corpus(texts, label_config)
    sources, inputs = tee(corpus.documents)
    predictions = Extractor.load(model).predict_lazily(document.text for document in inputs)

    def iterate_predictions() -> Iterator[Document]:
        with show_progress_bar("Predicting") as progress:
            for completed_count, (document, source) in enumerate(zip(predictions, sources, strict=True), 1):
                progress(completed_count, None)
                yield replace(document, id=source.id)

    write_jsonl(iterate_predictions(), out)
    print_warnings(corpus.warnings.elements())


def evaluate(
    gold: options.LabelledCorpus,
    predicted: options.LabelledCorpus,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    label_config: options.ConfigFile = None,
) -> None:
    """Print precision, recall and F1, overall and by type."""
    from eventsift.evaluation.metrics import align_predictions, compute_scores
    from eventsift_backend.cli.output import print_message, print_scores

    gold_documents = load_corpus(gold, label_config)[0]
    pairs = align_predictions(gold_documents, load_corpus(predicted, label_config)[0])
    if len(pairs) < len(gold_documents):
        print_message(f"{len(gold_documents) - len(pairs)} gold texts are unlabelled, and are not scored.")
    if as_json:
        print(json.dumps(compute_scores(pairs).to_json(), indent=2))
    else:
        print_scores(compute_scores(pairs))
