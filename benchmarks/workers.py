"""Workers as whole processes, on real PostgreSQL and Temporal, all on this machine.

Four against one with a judge that only waits; whether four hold what one process holds; and the rates that bound a
deployment, on the alerts of shaw, one of the `ait-sites`, with default settings.
"""

import json
import shutil
import time
from contextlib import closing

from benchmarks.harness import report
from benchmarks.routine_quality import BENIGN, SITE_MAP, labelled, site
from demur.gate.builder import build
from demur.server import batches
from demur.server.review.service import ReviewService
from demur.settings import load_settings
from demur.store.ledger import Ledger
from tests.server.cases import alert
from tests.support import ordered_run
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres, execute, programs
from tests.support.scripted_models import sensible
from tests.support.temporal import Cluster, until

LATENCY = 0.3
CONCURRENCY = 4
CASES = 384
TARGET = 3.4
ALERTS, SINGLES = 20_000, 300
A_BILLION_A_MONTH = 386


def workers(folder):
    if not (programs() and shutil.which("temporal")):
        print("workers: skipped, since it needs PostgreSQL and the temporal program")
        return
    with Postgres() as postgres:
        for name, measure in ("models", _slow_judge), ("order", _order), ("rates", _bounds):
            (folder / name).mkdir()
            measure(folder / name, postgres)


def _slow_judge(folder, postgres):
    with ModelServer(_slow) as models:
        url = postgres.new_database()
        settings = {"DEMUR_DATABASE": url, "DEMUR_DECISION": "typesafe:jev-latest", "DEMUR_CACHE_DAYS": "0"}
        with (
            Cluster(folder, DEMUR_CONCURRENCY=str(CONCURRENCY), **settings, **models.environment) as cluster,
            Ledger(cluster.home, url) as ledger,
        ):
            server = cluster.server()
            cluster.temporal()
            server.says("listening")
            rates = []
            for more in 1, 3:
                for worker in [cluster.worker() for _ in range(more)]:
                    worker.says("taking batches")
                models.requests.clear()
                names = [f"round {len(rates)} {number}" for number in range(CASES)]
                rates.append(_rate(cluster, ledger, [json.dumps(alert(each, text=each)) for each in names]))
                assert len(models.requests) >= CASES, "the judge did not hear every case"
    ratio = rates[1] / rates[0]
    report(f"one worker, {CONCURRENCY} calls at once of {LATENCY * 1000:g} ms", rates[0], "cases/s")
    report("four workers", rates[1], "cases/s")
    report("  throughput", ratio, "x one worker", at_least=TARGET)


def _order(folder, postgres):
    one, four = (
        ordered_run.outcomes(folder / str(count), postgres.new_database(), count) for count in (0, 4)
    )
    for host, what in [
        (ordered_run.BURST, "a burst over twelve parts"),
        (ordered_run.HOLD, "a serious alert, then routine ones on its host"),
        (ordered_run.VERDICT, "a host with a malicious verdict mid-run"),
    ]:
        report(f"{what}, one process", held := ordered_run.held(one)[host], "held")
        report("  four workers", ordered_run.held(four)[host], "held", at_least=held)
    differing = sum(own != other for own, other in zip(one, four, strict=True))
    report(f"outcomes or findings that differ, of {len(one)}", differing, "alerts", 0)


def _bounds(folder, postgres):
    earlier, later = site("shaw")
    records, history, trust_map = (
        [each.record for each in later[-ALERTS:]],
        folder / "past.jsonl",
        folder / "map.toml",
    )
    trust_map.write_text(SITE_MAP)
    history.write_text(
        "".join(f'{{"label": "{BENIGN}", "record": {each.record}}}\n' for each in labelled(earlier, BENIGN))
    )
    url = postgres.new_database()
    with closing(
        build(load_settings(home=folder, database=url, history=history, maps=[trust_map]))
    ) as pipeline:
        cases = list(map(pipeline.reader.case, records))
        for what, some, size in [
            ("one alert to a commit", cases[:SINGLES], 1),
            (f"{pipeline.batch_size} alerts to a commit", cases[SINGLES:], pipeline.batch_size),
        ]:
            started = time.perf_counter()
            for start in range(0, len(some), size):
                pipeline.assess(some[start : start + size])
            report(
                f"PostgreSQL, one process, {what}", len(some) / (time.perf_counter() - started), "alerts/s"
            )
        queue, started = ReviewService(pipeline.ledger, folder, audit_rate=None), time.perf_counter()
        while queue.follow():
            pass
        rate = ALERTS / (time.perf_counter() - started)
        report("  following, for the queue and the report", rate, "alerts/s", at_least=A_BILLION_A_MONTH)
    sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    report("  tables and indexes", float(execute(url, sizes)[0][0]) / ALERTS, "bytes an alert")

    url, settings = postgres.new_database(), {"DEMUR_HISTORY": str(history), "DEMUR_MAPS": str(trust_map)}
    with Cluster(folder, DEMUR_DATABASE=url, **settings) as cluster, Ledger(cluster.home, url) as ledger:
        cluster.temporal()
        cluster.server().says("listening")
        for worker in [cluster.worker() for _ in range(4)]:
            worker.says("taking batches")
        quarters = (records[start : start + ALERTS // 4] for start in range(0, ALERTS, ALERTS // 4))
        rate = _rate(cluster, ledger, *quarters, with_upload=True)
    report(
        "four workers, four batches, from upload to last decision",
        rate,
        "alerts/s",
        at_least=A_BILLION_A_MONTH,
    )


def _slow(request):
    time.sleep(LATENCY)
    return sensible(request)


def _rate(cluster, ledger, *files, with_upload=False):
    """Each of `files` is the records of one batch."""
    uploading = time.perf_counter()
    for records in files:
        cluster.api.post("/v1/batches", content="\n".join(records)).raise_for_status()
    started = uploading if with_upload else time.perf_counter()

    def done():
        with ledger.reading() as connection:
            return not batches.running(connection)

    until(done)
    return sum(map(len, files)) / (time.perf_counter() - started)
