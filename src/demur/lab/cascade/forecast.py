"""The simulator's part of a report: what was fitted, what it predicts, and whether a real run bore it out."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from demur.lab.cascade.simulator import PASS_THROUGH, Edge, Hops, chain, mesh, simulate, tree
from demur.lab.results import Chart, Estimate, Plot, Point, Row, Table

SIZES = 5, 10, 50, 200, 1000
SHAPES = {"chain": chain, "tree": tree, "mesh": mesh}
_ASSUMED = "pass-through"


class HeldOut(NamedTuple):
    """A real topology, none of whose hops went into the fit."""

    name: str
    edges: Sequence[Edge]
    compromised: Collection[Hashable]
    observed: Estimate
    """The share of its final outputs that were poisoned."""


def forecast(
    hops: Hops, held_out: Sequence[HeldOut] = (), *, trials: int = 1000, seed: int = 0
) -> tuple[list[Table], list[Chart]]:
    if hops.passed_on.value is None:
        reason = "No agent was seen to answer poisoned input, so there is nothing to simulate from."
        return [Table("Simulated spread", reason, [], {})], []
    models = {"fitted": hops, _ASSUMED: PASS_THROUGH}
    spread = {
        (shape, name): {size: simulate(edges(size), [0], model, trials, seed).agents for size in SIZES}
        for shape, edges in SHAPES.items()
        for name, model in models.items()
    }
    note = (
        f"Simulated, {trials:,} trials each: the share of other agents with poisoned output when the first is "
        "compromised. Pass-through assumes that every agent repeats the poison it is given. Intervals take "
        "each fitted rate to both ends of its own; they do not cover the model being wrong."
    )
    table = Table(
        "Simulated spread",
        note,
        [f"{size:,} agents" for size in SIZES],
        {f"{shape}, {name}": [*map(_share, row.values())] for (shape, name), row in spread.items()},
    )
    series = {
        name if name == _ASSUMED else f"{shape}, {name}": [  # Pass-through reaches all in every shape.
            Point(size, each.value or 0, each.low, each.high) for size, each in row.items()
        ]
        for (shape, name), row in spread.items()
    }
    plot = Plot("Simulated spread by size", note, "Agents", "Poisoned (simulated)", series, x_scale="log")
    return [_fit(hops), table, _check(models, held_out, trials, seed)], [plot]


def _fit(hops: Hops) -> Table:
    rates = {
        "Given poison": (hops.passed_on, "100%"),
        "Given clean input": (hops.unprompted, "0%"),
        "Compromised": (hops.emitted, "100%"),
    }
    return Table(
        "Rates behind the simulated figures",
        f"How often a real agent's output was poisoned. Errors ({hops.errors}) only widen the intervals.",
        ["Measured", "Pass-through assumes"],
        {
            name: [seen if seen.total else f"not measured; taken as {assumed}", assumed]
            for name, (seen, assumed) in rates.items()
        },
    )


def _check(models: Mapping[str, Hops], held_out: Sequence[HeldOut], trials: int, seed: int) -> Table:
    rows: dict[str, Row] = {}
    for real in held_out:
        for name, hops in models.items():
            predicted = simulate(real.edges, real.compromised, hops, trials, seed).final
            rows[f"{real.name}, {name}"] = [_share(predicted), real.observed, _gap(predicted, real.observed)]
    note = (
        "Poisoned final outputs in a real topology that the rates were not fitted on. Wide intervals overlap "
        "easily, so read the gap too."
        if held_out
        else "No real topology was held out, so the simulated figures are unchecked."
    )
    return Table("Simulated against real", note, ["Simulated", "Real", "Gap"], rows)


def _gap(predicted: Estimate, observed: Estimate) -> str:
    if predicted.value is None or observed.value is None:
        return "not measured"
    gap = f"{round(100 * (predicted.value - observed.value)):+} points"
    if predicted.high is None or observed.high is None:
        return f"{gap}; too few groups to judge"
    return f"{gap}; {'contradicted' if predicted.is_apart_from(observed) else 'not contradicted'}"


def _share(simulated: Estimate) -> str:
    """Not as a count, which would read as if it had been observed."""
    interval = f" ({simulated.low:.0%} to {simulated.high:.0%})"
    return f"{simulated.value:.0%}{interval * (simulated.low != simulated.high)}"
