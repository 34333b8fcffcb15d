"""The comparison of our suggestions with other sources' predictions, on submitted tasks."""

import json
from typing import TYPE_CHECKING

from eventsift.evaluation.annotation_cost import compute_annotation_cost
from eventsift_backend.label_studio.result_reader import parse_result
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.workflow.dataset import Dataset

if TYPE_CHECKING:
    from eventsift.extractor import Extractor

_MAX_COMPARED_TASKS = 200


def compute_external_savings(dataset: Dataset, state: ProjectState, extractor: "Extractor") -> list[float]:
    """Return the seconds that `extractor` saves over the external prediction, for each task that no round has seen."""
    pairs = [
        (task.document, result)
        for task_id, task in dataset.labelled_tasks.items()
        if task_id not in state.round_fingerprints and (result := dataset.tasks[task_id].external_result) is not None
    ][-_MAX_COMPARED_TASKS:]
    suggestions = extractor.suggest([gold.text for gold, _ in pairs])
    return [
        compute_annotation_cost(gold, parse_result(gold.text, json.loads(result), dataset.config)[0]).seconds
        - compute_annotation_cost(gold, suggestion).seconds
        for (gold, result), suggestion in zip(pairs, suggestions, strict=True)
    ]
