"""No caller, however slow, large or unlucky, costs the others their answers."""

import asyncio
import socket
import threading
import tracemalloc
from contextlib import closing

import pytest

from demur.gate.builder import build
from demur.server.intake import Intake
from demur.server.review import listing, queue
from demur.server.review.service import ReviewService
from demur.settings import load_settings
from tests.server.cases import alert
from tests.support.gates import while_judging

pytestmark = pytest.mark.extra


@pytest.fixture
def assembled():
    pipeline = build(load_settings())
    reader = pipeline.reader
    with closing(pipeline):
        yield reader, pipeline


def stalled(api, path, length):
    """A connection whose request is in hand, and whose body never comes."""
    connection = socket.create_connection(("127.0.0.1", api.submitter.base_url.port), timeout=20)
    token = api.submitter.headers["Authorization"]
    head = f"Host: gate\r\nAuthorization: {token}\r\nContent-Length: {length}\r\nExpect: 100-continue"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def test_only_bytes_that_have_arrived_take_room(api):
    from demur.server.bodies import Capacity

    api.gate.service.inline = Capacity(requests=9, size=1000)
    with stalled(api, "/v1/assessments", 1000):
        assert api.submitter.post("/v1/assessments", json=alert("a", text="x" * 1000)).status_code == 429
        assert api.assess(alert("a"))["outcome"] == "review"


def test_a_silent_upload_loses_its_place(api, monkeypatch):
    monkeypatch.setattr("demur.server.bodies.BODY_SECONDS", 0.3)
    with stalled(api, "/v1/batches", 1000) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 408")


def test_a_case_that_trips_a_bug_fails_no_other_of_its_commit(assembled, monkeypatch):
    reader, pipeline = assembled
    while_judging(monkeypatch, lambda cases: [1 / (case.id != "bad") for case in cases])

    async def together():
        with closing(Intake(lambda: pipeline, 1)) as intake:
            cases = [reader.case(alert(name)) for name in ("a", "b", "bad", "c")]
            asked = [intake.assess("soar", lambda case=case: case, None) for case in cases]
            return await asyncio.gather(*asked, return_exceptions=True)

    assert [getattr(each, "case_id", None) for each in asyncio.run(together())] == ["a", "b", None, "c"]


def test_requests_that_arrive_together_share_a_commit_up_to_its_limit(assembled, monkeypatch):
    (reader, pipeline), groups = assembled, []
    while_judging(monkeypatch, lambda cases: groups.append(len(cases)))
    monkeypatch.setattr("demur.server.intake._TOGETHER", 4)

    async def together():
        with closing(Intake(lambda: pipeline, 1)) as intake:
            cases = [reader.case(alert(name)) for name in "abcdef"]
            return await asyncio.gather(
                *(intake.assess("soar", lambda case=case: case, None) for case in cases)
            )

    assert [each.case_id for each in asyncio.run(together())] == list("abcdef")
    assert groups == [4, 2]


def test_an_unforeseen_error_is_logged_without_its_message(api, monkeypatch, caplog):
    while_judging(monkeypatch, lambda cases: int(cases[0].id))
    assert api.submitter.post("/v1/assessments", json=alert("planted")).status_code == 500
    api.reviewer.get("/healthz")  # The error is logged after it is answered.
    assert "ValueError" in caplog.text
    assert "planted" not in caplog.text


def test_waiting_callers_share_their_looks_at_the_database(assembled, monkeypatch):
    pytest.importorskip("fastapi", reason="needs the server extra")
    from demur.server.verdict_waiter import VerdictWaiter

    ledger, looks = assembled[1].ledger, []
    reading = ledger.reading
    monkeypatch.setattr(ledger, "reading", lambda: looks.append(1) or reading())

    async def crowd():
        verdict_waiter = VerdictWaiter(ledger, threading.Event())
        await asyncio.gather(*(verdict_waiter.wait(str(number), 0.5) for number in range(200)))

    asyncio.run(crowd())
    assert 0 < len(looks) < 20


def test_lists_do_not_hold_every_cases_evidence(assembled, home):
    reader, pipeline = assembled
    size, count = 50_000, 100
    pipeline.assess([reader.case(alert(str(n), host=str(n), text="-" * size)) for n in range(count)])
    tracemalloc.start()
    try:
        with ReviewService(pipeline.ledger, home, audit_rate=0).reading() as connection:
            found = (
                listing.listed(connection, limit=count),
                queue.listed(connection, queue.View(), limit=count),
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [len(each) for each in found] == [count, count]
    assert peak < size * count * 0.8
