"""Out-of-fold predictions."""

from collections.abc import Sequence

from eventsift.data.document import Document
from eventsift.data.schema import Schema
from eventsift.data.splits import assign_folds
from eventsift.errors import CorpusError
from eventsift.training.pipeline import TrainingOptions, train_extractor
from eventsift.utils.progress import ProgressCallback

FOLD_COUNT = 2


def predict_out_of_fold(
    documents: Sequence[Document], schema: Schema, options: TrainingOptions, progress: ProgressCallback | None = None
) -> list[Document]:
    """Predict each of `documents` with a model trained on the other folds. Near-duplicates share a fold.

    Raise CorpusError if a fold is empty.
    """
    folds = assign_folds(documents, FOLD_COUNT)
    if len(set(folds)) < FOLD_COUNT:
        raise CorpusError(
            f"The {len(documents)} labelled texts are near-duplicates of each other, so they cannot be split into "
            f"{FOLD_COUNT} folds. Label other texts."
        )
    predictions: dict[int, Document] = {}
    for fold in range(FOLD_COUNT):

        def report_progress(step: int, step_count: int, completed_folds: int = fold) -> None:
            if progress:
                progress(completed_folds * step_count + step, FOLD_COUNT * step_count)

        training_documents = [document for index, document in enumerate(documents) if folds[index] != fold]
        texts = {index: document.text for index, document in enumerate(documents) if folds[index] == fold}
        extractor = train_extractor(training_documents, schema, options, progress=report_progress)
        predictions.update(zip(texts, extractor.predict_lazily(texts.values()), strict=True))
        del extractor  # frees its memory before the next fold
    return [predictions[index] for index in range(len(documents))]
