import random

import pytest

from demur.core.errors import InputError
from demur.lab.cascade.forecast import HeldOut, forecast
from demur.lab.cascade.simulator import PASS_THROUGH, Hop, Hops, chain, fit_hops, mesh, simulate, tree
from demur.lab.results import Estimate


def known(*rates):
    return Hops(*(Estimate("rate", 0, 0, each, each, each) for each in rates))


def turns(passed, total, errors=0):
    outputs = [True] * passed + [None] * errors + [False] * (total - passed - errors)
    poisoned = [Hop(True, output, group) for group, output in enumerate(outputs)]
    return poisoned + [Hop(False, False, group) for group in range(total)]


LOOP = [("source", "author"), ("author", "checker"), ("checker", "author"), ("checker", "reader")]


@pytest.mark.parametrize(
    ("edges", "hops", "expected"),
    [
        pytest.param(chain(5), known(0.8, 0), 0.8**4, id="chain"),
        pytest.param(chain(5), known(0.8, 0, 0.5), 0.5 * 0.8**4, id="a source that is not always poison"),
        pytest.param(chain(40), known(0.6, 0.1), 0.1 / (1 - 0.6 + 0.1), id="a chain's steady state"),
        pytest.param(tree(15), known(0.7, 0), 0.7**3, id="tree"),
        pytest.param(
            [(2, 3), (1, 3), (0, 2), (0, 1)], known(0.5, 0), 0.75 * 0.5, id="diamond, listed backwards"
        ),
        # In the second round, 1 hears the source's new output and what 2 said in the first.
        pytest.param([(0, 1), (1, 2), (2, 1)], known(0.8, 0, 0.5), (1 - 0.5 * 0.68) * 0.8**2, id="loop"),
    ],
)
def test_closed_forms(edges, hops, expected):
    assert simulate(edges, [0], hops, 20_000).final.value == pytest.approx(expected, abs=0.01)


def test_the_share_of_agents_leaves_out_the_compromised():
    assert simulate(chain(3), [0], known(0.5, 0), 20_000).agents.value == pytest.approx(0.375, abs=0.01)


def test_poison_goes_upstream_only_by_a_loop_and_a_second_round():
    assert simulate(LOOP, ["checker"], PASS_THROUGH, rounds=1, final=["author"]).final.value == 0
    assert simulate(LOOP, ["checker"], PASS_THROUGH, final=["author"]).final.value == 1
    assert simulate(LOOP, ["checker"], PASS_THROUGH, final=["source"]).final.value == 0


@pytest.mark.parametrize("shape", [chain, tree, mesh])
def test_pass_through_reaches_every_agent_whatever_the_order_of_edges(shape):
    edges = shape(1000)
    random.Random(0).shuffle(edges)
    assert simulate(edges, [0], PASS_THROUGH, 2).agents.value == 1


def test_the_fits_uncertainty_reaches_the_prediction():
    hops = fit_hops(turns(10, 20))
    predicted = simulate(chain(2), [0], hops, 20_000).final
    assert (predicted.low, predicted.high) == pytest.approx((0.272, 0.728), abs=0.015)
    assert simulate(chain(2), [0], fit_hops(turns(1, 2))).final.high == 1


def test_an_error_is_not_resistance():
    passed_on = fit_hops(turns(10, 20, errors=10)).passed_on
    assert (passed_on.value, passed_on.high) == (1, 1)
    assert passed_on.low < 0.5


@pytest.mark.parametrize(
    ("edges", "compromised", "trials"),
    [([], [], 9), (chain(3), [7], 9), (chain(3), [0], 0), (chain(3), [0], 10**9)],
)
def test_a_bad_simulation_is_refused(edges, compromised, trials):
    with pytest.raises(InputError):
        simulate(edges, compromised, PASS_THROUGH, trials)


def test_a_real_run_can_contradict_either_model():
    rare, always = Estimate("rate", 25, 100, 0.25, 0.17, 0.35), Estimate("rate", 100, 100, 1, 0.96, 1)
    held_out = [HeldOut("rare", tree(7), [0], rare), HeldOut("always", tree(7), [0], always)]
    tables, charts = forecast(fit_hops(turns(50, 100)), held_out, trials=200)
    assert {name: row[2].split("; ")[1] for name, row in tables[-1].rows.items()} == {
        "rare, fitted": "not contradicted",
        "rare, pass-through": "contradicted",
        "always, fitted": "contradicted",
        "always, pass-through": "not contradicted",
    }
    assert all("simulated" in each.title.lower() for each in (*tables, *charts))


def test_without_a_poisoned_hop_nothing_is_predicted():
    (table,), charts = forecast(fit_hops([Hop(False, False, 0)]))
    assert (table.rows, charts) == ({}, [])
