"""The strategy table, and `select_texts`, the entry point of selection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

import numpy as np

from eventsift.data.document import Document
from eventsift.errors import StrategyError
from eventsift.selection.base import ChunkScorer, Pick, SelectionRequest, SelectionStrategy
from eventsift.selection.cold_start import select_cold_start_batch
from eventsift.selection.pool import deduplicate_texts
from eventsift.utils.progress import ProgressCallback

if TYPE_CHECKING:
    from eventsift.extractor import Extractor


@dataclass(frozen=True)
class StrategyDefinition:
    """`entry_point` names a `SelectionStrategy` in this package, imported on use since it loads torch.

    Without one, the order is random. `options` maps each option to its values, the default first.
    """

    entry_point: str | None
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    requires_loss_predictor: bool = False
    uses_prefilter: bool = False
    supports_cold_start: bool = False


_ON_OFF = ("on", "off")
_TOP_COUNTS = ("10", *(str(count) for count in range(1, 101) if count != 10), "all")

DEFAULT_STRATEGY = "mblp"
STRATEGIES = {
    "mblp": StrategyDefinition(
        "mblp_sampling:select_by_mblp_sampling",
        {"effort": _ON_OFF, "screen": ("auto", *_ON_OFF)},
        requires_loss_predictor=True,
        uses_prefilter=True,
        supports_cold_start=True,
    ),
    "mblp-paper": StrategyDefinition("mblp_paper:select_by_mblp", {"m": _TOP_COUNTS}, requires_loss_predictor=True),
    "loss-prediction": StrategyDefinition(
        "baselines:select_by_predicted_loss", {"m": ("all", *_TOP_COUNTS[:-1])}, requires_loss_predictor=True
    ),
    "uncertainty": StrategyDefinition("baselines:select_by_uncertainty", {"m": _TOP_COUNTS}),
    "diversity": StrategyDefinition("baselines:select_by_diversity"),
    "uncertainty-diversity": StrategyDefinition("baselines:select_by_uncertainty_diversity", {"m": _TOP_COUNTS}),
    "event-sampling": StrategyDefinition("baselines:select_by_event_sampling"),
    "ontology": StrategyDefinition(
        "ontology:select_by_informativity",
        {
            "weight": ("chi-square", "relative-risk", "odds-ratio"),
            "features": ("1-grams", "2-grams", "3-grams", "4-grams", "5-grams", "predicates"),
            "concepts": ("both", "events", "relations"),
            "ancestors": _ON_OFF,
        },
    ),
    "static-entropy": StrategyDefinition("ontology:select_by_word_entropy"),
    "random": StrategyDefinition(None),
}


@dataclass(frozen=True)
class StrategySpec:
    name: str
    options: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `text` of the form NAME[:OPTION=VALUE,...]. Raise StrategyError if any part is invalid."""
        name, _, assignments = (part.strip() for part in text.partition(":"))
        if name not in STRATEGIES:
            raise StrategyError(f"The strategy {name[:60]} is unknown. Choose one of {', '.join(STRATEGIES)}.")
        choices = STRATEGIES[name].options
        options = {option: values[0] for option, values in choices.items()}
        for assignment in filter(str.strip, assignments.split(",")):
            option, _, value = (part.strip() for part in assignment.partition("="))
            if option not in choices:
                remedy = f"Valid options: {', '.join(choices)}." if choices else "It accepts no options."
                raise StrategyError(f"The strategy {name} has no option {option[:60]}. {remedy}")
            if value not in choices[option]:
                expected = "an integer from 1 to 100, or all" if option == "m" else " or ".join(choices[option])
                raise StrategyError(f"The option {option} of {name} is '{value[:60]}'. Set it to {expected}.")
            options[option] = value
        return cls(name, options)

    def __str__(self) -> str:
        choices = STRATEGIES[self.name].options
        overrides = [f"{option}={value}" for option, value in self.options.items() if value != choices[option][0]]
        return f"{self.name}:{','.join(overrides)}" if overrides else self.name

    @property
    def requires_loss_predictor(self) -> bool:
        return STRATEGIES[self.name].requires_loss_predictor

    @property
    def uses_prefilter(self) -> bool:
        return STRATEGIES[self.name].uses_prefilter


def select_texts(
    texts: Sequence[str],
    count: int,
    extractor: "Extractor | None",
    strategy: str = DEFAULT_STRATEGY,
    seed: int = 0,
    *,
    labelled: Sequence[Document] = (),
    event_types: Sequence[str] = (),
    progress: ProgressCallback | None = None,
    chunk_scorer: ChunkScorer | None = None,
) -> list[Pick]:
    """Return up to `count` picks from `texts`, in labelling order. Raise StrategyError if `strategy` is invalid.

    Without `extractor`, a cold-start strategy uses the vocabulary and `event_types`, and the others are random. Unless
    the order is random, blank and duplicate texts come last. The diversity and ontology strategies use `labelled`.
    """
    spec, rng = StrategySpec.parse(strategy), np.random.default_rng(seed)
    definition, order = STRATEGIES[spec.name], rng.permutation(len(texts))
    picks: list[Pick] = []
    if definition.entry_point and (extractor or definition.supports_cold_start):
        pool = deduplicate_texts(texts, order)
        pick_count = min(count, len(pool))
        if extractor is None or not pick_count:
            picks = list(map(Pick, select_cold_start_batch(pool, pick_count, event_types)))
        else:
            from eventsift.modeling.device_lock import lock_device  # imports torch

            select: SelectionStrategy = resolve_name(f"{__package__}.{definition.entry_point}")
            request = SelectionRequest(extractor, pool, pick_count, spec.options, rng, labelled, progress, chunk_scorer)
            with lock_device(extractor.engine.network.hardware.device):
                picks = select(request)
        picks = [pick._replace(pool_index=int(pool.indices[pick.pool_index])) for pick in picks]
    remaining = order[~np.isin(order, [pick.pool_index for pick in picks])]
    return picks + [Pick(index) for index in remaining[: count - len(picks)].tolist()]
