import gzip
import io
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import openpyxl
import pytest

from demur.core.kind import Kind
from demur.gate.builder import build
from demur.server import batches
from demur.server.review import retention
from demur.server.tokens import Role
from demur.settings import load_settings
from demur.store.ledger.service_schema import batch_items
from tests.server.cases import WIPE, alert
from tests.support import ROOT
from tests.support.gates import while_judging
from tests.support.model_server import ModelServer
from tests.support.scripted_models import sensible

pytestmark = [pytest.mark.extra, pytest.mark.usefixtures("either_database")]

TABLE = [["timestamp", "id", "rule.id", "rule.level", "agent.id", "manager.name", "location", "full_log"]]
TABLE += [["2026-11-17T00:00:00Z", f"17.{n}", "100", "3", "001", "wazuh", "auth.log", "ok"] for n in range(2)]
CEF = "CEF:0|Acme|Wall|1|100|Blocked|3|src=192.0.2.1 dst=192.0.2.2\n"
DIFF = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-old\n+new\n"


def lines(*records):
    return "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records).encode()


def workbook():
    transaction, file = openpyxl.Workbook(), io.BytesIO()
    for row in TABLE:
        transaction.active.append(row)
    transaction.save(file)
    return file.getvalue()


def finished(api, answer, limit=100):
    assert answer.status_code == 202, answer.text
    deadline = time.monotonic() + 60
    while api.submitter.get(answer.headers["Location"]).json()["state"] != "done":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    items, start = [], 0
    while start is not None:
        page = api.submitter.get(f"{answer.headers['Location']}/items?start={start}&limit={limit}").json()
        items, start = items + page["items"], page["next"]
    return items


def recorded(api):
    return list(api.gate.ledger.assessments())


def test_a_batch_is_answered_in_order_and_a_bad_line_stops_nothing(api):
    body = lines(alert("a", rule="100"), '{"cut', alert("b"), alert("c", rule="666"))
    items = finished(api, api.submitter.post("/v1/batches", content=body), limit=3)
    outcomes = [each["assessment"] and each["assessment"]["outcome"] for each in items]
    assert outcomes == ["permit", None, "review", "deny"]
    assert items[1]["problem"].startswith("line 2: ")


@pytest.mark.parametrize(
    ("name", "kind", "body"),
    [
        ("alerts.jsonl.gz", "alert", gzip.compress((ROOT / "examples/alerts.jsonl").read_bytes(), mtime=0)),
        ("export.CSV", "alert", ("\ufeffMy export\r\n\r\n" + "\r\n".join(map(";".join, TABLE))).encode()),
        ("export.xlsx", "alert", workbook()),
        ("wall.log", "alert", CEF.encode()),
        ("calls.jsonl", "action", lines(WIPE, {"tool": "look_up"})),
        ("change.diff", "change", DIFF.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_gets_the_answers_of_the_command_line(api, demur, tmp_path, name, kind, body):
    (tmp_path / name).write_bytes(body)
    options = "--kind", kind, "--policy", tmp_path / "policy.cedar", "--manifest", tmp_path / "manifest.toml"
    expected = [
        json.loads(line) for line in demur("assess", tmp_path / name, "--json", *options).out.splitlines()
    ]

    items = finished(api, api.submitter.post("/v1/batches", content=body, params={"kind": kind}))
    gist = [
        [(each["outcome"], each["case"]) for each in side]
        for side in (expected, [i["assessment"] for i in items])
    ]
    assert gist[0] == gist[1]
    assert expected[0]["case"]["format"] != "unknown"


def test_one_record_that_is_not_json_is_decided_inline(api):
    def post(body):
        return api.submitter.post("/v1/assessments?filename=../../wall.log", content=body)

    assert post(CEF).json()["case"]["format"] == "cef"
    assert "/v1/batches" in post(CEF * 2).json()["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "no records"),
        (b'{"cut', "line 1"),
        (gzip.compress(CEF.encode(), mtime=0)[:-9], "gzip"),
        (gzip.compress(gzip.compress(CEF.encode(), mtime=0), mtime=0), "twice"),
    ],
    ids=["empty", "unreadable", "cut short", "gzipped twice"],
)
def test_a_file_with_no_case_is_refused(api, body, cause):
    answer = api.submitter.post("/v1/batches", content=body)
    assert (answer.status_code, cause in answer.json()["error"]) == (422, True)


def test_a_batch_past_a_limit_is_refused_whole(api, monkeypatch):
    monkeypatch.setattr("demur.server.batches.MAX_ITEMS", 600)
    assert api.submitter.post("/v1/batches", content=CEF * 601).status_code == 413
    monkeypatch.setattr("demur.server.bodies.MAX_FILE", 1 << 20)
    assert api.submitter.post("/v1/batches", content=gzip.compress(b"\n" * (2 << 20))).status_code == 413
    monkeypatch.setattr("demur.server.routes.batches.MAX_BACKLOG", 0)
    overloaded = api.submitter.post("/v1/batches", content=CEF)
    assert (overloaded.status_code, overloaded.headers["Retry-After"]) == (429, "1")
    assert recorded(api) == []


def test_a_submitter_sees_only_its_own_batches(api):
    place = api.submitter.post("/v1/batches", content=CEF).headers["Location"]
    clients = api.submitter, api.reviewer, api.client("other", Role.SUBMIT)
    assert [client.get(f"{place}/items").status_code for client in clients] == [200, 200, 404]


def test_a_token_inherits_nothing_from_a_revoked_one_of_its_name(api):
    request = {"content": lines(alert("a", rule="100")), "headers": {"Idempotency-Key": "k1"}}
    assert api.submitter.post("/v1/assessments", **request).json()["outcome"] == "permit"
    place = api.submitter.post("/v1/batches", content=CEF).headers["Location"]
    api.gate.service.tokens.revoke("soar")

    namesake = api.client("soar", Role.SUBMIT, formats=["wazuh"])
    assert namesake.post("/v1/assessments", **request).json()["outcome"] == "review"
    assert namesake.get(place).status_code == 404


def test_a_tokens_limits_hold_for_files_too(api):
    answer = api.client("wazuh", Role.SUBMIT, formats=["wazuh"]).post(
        "/v1/batches?kind=action", content=lines(WIPE)
    )
    assert answer.status_code == 403
    bound = api.client("bot", Role.SUBMIT, agent="bot")
    assert bound.post("/v1/batches?kind=action", content=lines(WIPE)).status_code == 403


@pytest.mark.parametrize(("path", "name"), [("/v1/assessments", "assessment_id"), ("/v1/batches", "id")])
def test_a_repeated_request_gets_the_first_answer(api, path, name):
    def post(record=WIPE, key="k1", client=api.submitter):
        return client.post(f"{path}?kind=action", content=lines(record), headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: post(), range(3)))
    assert len({each.json()[name] for each in answers}) == 1
    if path == "/v1/batches":
        finished(api, answers[0])
    assert len(recorded(api)) == 1

    assert post(WIPE | {"agent": "other"}).status_code == 422
    others = post(key="k2"), post(client=api.client("other", Role.SUBMIT))
    assert len({each.json()[name] for each in (answers[0], *others)}) == 3


def test_two_workers_that_judge_one_case_record_it_once(monkeypatch):
    pipeline = build(load_settings(kind=Kind.ACTION))
    reader = pipeline.reader
    with closing(pipeline):
        batch = batches.submit(pipeline.ledger, [reader.case(WIPE) for _ in range(4)], Kind.ACTION, "soar")
        other = build(load_settings(kind=Kind.ACTION, shadow=True))  # Or its records would pass for repeats.

        def overtake(cases):
            if len(cases) == 4:
                with closing(other):
                    assert batches.work(lambda: other, batch.id, 1, 3) == 2

        while_judging(monkeypatch, overtake)
        assert batches.work(lambda: pipeline, batch.id, 0, 4) == 2
        assert len(list(pipeline.ledger.assessments())) == 4
        with pipeline.ledger.reading() as connection:
            assert batches.get(connection, batch.id).state == "done"


def test_alerts_that_are_ready_early_wait_for_their_turn():
    pipeline = build(load_settings())
    with closing(pipeline):
        found = [pipeline.reader.case(alert(str(number))) for number in range(6)]
        batch = batches.submit(pipeline.ledger, found, Kind.ALERT, "soar")
        assert [batches.work(lambda: pipeline, batch.id, start, start + 2) for start in (4, 2, 0)] == [
            0,
            0,
            6,
        ]
        assert [each.case_id for each in pipeline.ledger.assessments()] == list("012345")


def test_parts_that_waited_are_decided_by_the_pipeline_then_in_force():
    with closing(build(load_settings())) as old, closing(build(load_settings(shadow=True))) as new:
        found = [old.reader.case(alert(str(number))) for number in range(4)]
        batch = batches.submit(old.ledger, found, Kind.ALERT, "soar")
        assert batches.work(lambda: new, batch.id, 2, 4) == 0
        assert batches.work(iter([old, new]).__next__, batch.id, 0, 2) == 4
        assert [each.inputs.shadow for each in old.ledger.assessments()] == [False, False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("reloaded", [False, True])
def test_a_models_early_answer_counts_unless_the_question_has_changed(tmp_path, monkeypatch, reloaded):
    (tmp_path / "policy.cedar").write_text(
        '@id("all") permit (principal, action == Action::"automate", resource);'
    )
    with ModelServer(sensible) as models:
        for name, value in models.environment.items():
            monkeypatch.setenv(name, value)
        settings = {"decision": "typesafe:jev-latest", "cache_days": 0, "policy": tmp_path / "policy.cedar"}
        with closing(build(load_settings(**settings))) as early:
            found = [early.reader.case(alert(word, text=f"{word} words")) for word in ("prior", "later")]
            batch = batches.submit(early.ledger, found, Kind.ALERT, "soar")
            assert batches.work(lambda: early, batch.id, 1, 2) == 0

        def asked():
            return sum("later words" in each.text for each in models.requests)

        before = asked()
        with closing(build(load_settings(**settings, shadow=reloaded))) as pipeline:
            assert batches.work(lambda: pipeline, batch.id, 0, 1) == 2
            later = list(pipeline.ledger.assessments())[-1]
        assert before
        assert (asked() > before) == reloaded
        assert (later.inputs.shadow, bool(later.inputs.evaluations)) == (reloaded, True)


def test_large_cases_are_judged_a_few_at_a_time(monkeypatch):
    pipeline = build(load_settings())
    reader = pipeline.reader
    with closing(pipeline):
        cases = [reader.case(alert(str(number), text="word " * 2000)) for number in range(5)]
        batch = batches.submit(pipeline.ledger, cases, Kind.ALERT, "soar")
        monkeypatch.setattr("demur.server.batches._BYTES_AT_ONCE", 15_000)
        judged = []
        while_judging(monkeypatch, lambda cases: judged.append(len(cases)))
        assert batches.work(lambda: pipeline, batch.id, 0, 500) == 5
        assert judged == [2, 2, 1]


def test_a_batch_that_keeps_failing_holds_up_no_other(api, monkeypatch, caplog):
    def fail(cases):
        if cases[0].kind is Kind.ACTION:
            raise ValueError(cases[0].evidence)

    while_judging(monkeypatch, fail)
    stuck = api.submitter.post("/v1/batches?kind=action", content=lines(WIPE)).json()
    assert finished(api, api.submitter.post("/v1/batches", content=CEF))[0]["assessment"]
    assert f"batch {stuck['id']}: ValueError" in caplog.text
    assert "orders" not in caplog.text


def test_an_upload_that_fails_midway_leaves_no_evidence():
    pipeline = build(load_settings())
    reader = pipeline.reader

    def cases():
        yield from [reader.case(alert("a"))] * 501
        raise OSError

    with closing(pipeline):
        with pytest.raises(OSError):  # noqa: PT011
            batches.submit(pipeline.ledger, cases(), Kind.ALERT, "soar")
        with pipeline.ledger.reading() as connection:
            assert connection.execute(batch_items.select()).all() == []


def test_erasure_reaches_what_a_batch_quoted(api):
    answer = api.submitter.post("/v1/batches", content=lines(alert("a"), alert("b", severity="planted")))
    assert "planted" in finished(api, answer)[1]["problem"]
    retention.erase(api.gate.ledger, datetime.now(UTC))
    assert [each["problem"] and "erased" in each["problem"] for each in finished(api, answer)] == [None, True]


def test_what_a_killed_server_left_on_disk_is_removed(tmp_path, monkeypatch):
    bodies = pytest.importorskip("demur.server.bodies", reason="needs the server extra")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with bodies.as_file(io.BytesIO(b"a"), "", 9) as old, bodies.as_file(io.BytesIO(b"b"), "", 9) as in_use:
        os.utime(old.parent, (0, 0))
        bodies.remove_leftovers()
        assert (old.exists(), in_use.exists()) == (False, True)
