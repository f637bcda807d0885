import asyncio
import itertools
import json
import re
import shutil
import signal
import sys
import threading
from collections import Counter
from contextlib import closing

import pytest
import yaml
from sqlalchemy import select

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.server import batches
from demur.server.server_gate import ServerGate
from demur.server.workers.worker_config import WorkerConfig
from demur.store.ledger import Ledger, checkpoints
from demur.store.ledger.service_schema import batch_items
from tests.server.cases import WIPE, alert
from tests.server.conftest import POLICY
from tests.support import ROOT, ordered_run
from tests.support.model_server import ModelServer
from tests.support.scripted_models import sensible, spread
from tests.support.temporal import PATIENCE, Cluster, until

JUDGES_ARE_HEARD = '@id("judges") permit (principal, action == Action::"automate", resource);'
EVIDENCE = "words-of-the-evidence"
JUDGE = {"DEMUR_DECISION": "typesafe:jev-latest", "DEMUR_CACHE_DAYS": "0", "DEMUR_TIMEOUT": str(PATIENCE)}


@pytest.fixture
def temporalio():
    return pytest.importorskip("temporalio", reason="needs the workers extra")


@pytest.fixture
def real_parts(temporalio):
    pytest.importorskip("fastapi", reason="needs the server extra")
    if not shutil.which("temporal"):
        pytest.skip("needs the temporal program, such as conda-forge's temporalio-cli")


class FickleJudge:
    """Never answers alike twice, so the ledger cannot fold a second decision into the first."""

    def __init__(self):
        self._calls, self._allowed, self._changed = itertools.count(), 0, threading.Condition()
        self.judged, self.kept_waiting = Counter(), set()

    def allow(self, calls):
        """Later calls wait, which keeps the batch unfinished."""
        with self._changed:
            self._allowed = calls
            self.kept_waiting.clear()
            self._changed.notify_all()

    def __call__(self, request):
        with self._changed:
            call = next(self._calls)
            self.judged[request.text] += 1
            if call >= self._allowed:
                self.kept_waiting.add(request.headers["Authorization"].split()[-1])
            self._changed.wait_for(lambda: call < self._allowed, PATIENCE)
        return sensible(request) | {"disposition": spread(round(0.1 + call / 10_000 % 0.8, 4))}


def submit(cluster, records, kind="alert"):
    body = "".join(f"{json.dumps(each)}\n" for each in records)
    answer = cluster.api.post("/v1/batches", content=body, params={"kind": kind})
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def progress(ledger, name):
    with ledger.reading() as connection:
        return batches.get(connection, name).decided


def answers(ledger, name):
    with ledger.reading() as connection:
        return [each.assessment_id for each in batches.items(connection, name, 0, batches.MAX_ITEMS)]


def histories(cluster, name):
    """Of each run of the batch's workflow, once the last has ended."""
    from temporalio.client import Client

    async def fetch():
        client = await Client.connect(cluster.temporal_address)
        last = client.get_workflow_handle(f"demur-batch-{name}")
        await asyncio.wait_for(last.result(), PATIENCE)
        runs = [await last.fetch_history()]
        while run := runs[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id:
            runs.insert(0, await client.get_workflow_handle(last.id, run_id=run).fetch_history())
        return runs

    return asyncio.run(fetch())


@pytest.mark.extra
@pytest.mark.usefixtures("real_parts")
def test_crashes_lose_no_case_and_repeat_no_decision(tmp_path, postgres, database_url):
    (tmp_path / "policy.cedar").write_text(POLICY + JUDGES_ARE_HEARD)
    size, judge = 5000, FickleJudge()
    # Policy settles nine cases in ten, for speed. Every part still has some for the judge.
    cases = [alert(f"case-{n}", "100" if n % 10 else "200", f"{EVIDENCE} {n}") for n in range(size)]
    settings = JUDGE | {"DEMUR_DATABASE": database_url, "DEMUR_POLICY": str(tmp_path / "policy.cedar")}
    with (
        ModelServer(judge) as models,
        Cluster(tmp_path, **settings, **models.environment) as cluster,
        Ledger(cluster.home, database_url) as ledger,
    ):
        server = cluster.server()
        cluster.temporal()
        doomed = cluster.worker(TYPESAFE_API_KEY="doomed")
        survivor = cluster.worker(TYPESAFE_API_KEY="survivor", DEMUR_HOME=str(tmp_path / "elsewhere"))
        server.says("listening")
        name = submit(cluster, cases)

        def midway(calls, *workers):
            """Returns once each worker is in the middle of a part, where it stays."""
            judge.allow(calls)
            until(lambda: judge.kept_waiting >= set(workers))
            assert progress(ledger, name) < size

        midway(100, "doomed", "survivor")
        doomed.kill()
        cluster.worker(TYPESAFE_API_KEY="successor").says("taking batches")

        midway(200, "survivor", "successor")
        server.kill()
        server.wait()
        cluster.server().says("listening")

        midway(300, "survivor", "successor")
        postgres.stop(crash=True)
        judge.allow(sys.maxsize)
        survivor.says("the part will be tried again")
        postgres.start()

        until(lambda: progress(ledger, name) == size)
        assert cluster.api.get(f"/v1/batches/{name}").json()["state"] == "done"
        assert max(judge.judged.values()) > 1
        recorded = [(each.id, each.inputs.case.id) for each in ledger.assessments()]
        assert len(recorded) == size
        assert [*map(dict(recorded).get, answers(ledger, name))] == [each["id"] for each in cases]
        assert ledger.verify().tampering is None

        seen = b"".join(event.SerializeToString() for run in histories(cluster, name) for event in run.events)
        assert name.encode() in seen
        assert b"LedgerError" in seen
        for secret in EVIDENCE, "case-", "web-1", "PostgreSQL":
            assert secret.encode() not in seen


@pytest.mark.slow
@pytest.mark.extra
@pytest.mark.usefixtures("real_parts")
def test_four_workers_hold_what_one_process_holds(tmp_path, postgres, database_url):
    alone = ordered_run.outcomes(tmp_path / "one", postgres.new_database(), workers=0)
    # Twelve in a minute are usual. The other two hosts have the alert that caused the rest to be held.
    assert ordered_run.held(alone) == {"burst": 108 - 12, "hold": 1 + 11, "verdict": 1 + 6}
    assert ordered_run.outcomes(tmp_path / "four", database_url, workers=4) == alone


@pytest.mark.extra
@pytest.mark.usefixtures("real_parts")
def test_a_batch_outlives_temporal_and_a_stopped_worker_records_its_part(tmp_path):
    judge = FickleJudge()
    with (
        ModelServer(judge) as models,
        Cluster(tmp_path, **JUDGE, **models.environment, DEMUR_CONCURRENCY="1") as cluster,
        Ledger(cluster.home) as ledger,
    ):
        server = cluster.server(DEMUR_SHADOW="1")
        server.says("listening")
        name = submit(cluster, [alert(str(n), text=f"line {n}") for n in range(30)])
        server.says("cannot use Temporal")
        temporal = cluster.temporal()
        server.says("working again")

        worker = cluster.worker()
        worker.says("differs from the server in: shadow;")
        assert not judge.judged
        server.kill()
        temporal.kill()
        for process in server, temporal:
            process.wait()
        cluster.temporal()
        cluster.server()

        until(lambda: judge.judged)
        worker.terminate()
        worker.says("stopping")
        judge.allow(sys.maxsize)
        assert worker.wait(PATIENCE) == 0
        with ledger.reading() as connection:  # Temporal need not hand out the first part first.
            items = connection.scalars(select(batch_items.c.content)).all()
        assert 0 < sum(each is None or b'"set_aside":true' in each for each in items) < 30

        actions = submit(cluster, [WIPE | {"arguments": {"row": n}} for n in range(1200)], "action")
        for _ in range(2):
            cluster.worker()
        until(lambda: progress(ledger, name) + progress(ledger, actions) == 1230)
        in_the_ledger = [each.id for each in ledger.assessments() if each.inputs.case.kind is Kind.ACTION]
        assert in_the_ledger == answers(ledger, actions)
        (run,) = histories(cluster, actions)
        steps = [each.WhichOneof("attributes").split("_")[:3] for each in run.events]
        assert [step for of, _, step in steps if of == "activity"] == [
            "scheduled",
            "started",
            "completed",
        ] * 3


@pytest.mark.extra
@pytest.mark.usefixtures("real_parts")
def test_a_long_batch_is_spread_over_runs(tmp_path, monkeypatch):
    from temporalio import activity
    from temporalio.client import Client
    from temporalio.worker import Worker

    from demur.server.workers.workflow import DECIDE_PART, DecideBatch, Part, Plan

    monkeypatch.setattr("demur.server.workers.workflow.PARTS_IN_A_RUN", 4)
    positions = []

    @activity.defn(name=DECIDE_PART)
    async def note(part: Part):
        positions.extend(range(part.start, part.stop))

    async def run(address):
        client = await Client.connect(address)
        async with Worker(client, task_queue="test", workflows=[DecideBatch], activities=[note]):
            plan = Plan("long", start=5, stop=105, part_size=10, parts_at_once=3)
            await client.execute_workflow(DecideBatch.run, plan, id="demur-batch-long", task_queue="test")

    with Cluster(tmp_path) as cluster:
        cluster.temporal()
        asyncio.run(asyncio.wait_for(run(cluster.temporal_address), PATIENCE))
        assert len(histories(cluster, "long")) == 3
    assert sorted(positions) == list(range(5, 105))


@pytest.mark.extra
@pytest.mark.usefixtures("real_parts")
def test_a_worker_waits_until_it_has_reloaded_what_the_server_has(tmp_path):
    servers, workers = tmp_path / "servers.txt", tmp_path / "workers.txt"
    for path in servers, workers:
        path.write_text("none\n")
    with Cluster(tmp_path) as cluster:
        server = cluster.server(DEMUR_INDICATORS=str(servers))
        cluster.temporal()
        server.says("listening")
        worker = cluster.worker(DEMUR_INDICATORS=str(workers))
        worker.says("taking batches")
        servers.write_text("evil.example\n")
        worker.says("differs from the server in: indicators")
        name = submit(cluster, [alert("case", "200", "to evil.example")])
        workers.write_text("evil.example\n")
        worker.send_signal(signal.SIGHUP)
        with Ledger(cluster.home) as ledger:
            until(lambda: progress(ledger, name))
            [assessment] = ledger.assessments()
        assert ("KNOWN_INDICATOR" in assessment.findings, worker.poll()) == (True, None)


def test_a_worker_names_what_it_would_judge_otherwise(home, tmp_path):
    def compare(about_actions=False, **settings):
        with closing(ServerGate(settings, {}, Warnings())) as gate:
            WorkerConfig(gate).require_agreement(about_actions=about_actions)

    with pytest.raises(ConfigurationError, match="has not run"):
        compare()
    with closing(ServerGate({}, {}, Warnings())) as gate:
        checkpoints.own_key(gate.ledger, home)
        WorkerConfig(gate).publish()
    compare(about_actions=True, concurrency=2)

    (tmp_path / "policy.cedar").write_text(POLICY)
    with pytest.raises(ConfigurationError, match=r"in: pass_threshold, policy$"):
        compare(policy=tmp_path / "policy.cedar", pass_threshold=0.5)

    (home / "keys" / "ledger.jwk").unlink()
    compare()
    with pytest.raises(ConfigurationError, match=r"in: home$"):
        compare(about_actions=True)


@pytest.mark.parametrize(
    ("name", "value"), [("shadow", "true"), ("manifest", '"agents.toml"'), ("approvals", '["signed"]')]
)
def test_a_worker_that_reads_the_servers_file_only_for_alerts_differs(tmp_path, monkeypatch, name, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signed").mkdir()
    (tmp_path / "agents.toml").write_text("version = 1\n[limits]\ncalls_per_minute = 1\n")
    (tmp_path / "demur.toml").write_text(f"{name} = {value}\n")
    with closing(ServerGate({"config": "demur.toml"}, {}, Warnings())) as server:
        WorkerConfig(server).publish()
    with (
        closing(ServerGate({}, {}, Warnings())) as worker,
        pytest.raises(ConfigurationError, match=f"in: {name}$"),
    ):
        WorkerConfig(worker).require_agreement()


def test_a_worker_needs_the_servers_home_if_any_kind_has_approvals(home, tmp_path, monkeypatch):
    """The unnamed file gives approvals to alerts alone. Another home would not know which are revoked."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signed").mkdir()
    (tmp_path / "demur.toml").write_text('approvals = ["signed"]\n')
    with closing(ServerGate({"kind": Kind.CHANGE}, {}, Warnings())) as gate:
        checkpoints.own_key(gate.ledger, home)
        WorkerConfig(gate).publish()
        WorkerConfig(gate).require_agreement()
        (home / "keys" / "ledger.jwk").unlink()
        with pytest.raises(ConfigurationError, match=r"in: home$"):
            WorkerConfig(gate).require_agreement()


def test_containers_can_download_a_model_into_a_writable_volume():
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["x-demur"]
    (hub,) = re.findall(r"HF_HOME=(\S+)", (ROOT / "Dockerfile").read_text())
    assert any(hub.startswith(f"{each.split(':')[-1]}/") for each in service["volumes"])


@pytest.mark.extra
@pytest.mark.usefixtures("temporalio")
@pytest.mark.parametrize(
    ("arguments", "missing"), [((), "DEMUR_TEMPORAL"), (("--temporal", "127.0.0.1:1"), "DEMUR_DATABASE")]
)
def test_a_worker_says_what_it_lacks(demur, arguments, missing):
    run = demur("worker", *arguments)
    assert (run.code, run.err.count("\n"), missing in run.err) == (2, 1, True)


def test_a_missing_extra_is_named(demur, monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    run = demur("worker")
    assert (run.code, run.err.count("\n"), 'pip install ".[workers]"' in run.err) == (2, 1, True)
