"""The contract of all strategies, and strategy specifications."""

import subprocess
import sys

import pytest

from eventsift.errors import StrategyError
from eventsift.selection.registry import STRATEGIES, StrategySpec, select_texts
from samples import NEWS

POOL = [document.text for document in NEWS[200:]]


def select_indices(*arguments, **keywords):
    return [pick.pool_index for pick in select_texts(*arguments, **keywords)]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_returns_distinct_picks_determined_by_the_seed(extractor, strategy):
    picks = select_texts(POOL, 7, extractor, strategy, labelled=NEWS[:200])
    assert picks == select_texts(POOL, 7, extractor, strategy, labelled=NEWS[:200])
    assert len({pick.pool_index for pick in picks}) == 7
    assert sorted(select_indices(["", "😀", "a\ud800"], 9, extractor, strategy)) == [0, 1, 2]
    assert select_texts([], 3, extractor, strategy) == []


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "mblp"])
def test_published_strategies_share_a_random_first_batch(strategy):
    assert (
        select_indices(POOL, 9, None, strategy, 3)
        == select_indices(POOL, 9, None, "random", 3)
        != select_indices(POOL, 9, None, "random", 4)
    )


def test_strategy_spec_normalizes_options_and_rejects_invalid_ones():
    assert str(StrategySpec.parse(" mblp-paper: m = 7 ")) == "mblp-paper:m=7"
    assert (str(StrategySpec.parse("mblp:effort=on")), StrategySpec.parse("loss-prediction").options) == (
        "mblp",
        {"m": "all"},
    )
    for text, remedy in [
        ("mpbl", "Choose one of mblp,"),
        ("random:m=1", "accepts no options"),
        ("uncertainty:m=0", "1 to 100"),
    ]:
        with pytest.raises(StrategyError, match=remedy):
            StrategySpec.parse(text)


def test_strategies_declare_their_capabilities():
    specs = list(map(StrategySpec.parse, STRATEGIES))
    assert [spec.name for spec in specs if spec.requires_loss_predictor] == ["mblp", "mblp-paper", "loss-prediction"]
    assert [spec.name for spec in specs if spec.uses_prefilter] == ["mblp"]


def test_importing_the_registry_does_not_load_torch():
    script = "import sys, eventsift.selection.registry; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("trained", [True, False])
def test_duplicate_and_blank_texts_come_last(extractor, trained):
    pool = [POOL[0]] * 20 + [POOL[0].upper(), "", " "] + POOL[1:4]
    order = select_indices(pool, 99, extractor if trained else None)
    assert sorted(order) == list(range(len(pool)))
    assert {pool[index].lower() for index in order[:4]} == {text.lower() for text in POOL[:4]}
