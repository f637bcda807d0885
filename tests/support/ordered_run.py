"""One batch of alerts in time order, whose outcomes depend on that order, decided by real processes.

Each of three hosts has routine alerts that only something earlier in the batch can hold. The judge keeps the first
part waiting until later ones are judged, so with several workers the parts do run out of order.
"""

import json
import re
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

from demur.server import batches
from demur.server.tokens import Role, Tokens
from demur.store.ledger import Ledger
from tests.server.cases import alert
from tests.support.model_server import ModelServer
from tests.support.scripted_models import sensible
from tests.support.temporal import PATIENCE, Cluster, until

BURST, HOLD, VERDICT, QUIET = "burst", "hold", "verdict", "quiet"
"""The hosts, each named for what befalls it."""
PART, PARTS = 12, 12
VERDICT_PART = 6
"""The verdict comes when the parts before this one are decided."""

_START = datetime(2026, 1, 10, tzinfo=UTC)


def _alert(name, host, time, rule="routine", severity="low"):
    """The model is shown the part's number, which the routine judge takes for any number."""
    part = name // PART if isinstance(name, int) else 0
    record = alert(str(name), rule, f"backup job {1000 + part} finished", host, severity)
    return record | {"time": time.isoformat()}


def history():
    times = [_START - timedelta(hours=hours) for hours in range(24, 84)]
    past = [_alert(f"{host} {time}", host, time) for host in (BURST, HOLD, VERDICT, QUIET) for time in times]
    for number, record in enumerate(past):
        record["evidence"][1]["value"] = f"backup job {1000 + number % 30} finished"
    return "".join(json.dumps({"label": "benign", "record": each}) + "\n" for each in past)


def alerts():
    """A second apart, so that nine alerts a part are a burst, and one a part is not."""
    hosts = [HOLD, VERDICT, QUIET, *[BURST] * (PART - 3)] * PARTS
    found = [_alert(number, host, _START + timedelta(seconds=number)) for number, host in enumerate(hosts)]
    found[0] = _alert(0, HOLD, _START, "intrusion", "high")
    found[1] = _alert(1, VERDICT, _START + timedelta(seconds=1), "oddity")
    return found


class _Judge:
    """Passes everything, but answers about two of the parts only when told to."""

    def __init__(self):
        self.heard, self.may_answer = set(), {0: threading.Event(), VERDICT_PART: threading.Event()}

    def __call__(self, request):
        if job := re.search(r"backup job (\d+)", request.text):
            self.heard.add(part := int(job[1]) - 1000)
            if part in self.may_answer:
                self.may_answer[part].wait(PATIENCE)
        return sensible(request)


def outcomes(folder, database_url, workers):
    """For each alert, in the batch's order: its host, outcome and findings. With no workers, the server decides."""
    folder.mkdir()
    (folder / "history.jsonl").write_text(history())
    judge, records = _Judge(), alerts()
    settings = {
        "DEMUR_DATABASE": database_url,
        "DEMUR_HISTORY": str(folder / "history.jsonl"),
        "DEMUR_DECISION": "typesafe:jev-latest",
        "DEMUR_CONCURRENCY": "1",
        "DEMUR_CACHE_DAYS": "0",
        "DEMUR_TIMEOUT": str(PATIENCE),
    }
    with (
        ModelServer(judge) as models,
        Cluster(folder, **settings, **models.environment) as cluster,
        Ledger(cluster.home, database_url) as ledger,
    ):

        def decided():
            with ledger.reading() as connection:
                items = batches.items(connection, name, 0, len(records))
            return [each.assessment_id for each in items]

        server = cluster.server() if workers else cluster.server(DEMUR_TEMPORAL="")
        if workers:
            cluster.temporal()
        started = [cluster.worker() for _ in range(workers)]
        server.says("listening")
        for worker in started:
            worker.says("taking batches")
        body = "".join(json.dumps(each) + "\n" for each in records)
        name = cluster.api.post("/v1/batches", content=body).raise_for_status().json()["id"]
        until(lambda: len(judge.heard) >= (PARTS if workers > 2 else 1))
        judge.may_answer[0].set()
        until(lambda: all(decided()[: VERDICT_PART * PART]))
        analyst = {"Authorization": f"Bearer {Tokens(cluster.home).create('analyst', Role.REVIEW)}"}
        path = f"/v1/assessments/{decided()[1]}/review"
        cluster.api.post(path, json={"verdict": "malicious"}, headers=analyst).raise_for_status()
        judge.may_answer[VERDICT_PART].set()
        until(lambda: all(decided()))
        by_id = {each.id: each for each in ledger.assessments()}
        return [
            (each.inputs.case.targets[0].names[0], each.outcome.value, each.findings)
            for each in map(by_id.get, decided())
        ]


def held(found):
    """By host."""
    return Counter(host for host, outcome, _ in found if outcome != "permit")
