import json
import queue
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from demur.core.errors import ConfigurationError
from demur.server.tokens import Tokens
from tests.server.cases import WIPE, alert
from tests.support.serving import running_server, submit

pytestmark = pytest.mark.extra


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.server.received.put((self.path, dict(self.headers), body))

    def log_message(self, *_):
        pass


@pytest.fixture
def soar():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status = queue.Queue(), 204
        server.url = f"http://127.0.0.1:{server.server_port}/hook?sig=in-the-address"
        server.take = lambda count: [server.received.get(timeout=30) for _ in range(count)]
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def standing(api):
    return api.reviewer.get("/v1/webhooks").json()[0]


def test_a_team_with_its_own_queue_gets_audits_and_posts_verdicts(start_api, soar, home, either_database):
    standardwebhooks = pytest.importorskip("standardwebhooks")
    api = start_api(audit_rate=1, webhooks={"soar": {"url": soar.url, "kinds": ["alert"]}})
    receiver = standardwebhooks.Webhook((home / "keys/webhooks/soar.secret").read_text().strip())

    def events(count):
        verified = [receiver.verify(body, headers) for _, headers, body in soar.take(count)]
        return {each["type"]: each["data"] for each in verified}

    api.assess(WIPE, kind="action")
    permitted = api.assess(alert("a", rule="100"))
    first = events(2)
    assert first["assessment.permitted"]["assessment"] == first["audit.requested"]["assessment"] == permitted
    assert first["assessment.permitted"]["receipt"].count(".") == 2

    api.decide(first["audit.requested"]["assessment"], "malicious")
    second = events(2)
    assert second.keys() == {"review.decided", "rule.suspended"}
    assert second["review.decided"]["review"]["state"] == "malicious"
    until(lambda: standing(api)["pending"] == 0)
    assert soar.received.empty()


@pytest.mark.parametrize("status", [500, 307])
def test_a_failed_event_is_retried_then_kept(start_api, soar, monkeypatch, caplog, status):
    monkeypatch.setattr("demur.server.review.outbox.RETRY_SECONDS", (0,))
    soar.status = status
    api = start_api(webhooks={"soar": {"url": soar.url}})
    api.assess(alert("a"))
    until(lambda: standing(api)["abandoned"])
    assert standing(api) == {"name": "soar", "pending": 0, "abandoned": 1, "problem": f"HTTP {status}"}

    soar.status = 200
    api.administrator.post("/v1/webhooks/soar/retry").raise_for_status()
    assert len({(path, headers["webhook-id"]) for path, headers, _ in soar.take(3)}) == 1
    until(lambda: standing(api) == {"name": "soar", "pending": 0, "abandoned": 0, "problem": None})
    assert "in-the-address" not in caplog.text


def test_a_webhook_starts_at_its_first_run_and_misses_nothing_after(soar, home, demur, tmp_path):
    def assess_offline(name):
        (tmp_path / "alert.json").write_text(json.dumps(alert(name)))
        demur("assess", tmp_path / "alert.json")

    webhooks = {"soar": {"url": soar.url, "events": ["assessment.held"]}}
    assess_offline("before")
    with running_server(webhooks=webhooks):
        pass
    assess_offline("while it was stopped")
    with running_server(webhooks=webhooks) as (_, address):
        submit(address, Tokens(home).create("soar"), alert("after"))
        sent = {json.loads(body)["data"]["assessment"]["case_id"] for _, _, body in soar.take(2)}
    assert (sent, soar.received.empty()) == ({"while it was stopped", "after"}, True)


def test_the_decision_log_has_one_line_for_each_event(start_api, tmp_path):
    api = start_api(decision_log=tmp_path / "decisions.json")
    api.decide(api.assess(alert("a\nb", text="one\ntwo")), "benign")
    until(lambda: standing(api)["pending"] == 0)
    lines = (tmp_path / "decisions.json").read_text().splitlines()
    assert [json.loads(line)["demur"]["event"] for line in lines] == ["assessment.held", "review.decided"]


@pytest.mark.parametrize(
    ("webhook", "cause"),
    [
        ({"url": "http://soar.invalid/?sig=hidden"}, "must be https"),
        ({"url": "hidden"}, "must be https"),
        ({"url": "https://127.0.0.1:hidden"}, "must be https"),
        ({"url": "http://127.0.0.1:9", "secret": "hidden"}, "in base64"),
        ({"url": "http://127.0.0.1:9", "events": ["closed"]}, "assessment.permitted"),
        ({"address": "hidden"}, "webhooks.soar"),
    ],
)
def test_a_bad_webhook_stops_the_start_and_is_not_quoted(webhook, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised, running_server(webhooks={"soar": webhook}):
        pass
    assert "hidden" not in str(raised.value)


def test_retry_after_may_be_seconds_or_a_date():
    pytest.importorskip("fastapi", reason="needs the server extra")
    from demur.files.network import seconds_to_wait

    assert [seconds_to_wait(each, 0) for each in ("120", "", "soon")] == [120, 0, 0]
    assert seconds_to_wait(formatdate(time.time() + 3600, usegmt=True), 0) == pytest.approx(3600, abs=60)
