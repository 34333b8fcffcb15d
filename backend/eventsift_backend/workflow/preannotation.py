"""Conversion of tasks to pre-annotations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from eventsift.data.document import Document
from eventsift.evaluation.metrics import collect_scored_items
from eventsift.utils.progress import ProgressCallback, track_progress
from eventsift_backend.json_types import Json
from eventsift_backend.label_studio.config_parser import LabelConfig
from eventsift_backend.label_studio.result_writer import build_result
from eventsift_backend.workflow.dataset import Dataset

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

_BATCH_SIZE = 64


class Preannotation(NamedTuple):
    """A Label Studio result. The counts are of triggers and arguments, before and after the thresholds."""

    result: list[Json]
    predicted_count: int = 0
    suggested_count: int = 0


def _count_items(document: Document) -> int:
    items = collect_scored_items(document)
    return len(items["trigger"]) + len(items["attached"])


def preannotate_texts(extractor: "Extractor", texts: Iterable[str], config: LabelConfig) -> Iterator[Preannotation]:
    """Yield a pre-annotation under `config` for each of `texts`, lazily. An empty text gets an empty one."""
    predictions = extractor.predict_lazily(texts)
    while batch := list(islice(predictions, _BATCH_SIZE)):
        for prediction, suggestion in zip(batch, extractor.filter_predictions(batch), strict=True):
            yield Preannotation(build_result(suggestion, config), _count_items(prediction), _count_items(suggestion))


def preannotate_tasks(
    dataset: Dataset,
    task_ids: Sequence[int],
    extractor: "Extractor | None",
    external_results: Mapping[int, list[Json]],
    progress: ProgressCallback,
) -> dict[int, Preannotation]:
    """Give each of `task_ids` its entry in `external_results`, or else, unless it is held out, the suggestions."""
    preannotations = {task_id: Preannotation(external_results.get(task_id, [])) for task_id in task_ids}
    if extractor:
        task_ids = [n for n in task_ids if n not in external_results and n not in dataset.held_out_ids]
        suggestions = preannotate_texts(extractor, map(dataset.get_text, task_ids), dataset.config)
        preannotations.update(zip(task_ids, track_progress(suggestions, len(task_ids), progress), strict=True))
    return preannotations
