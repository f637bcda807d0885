"""Four workers against one, as whole processes on PostgreSQL and Temporal, with a judge that only waits."""

import json
import shutil
import time

from benchmarks.harness import report
from demur.server import batches
from demur.store.ledger import Ledger
from tests.server.cases import alert
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres, programs
from tests.support.scripted_models import sensible
from tests.support.temporal import Cluster, until

LATENCY = 0.3
CONCURRENCY = 4
CASES = 384
TARGET = 3.4


def workers(folder):
    if not (programs() and shutil.which("temporal")):
        print("workers: skipped, since it needs PostgreSQL and the temporal program")
        return
    with Postgres() as postgres, ModelServer(_slow) as models:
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
                rates.append(_rate(cluster, ledger, f"round {len(rates)}"))
                assert len(models.requests) >= CASES, "the judge did not hear every case"
    ratio = rates[1] / rates[0]
    report(f"one worker, {CONCURRENCY} calls at once of {LATENCY * 1000:g} ms", rates[0], "cases/s")
    report("four workers", rates[1], "cases/s")
    report("  throughput", ratio, "x one worker", at_least=TARGET)


def _slow(request):
    time.sleep(LATENCY)
    return sensible(request)


def _rate(cluster, ledger, label):
    """From the batch's acknowledgement to its last decision."""
    body = "".join(json.dumps(alert(f"{label} {n}", text=f"{label} {n}")) + "\n" for n in range(CASES))
    name = cluster.api.post("/v1/batches", content=body).raise_for_status().json()["id"]
    started = time.perf_counter()

    def done():
        with ledger.reading() as connection:
            return batches.get(connection, name).state is batches.State.DONE

    until(done)
    return CASES / (time.perf_counter() - started)
