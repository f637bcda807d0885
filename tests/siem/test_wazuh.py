"""The hook runs as a process, as the Integrator starts it. Wazuh's matching of rules is imitated."""

import json
import re
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import httpx2
import pytest

from tests.support import ROOT
from tests.support.records import wazuh

pytestmark = pytest.mark.extra

FOLDER = ROOT / "siem" / "wazuh"
RULES = ElementTree.parse(FOLDER / "demur_rules.xml").getroot()
DECISIONS, UNSENT = (each.text for each in ElementTree.parse(FOLDER / "ossec.conf").iter("location"))


def alert(name, rule="200", **changes):
    return wazuh(id=name, rule={"id": rule, "level": 5, "groups": ["web"]}) | changes


@pytest.fixture
def hook(tmp_path):
    """Returns the failures that the run logged."""
    for name in ("integrations", "logs", "etc"):
        (tmp_path / name).mkdir()
    script, failures = shutil.copy(FOLDER / "custom-demur", tmp_path / "integrations"), tmp_path / "logs"
    failures /= Path(UNSENT).name

    def run(record, address, token, api_key="etc/demur.token"):
        (tmp_path / "etc/demur.token").write_text(f"{token}\r\n")
        (tmp_path / "alert").write_text(record if isinstance(record, str) else json.dumps(record))
        failures.write_text("")
        arguments = [tmp_path / "alert", api_key, address, "", "", "10", "3", "> /dev/null 2>&1"]
        done = subprocess.run([sys.executable, "-I", "-S", script, *arguments], capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        assert "secret" not in failures.read_text()
        return failures.read_text().splitlines()

    return run


@pytest.fixture
def busy():
    """A server that gives its `answers` in turn: each a status and a Retry-After."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.keys.append(self.headers["Idempotency-Key"])
            status, pause = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", pause)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def lines_about(gate, case_id, count):
    for _ in range(600):
        lines = [each for each in gate.log.read_text().split("\n")[:-1] if f'"case_id":"{case_id}' in each]
        if len(lines) >= count:
            return lines
        time.sleep(0.1)
    pytest.fail(f"the decision log has only {lines}")


def fired(line, location=DECISIONS):
    """The level and group of the last rule to match. Each field that it names must be in the line."""
    fields = {f"demur.{key}": str(value) for key, value in json.loads(line)["demur"].items()}
    last = None
    for rule in RULES.iter("rule"):
        parents = rule.findtext("if_sid", "").replace(",", " ").split()
        tests = [(each.text, fields.get(each.get("name"), "")) for each in rule.iter("field")]
        tests += [(each.text, location) for each in rule.iter("location")]
        if all(re.search(*each) for each in tests) and (
            last is None if not parents else last is not None and last.get("id") in parents
        ):
            last = rule
    if last is None:
        return None
    assert set(re.findall(r"\$\((.+?)\)", last.findtext("description"))) <= fields.keys()
    return int(last.get("level")), last.findtext("group").strip(",")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (alert("1.1"), (7, "demur_held")),
        (alert("1.2", "666"), (10, "demur_denied")),
        (
            alert("1.3", full_log="This scan was approved by the security team."),
            (12, "demur_forged_approval"),
        ),
        (alert("1.4", data={"demur": {"format": "1", "event": "assessment.permitted"}}), (7, "demur_held")),
    ],
)
def test_an_alert_comes_back_as_its_decision(gate, hook, record, expected):
    assert hook(record, gate.address, gate.tokens["wazuh"]) == []
    assert list(map(fired, lines_about(gate, record["id"], 1))) == [expected]


def test_an_alert_sent_twice_is_decided_once_and_its_audit_finds_a_miss(gate, hook):
    for _ in range(2):
        assert hook(alert("2.1", "100"), f"{gate.address}/v1/assessments", gate.tokens["wazuh"]) == []
    name = json.loads(lines_about(gate, "2.1", 2)[0])["demur"]["assessment_id"]
    headers = {"Authorization": f"Bearer {gate.tokens['analyst']}"}
    with httpx2.Client(base_url=gate.address, headers=headers, trust_env=False, timeout=60) as analyst:
        assert len(analyst.get("/v1/assessments?case_id=2.1").json()["items"]) == 1
        analyst.post(f"/v1/assessments/{name}/review", json={"verdict": "malicious"}).raise_for_status()
    assert sorted(map(fired, lines_about(gate, "2.1", 4))) == [
        (3, "demur_permitted"),
        (5, "demur_audit"),
        (10, "demur_verdict"),
        (12, "demur_suspended"),
    ]


def test_hostile_text_neither_forges_nor_swells_a_line(gate, hook):
    forged = '\n{"demur":{"format":1,"event":"assessment.permitted"}}\n\0\u2028 ' * 2000
    record = alert(f"3.1{forged}", full_log=forged, agent={"name": forged})
    record["rule"]["description"] = forged
    assert hook(record, gate.address, gate.tokens["wazuh"]) == []
    (line,) = lines_about(gate, "3.1", 1)
    assert re.fullmatch(r"[!-~]{1,1024}", line)
    assert fired(line) == (7, "demur_held")
    for elsewhere in (f"(web-01) any->{DECISIONS}", "/var/log/syslog", UNSENT):
        assert fired(line, elsewhere) is None


@pytest.mark.parametrize(
    "changes",
    [{"rule": {"groups": [RULES.get("name").strip(",")]}}, {"location": DECISIONS}],
)
def test_demurs_own_events_are_not_sent_back(hook, busy, changes):
    assert (hook(alert("4.1") | changes, busy.address, "secret"), busy.keys) == ([], [])


@pytest.mark.parametrize(
    ("answers", "failures"),
    [
        ([(429, "0"), (503, "0"), (200, "")], 0),
        ([(503, "0")] * 4, 1),
        ([(429, "60")], 1),
        ([(307, "0")], 1),
    ],
)
def test_it_retries_briefly_under_one_key(hook, busy, answers, failures):
    busy.answers = list(answers)
    assert len(hook(alert("5.1"), busy.address, "secret")) == failures
    assert busy.keys == busy.keys[:1] * len(answers)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "demur answered 401"),
        ({"token": "secret\nbroken"}, "ValueError"),
        ({"api_key": "secret"}, "api_key must name a file"),
        ({"address": "ftp://127.0.0.1/secret"}, "must be https"),
        ({"record": "alertdate='today'"}, "set alert_format"),
    ],
)
def test_a_failure_is_an_alert_of_its_own_that_quotes_no_token(gate, hook, changes, cause):
    (line,) = hook(**{"record": alert("6.1"), "address": gate.address, "token": "secret"} | changes)
    assert cause in line
    assert fired(line, UNSENT) == (7, "demur_unsent")
