"""`eventsift export`: a model trained on all of a project's labels, with its card and its corpus."""

from pathlib import Path

from eventsift.checkpoint import MANIFEST_FILENAME
from eventsift.data.document import Document
from eventsift.data.splits import split_without_leakage
from eventsift.errors import CorpusError
from eventsift.evaluation.intervals import has_enough_evidence
from eventsift.evaluation.metrics import collect_scored_items
from eventsift.formats.base import ConversionWarning
from eventsift.formats.jsonl import write_jsonl
from eventsift.model_card import render_model_card
from eventsift.training.consolidation import consolidate_extractor
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.training.schedule import can_consolidate
from eventsift.utils.atomic_write import check_directory_replaceable, write_directory_atomically
from eventsift.utils.progress import ProgressCallback
from eventsift_backend.label_studio.client import LabelStudioClient
from eventsift_backend.label_studio.config_parser import parse_config
from eventsift_backend.label_studio.connection import find_connection
from eventsift_backend.label_studio.task_cache import TaskCache
from eventsift_backend.settings import Settings
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore, get_project_key
from eventsift_backend.workflow.consolidation import sample_pool
from eventsift_backend.workflow.dataset import Dataset, build_dataset

_TEST_SHARE = 0.1


def export_project(
    settings: Settings, project_id: int, output_directory: Path, progress: ProgressCallback
) -> tuple[int, list[ConversionWarning]]:
    """Write to `output_directory`, and return the task count and the warnings. `project_id` need not be connected.

    Raise CorpusError if it has no usable annotations.
    """
    check_directory_replaceable(output_directory, MANIFEST_FILENAME)
    client = LabelStudioClient.from_settings(settings)
    project = client.get_project(project_id)
    store = ProjectStore(settings.model_dir, get_project_key(project) or "")
    state = store.load_state() if store.exists() else ProjectState()
    connection = find_connection(client, project_id, state.version_prefix) if store.exists() else None
    options = settings.get_project_options(connection and connection["extra_params"])
    config, task_cache = parse_config(project["label_config"]), TaskCache(client, project_id)
    task_cache.refresh(project)
    dataset = build_dataset(task_cache.tasks, config, client, options, state)
    documents = [document for _, document in sorted((dataset.training_documents | dataset.held_out_documents).items())]
    if not documents:
        raise CorpusError(f"Project {project_id} has no usable annotations. Submit some first.")

    training_documents, test_documents, test_description = _split_documents(dataset, documents)
    start_from = Path(options.start_from) if options.start_from else None
    training_options = TrainingOptions(options.encoder, start_from=start_from)
    extractor = train_extractor(training_documents, config.schema, training_options, progress=progress)
    minutes = options.consolidation_minutes
    if minutes and can_consolidate(training_documents, pool := sample_pool(dataset, 0, test_documents)):
        extractor = consolidate_extractor(extractor, training_documents, pool, training_options, minutes, progress)
    pairs = list(zip(test_documents, extractor.predict([document.text for document in test_documents]), strict=True))
    if test_documents:
        extractor = train_extractor(documents, config.schema, training_options, extractor, progress)
    with write_directory_atomically(output_directory, MANIFEST_FILENAME) as directory:
        extractor.save(directory)
        write_jsonl(documents, directory / "corpus.jsonl")
        title = project["title"] or f"Project {project_id}"
        card = render_model_card(title, extractor, documents, pairs, test_description)
        (directory / "README.md").write_text(card, encoding="utf-8", errors="replace")
    warnings = dataset.collect_warnings().items()
    return len(documents), [ConversionWarning(text, str(task_id)) for task_id, texts in warnings for text in texts]


def _split_documents(dataset: Dataset, documents: list[Document]) -> tuple[list[Document], list[Document], str]:
    """Return (train, test, how test was sampled). The test set is empty if none has enough evidence for a score."""
    held_out = dataset.list_evaluation_documents()
    if dataset.training_documents and _is_scorable(held_out):
        description = "sampled at random from the pool before they were labelled"
        return list(dataset.training_documents.values()), held_out, description
    train, test = split_without_leakage(documents, _TEST_SHARE)
    if _is_scorable(test):
        return train, test, "sampled from the labelled ones, which need not be representative of the pool"
    return documents, [], ""


def _is_scorable(documents: list[Document]) -> bool:
    trigger_count = sum(len(collect_scored_items(document)["trigger"]) for document in documents)
    return has_enough_evidence(len(documents), trigger_count)
