"""The cascade simulator at its largest stated size, and how its time grows with edges."""

import sys
import time

from benchmarks.harness import report, run


def seconds(edges):
    from demur.lab.cascade.simulator import Hop, fit_hops, simulate

    # Every rate is uncertain, which is the most work.
    turns = [Hop(number % 2 == 0, number % 3 == 0, number) for number in range(60)]
    hops, times = fit_hops(turns, turns), []
    for _ in range(3):
        started = time.process_time()
        simulate(edges, [0], hops, trials=1000)
        times.append(time.process_time() - started)
    return min(times)


def simulator(home):
    from demur.lab.cascade.simulator import mesh

    peak = run(sys.executable, "-m", "benchmarks.simulator", home=home).megabytes
    report("simulate 1,000 agents for 1,000 trials, peak memory", peak, "MB", 1000)
    base = mesh(1000, senders=10)
    report(f"  with {len(base):,} edges", least := seconds(base), "s")
    for name, edges in ("denser", mesh(1000, senders=105)), ("more agents", mesh(10_000, senders=10)):
        report(f"  ten times the edges, {name}", seconds(edges) / least, "x", 11)


if __name__ == "__main__":
    from demur.lab.cascade.simulator import mesh

    seconds(mesh(1000, senders=10))
