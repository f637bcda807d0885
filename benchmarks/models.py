"""What the turns cost. Scripted servers here measure the protocol's timing and call counts, never a judgment."""

import json
import os
import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

from benchmarks.harness import DATA, HISTORY, STREAM, report
from demur import Gate
from demur.files.reading.sources import open_text
from tests.support.model_server import ModelServer
from tests.support.records import wazuh
from tests.support.scripted_models import quarrelsome, sensible

HOSTED = {"generative": "anthropic:claude-haiku-5-5", "decision": "typesafe:jev-latest"}
LOCAL = {
    "generative": "local:HuggingFaceTB/SmolLM2-360M-Instruct",
    "decision": "local:cross-encoder/nli-deberta-v3-small",
}
SIX = {"protocol": "three-turn", "exhaustive": True}


def timed(gate, records):
    """Seconds and the assessment for each record, once the gate is warm."""
    gate.assess(wazuh(full_log="warm up"))
    results = []
    for record in records:
        started = time.perf_counter()
        assessment = gate.assess(record).to_dict()
        results.append((time.perf_counter() - started, assessment))
    return results


def served(home):
    def slow(request):
        time.sleep(0.3)
        return quarrelsome(request)

    records = [wazuh(full_log=f"line {number}") for number in range(8)]
    with ModelServer(slow) as server, mock.patch.dict(os.environ, server.environment):
        with Gate(home=home, cache_days=0, decision=HOSTED["decision"]) as gate:
            one = statistics.median(seconds for seconds, _ in timed(gate, records))
        with Gate(home=home, cache_days=0, **HOSTED, **SIX) as gate:
            results = timed(gate, records)
    assert all(assessment["usage"]["calls"] == 6 for _, assessment in results)
    six = statistics.median(seconds for seconds, _ in results)
    report("six calls to a server with 300 ms latency", six / one, "x one call", 3.5)


def calls(home):
    """Models that pass everything they are shown are the costliest case: nothing stops them early."""
    for protocol in "pair", "three-turn":
        with (
            ModelServer(sensible) as server,
            mock.patch.dict(os.environ, server.environment),
            Gate(home=home / protocol, history=HISTORY, max_miss=0.05, protocol=protocol, **HOSTED) as gate,
            open_text(STREAM) as lines,
        ):
            alerts = judged = needless = 0
            for assessment in gate.assess_many(lines):
                asked = len(assessment.inputs.evaluations) > 1
                alerts, judged = alerts + 1, judged + asked
                needless += asked and assessment.held_firmly
        report(f"model calls on the stream, {protocol}", len(server.requests) / alerts, "an alert")
        print(f"  {len(server.requests):,} calls for the {judged:,} of {alerts:,} alerts that models heard")
        report("  settled alerts that a model heard", needless, "alerts", 0)


def local(home):
    """Each protocol has a new process: in one, the second would reuse what the models had read for the first."""
    records = []
    for name in "ait-ads", "wazuh-lab":
        lines = (DATA / "alerts" / name / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
        records += [json.loads(line)["record"] for line in random.Random(0).sample(lines, 2)]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        pair, six = fresh.map(partial(_heard_locally, home, records), ["pair", "three-turn"])
    first, whole = (sum(seconds for seconds, _ in results) for results in (pair, six))
    valid = sum(each["protocol_valid"] and len(each["evaluations"]) == 6 for _, each in six)
    print(f"{valid} of {len(records)} alerts had six valid evaluations")
    report("local models, first turn", first / len(records), "s an alert")
    report("local models, six evaluations", whole / first, "x first turn", 2.5)


def _heard_locally(home, records, protocol):
    with Gate(home=home, cache_days=0, exhaustive=True, protocol=protocol, **LOCAL) as gate:
        return timed(gate, records)
