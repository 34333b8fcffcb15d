"""Which predicted items are suggested: those whose calibrated probability is above the break-even threshold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from eventsift.data.document import Argument, Document, Offsets
from eventsift.data.phrases import PhraseStatistics
from eventsift.inference.suggestion_features import (
    CORRECT_SAVING,
    COSTS,
    FALSE_SAVING,
    Features,
    ItemKey,
    collect_confidences,
    compute_item_savings,
    extract_item_features,
)
from eventsift.inference.suggestion_regression import PRIOR_WEIGHTS, WeightDistribution

_WITHIN_DOCUMENT_CORRELATION = 0.03
_SECOND_LABEL_CONFIDENCE = 0.5
_FORMAT_1_THRESHOLDS = [step / 20 for step in range(7, 20)] + [1.01]

Observation = tuple[Features, float, float]
"""An item's features, its saving scaled to [0, 1], and its weight in a fit."""


def _create_priors() -> dict[str, WeightDistribution]:
    return {kind: WeightDistribution.create_prior(kind) for kind in PRIOR_WEIGHTS}


@dataclass(frozen=True)
class ThresholdCalibration:
    """The `weights` of a regression per item kind, for the model that was trained on the data behind `phrases`.

    A model of format 1 instead has `format_1_outcomes`, the (confidence, seconds saved) of past predictions per kind.
    """

    phrases: PhraseStatistics = field(default_factory=PhraseStatistics)
    weights: Mapping[str, WeightDistribution] = field(default_factory=_create_priors)
    format_1_outcomes: Mapping[str, Sequence[Sequence[float]]] | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        if "weights" not in stored:
            return cls(format_1_outcomes=stored)
        weights = {kind: WeightDistribution.from_json(stored["weights"][kind]) for kind in PRIOR_WEIGHTS}
        return cls(PhraseStatistics.from_json(stored["phrases"]), weights)

    def to_json(self) -> dict[str, Any]:
        if self.format_1_outcomes is not None:
            return dict(self.format_1_outcomes)
        weights = {kind: distribution.to_json() for kind, distribution in self.weights.items()}
        return {"phrases": self.phrases.to_json(), "weights": weights}

    def with_outcomes(self, pairs: Iterable[tuple[Document, Document]]) -> Self:
        """Return a calibration updated with this model's (gold, predicted) `pairs` of unseen documents."""
        weights = dict(self.weights)
        for kind, observations in collect_observations(pairs, self.phrases).items():
            weights[kind] = weights[kind].fit_posterior(*zip(*observations, strict=True))
        return replace(self, weights=weights)

    def with_training_data(self, phrases: PhraseStatistics, trained_fraction: float) -> Self:
        """Return the calibration after training on the data behind `phrases`.

        `trained_fraction` of that data was trained on before. The smaller it is, the less earlier outcomes count.
        """
        correlation = trained_fraction**0.5  # that of the means of a sample and of its subsample
        priors = _create_priors()
        return type(self)(
            phrases, {kind: self.weights[kind].revert_towards(priors[kind], correlation) for kind in priors}
        )

    def filter_document(self, document: Document) -> Document:
        """Return the predicted `document` without the items that are not expected to save time."""
        if self.format_1_outcomes is not None:
            return filter_by_confidence(document, self._format_1_thresholds)
        items, confidences = extract_item_features(document, self.phrases), collect_confidences(document)
        probabilities: dict[ItemKey, float] = {}
        for kind, distribution in self.weights.items():
            if keys := [key for key in items if key[0] == kind]:
                probabilities |= zip(keys, distribution.predict_probabilities([items[k] for k in keys]), strict=True)
        selected = _select_items(probabilities)
        return _filter_items(
            document,
            lambda key, confidence: key in selected and confidence >= min(confidences[key], _SECOND_LABEL_CONFIDENCE),
        )

    @cached_property
    def _format_1_thresholds(self) -> dict[str, float]:
        def sum_savings(kind: str, threshold: float) -> float:
            outcomes = (self.format_1_outcomes or {}).get(kind, ())
            return sum(saved for confidence, saved in outcomes if confidence >= threshold) - 10 * abs(threshold - 0.5)

        kinds = ("trigger", "argument", "entity", "relation")
        return {kind: max(_FORMAT_1_THRESHOLDS, key=partial(sum_savings, kind)) for kind in kinds}


def collect_observations(
    pairs: Iterable[tuple[Document, Document]], phrases: PhraseStatistics
) -> dict[str, list[Observation]]:
    """Return the observations per item kind in the (gold, predicted) `pairs` of the model that has `phrases`."""
    observations: dict[str, list[Observation]] = defaultdict(list)
    for gold, predicted in pairs:
        items = extract_item_features(predicted, phrases)
        by_kind: dict[str, list[tuple[Features, float]]] = defaultdict(list)
        for key, saving in compute_item_savings(gold, predicted).items():
            by_kind[key[0]].append((items[key], (saving - FALSE_SAVING) / (CORRECT_SAVING - FALSE_SAVING)))
        for kind, rows in by_kind.items():
            # The design effect of a cluster sample: the errors in one document are not independent.
            weight = 1 / (1 + _WITHIN_DOCUMENT_CORRELATION * (len(rows) - 1))
            observations[kind] += [(features, target, weight) for features, target in rows]
    return observations


def _select_items(probabilities: Mapping[ItemKey, float]) -> set[ItemKey]:
    """Return the items with a positive expected saving, including that of the links and spans that depend on them."""
    savings = {key: FALSE_SAVING + value * (CORRECT_SAVING - FALSE_SAVING) for key, value in probabilities.items()}
    links: dict[ItemKey, dict[ItemKey, ItemKey]] = defaultdict(dict)  # tail: link: head
    for key in [key for key in savings if key[0] == "link"]:
        head, tail = (
            ("trigger", key[1][0]),
            ("argument" if ("argument", key[1][1]) in savings else "trigger", key[1][1]),
        )
        links[tail][key] = head
        # The endpoints' errors are correlated, so this is halfway between independence and the upper bound.
        endpoints = probabilities[head], probabilities[tail]
        joint_probability = (endpoints[0] * endpoints[1] + min(endpoints)) / 2
        # A link is deleted with a false endpoint, and then costs only the check.
        savings[key] = joint_probability * savings[key] - (1 - joint_probability) * COSTS.check

    triggers = {key for key in savings if key[0] == "trigger"}
    while True:
        gains, selected = {key: savings[key] for key in triggers}, set(triggers)
        for tail, heads in links.items():
            candidates = [link for link, head in heads.items() if head in triggers]
            useful_links, span_saving = [link for link in candidates if savings[link] > 0], 0.0
            if tail[0] == "argument" and candidates:  # the span is suggested only with a link
                useful_links, span_saving = useful_links or [max(candidates, key=savings.__getitem__)], savings[tail]
            elif tail not in triggers:
                continue
            if (total := span_saving + sum(savings[link] for link in useful_links)) > 0:
                selected.update(useful_links)
                for link in useful_links:
                    gains[heads[link]] += savings[link] + span_saving / len(useful_links)
                if tail in gains:
                    gains[tail] += total
        if all(gain > 0 for gain in gains.values()):
            return selected | {
                key for key, saving in savings.items() if key[0] in ("entity", "relation") and saving > 0
            }
        triggers = {key for key, gain in gains.items() if gain > 0}


def filter_by_confidence(document: Document, thresholds: Mapping[str, float]) -> Document:
    """Remove the items of `document` below the `thresholds` for "trigger", "argument", "entity" and "relation"."""
    by_kind = {**thresholds, "link": thresholds["argument"]}
    return _filter_items(document, lambda key, confidence: confidence >= by_kind[key[0]])


def _filter_items(document: Document, predicate: Callable[[ItemKey, float], bool]) -> Document:
    """Remove the items whose key and confidence fail `predicate`, and the links that lose an endpoint."""

    def is_accepted(kind: str, offsets: Offsets | tuple[Offsets, Offsets], confidence: float | None) -> bool:
        return confidence is None or predicate((kind, offsets), confidence)

    events = [e for e in document.events if is_accepted("trigger", (e.start, e.end), e.confidence)]
    triggers = {(event.start, event.end) for event in events}
    entity_spans = {(entity.start, entity.end) for entity in document.entities}
    removed = {(event.start, event.end) for event in document.events} - triggers - entity_spans
    for index, event in enumerate(events):
        arguments = (
            a
            for a in event.arguments
            if is_accepted("link", ((event.start, event.end), (a.start, a.end)), a.confidence)
            and (a.start, a.end) not in removed
        )
        events[index] = replace(event, arguments=tuple(arguments))
    # Events that differed only in a removed argument would be duplicates.
    argument_sets: dict[tuple[str, int, int], list[set[Argument]]] = defaultdict(list)
    for event in events:
        argument_sets[event.type, event.start, event.end].append(set(event.arguments))
    events = [
        event
        for event in dict.fromkeys(events)
        if not any(set(event.arguments) < other for other in argument_sets[event.type, event.start, event.end])
    ]
    relations = [
        r
        for r in document.relations
        if is_accepted("relation", (r.head, r.tail), r.confidence) and removed.isdisjoint((r.head, r.tail))
    ]
    linked_spans = {(a.start, a.end) for event in events for a in event.arguments} - triggers
    linked_spans |= {end for relation in relations for end in (relation.head, relation.tail)}
    entities = tuple(
        e
        for e in document.entities
        if is_accepted("entity", (e.start, e.end), e.confidence) or (e.start, e.end) in linked_spans
    )
    return replace(document, events=tuple(events), entities=entities, relations=tuple(relations))
