"""Micro precision, recall and F1 over sets of exact character offsets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from eventsift.data.document import Document
from eventsift.errors import CorpusError

if TYPE_CHECKING:
    import numpy as np

MEASURES = ("trigger", "argument", "attached", "entity", "relation")
Score = TypeVar("Score", float, "np.ndarray")


def compute_quality(trigger_f1: Score, attached_f1: Score) -> Score:
    """Return the overall score by which models are compared: the mean of `trigger_f1` and `attached_f1`."""
    return (trigger_f1 + attached_f1) / 2


def collect_scored_items(document: Document) -> dict[str, set[tuple[Any, ...]]]:
    """Return the items of `document` by measure. An item's first element is the label it is reported under."""
    arguments = [(event, argument) for event in document.events for argument in event.arguments]
    return {
        "trigger": {(event.type, event.start, event.end) for event in document.events},
        "argument": {(a.role, e.type, a.start, a.end) for e, a in arguments},
        "attached": {(a.role, e.type, a.start, a.end, e.start, e.end) for e, a in arguments},
        "entity": {(entity.type, entity.start, entity.end) for entity in document.entities},
        "relation": {(relation.type, relation.head, relation.tail) for relation in document.relations},
    }


@dataclass
class MatchCounts:
    """Item counts. Rates are percentages, and 0 if the denominator is 0."""

    correct: int = 0
    predicted: int = 0
    gold: int = 0

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(self.predicted + self.gold, 1)

    def to_json(self) -> dict[str, float]:
        rates = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return rates | {"correct": self.correct, "predicted": self.predicted, "gold": self.gold}


@dataclass
class Scores:
    by_label: dict[str, dict[str, MatchCounts]] = field(
        default_factory=lambda: {m: defaultdict(MatchCounts) for m in MEASURES}
    )

    def __getitem__(self, measure: str) -> MatchCounts:
        rows = self.by_label[measure].values()
        return MatchCounts(sum(r.correct for r in rows), sum(r.predicted for r in rows), sum(r.gold for r in rows))

    @property
    def quality(self) -> float:
        return compute_quality(self["trigger"].f1, self["attached"].f1)

    def to_json(self) -> dict[str, Any]:
        return {
            measure: {
                **self[measure].to_json(),
                "by_type": {label: counts.to_json() for label, counts in sorted(self.by_label[measure].items())},
            }
            for measure in MEASURES
        }


def compute_scores(pairs: Iterable[tuple[Document, Document]]) -> Scores:
    """Score (gold, predicted) `pairs`, ignoring predictions of a gold document's `unannotated_labels`."""
    scores = Scores()
    label_kinds = {"trigger": ["event"], "entity": ["entity"], "relation": ["relation"]}
    for gold, predicted in pairs:
        gold_items, predicted_items = collect_scored_items(gold), collect_scored_items(predicted)
        for measure, counts_by_label in scores.by_label.items():
            for item in gold_items[measure]:
                counts_by_label[item[0]].gold += 1
            for item in predicted_items[measure]:
                labels = zip(label_kinds.get(measure, ["role", "event"]), item, strict=False)
                if gold.unannotated_labels.isdisjoint(labels):
                    counts_by_label[item[0]].predicted += 1
                    counts_by_label[item[0]].correct += item in gold_items[measure]
    return scores


def align_predictions(gold: Sequence[Document], predicted: Sequence[Document]) -> list[tuple[Document, Document]]:
    """Pair each labelled document in `gold` with the one in `predicted` that has its text, preferring equal ids.

    Raise CorpusError if no gold document is labelled, or if one has no prediction.
    """
    # Converters differ in trailing whitespace, which shifts no offset.
    by_text = {document.text.rstrip(): document for document in predicted}
    by_id = {(document.id, document.text): document for document in predicted}
    labelled = [document for document in gold if document.labelled]
    if not labelled:
        raise CorpusError("No gold text is labelled, so there is nothing to score. Pass the gold corpus first.")
    if missing_ids := [document.id for document in labelled if document.text.rstrip() not in by_text]:
        raise CorpusError(
            f"{len(missing_ids)} gold texts have no prediction with the same text; the first has id {missing_ids[0]}. "
            "Predict on the gold corpus itself."
        )
    return [
        (document, by_id.get((document.id, document.text), by_text[document.text.rstrip()])) for document in labelled
    ]
