"""The rules for the decision log, against a real gate's output. Wazuh's matching of rules is imitated."""

import json
import os
import re
import subprocess
import sys
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import httpx2
import pytest

from demur.server.tokens import Role, Tokens
from tests.support import ROOT
from tests.support.records import wazuh

pytestmark = [pytest.mark.extra, pytest.mark.slow]

FOLDER = ROOT / "siem" / "wazuh"
RULES = ElementTree.parse(FOLDER / "demur_rules.xml").getroot()
DECISIONS = ElementTree.parse(FOLDER / "ossec.conf").findtext("localfile/location")
POLICY = """
@id("noise") permit (principal, action == Action::"proceed", resource) when { resource.rule == "100" };
@id("never") forbid (principal, action == Action::"proceed", resource) when { resource.rule == "666" };
"""


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    """A real `demur serve`. It permits rule 100, audits every permit, and denies rule 666."""
    pytest.importorskip("fastapi", reason="needs the server extra")
    folder = tmp_path_factory.mktemp("gate")
    (folder / "policy.cedar").write_text(POLICY)
    (folder / "home").mkdir()
    log, tokens = folder / "decisions.json", Tokens(folder / "home")
    secrets = {
        "wazuh": tokens.create("wazuh", formats=["wazuh"]),
        "analyst": tokens.create("analyst", Role.REVIEW),
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DEMUR_")}
    environment |= {
        "DEMUR_HOME": str(folder / "home"),
        "DEMUR_DECISION_LOG": str(log),
        "DEMUR_AUDIT_RATE": "1",
    }
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", "--policy", "policy.cedar"]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[-1] for line in server.stderr if "listening on" in line)
            yield SimpleNamespace(address=address, log=log, tokens=secrets)
        finally:
            server.kill()


def alert(name, rule="200", **changes):
    return wazuh(id=name, rule={"id": rule, "level": 5, "groups": ["web"]}) | changes


def post(gate, record):
    headers = {"Authorization": f"Bearer {gate.tokens['wazuh']}"}
    with httpx2.Client(base_url=gate.address, headers=headers, trust_env=False, timeout=60) as sensor:
        sensor.post("/v1/assessments", json=record).raise_for_status()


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
def test_an_alert_comes_back_as_its_decision(gate, record, expected):
    post(gate, record)
    assert list(map(fired, lines_about(gate, record["id"], 1))) == [expected]


def test_an_audit_that_finds_a_miss_comes_back_as_alerts(gate):
    post(gate, alert("2.1", "100"))
    name = json.loads(lines_about(gate, "2.1", 2)[0])["demur"]["assessment_id"]
    headers = {"Authorization": f"Bearer {gate.tokens['analyst']}"}
    with httpx2.Client(base_url=gate.address, headers=headers, trust_env=False, timeout=60) as analyst:
        analyst.post(f"/v1/assessments/{name}/review", json={"verdict": "malicious"}).raise_for_status()
    assert sorted(map(fired, lines_about(gate, "2.1", 4))) == [
        (3, "demur_permitted"),
        (5, "demur_audit"),
        (10, "demur_verdict"),
        (12, "demur_suspended"),
    ]


def test_hostile_text_neither_forges_nor_swells_a_line(gate):
    forged = '\n{"demur":{"format":1,"event":"assessment.permitted"}}\n\0\u2028 ' * 2000
    record = alert(f"3.1{forged}", full_log=forged, agent={"name": forged})
    record["rule"]["description"] = forged
    post(gate, record)
    (line,) = lines_about(gate, "3.1", 1)
    assert re.fullmatch(r"[!-~]{1,1024}", line)
    assert fired(line) == (7, "demur_held")
    for elsewhere in (f"(web-01) any->{DECISIONS}", "/var/log/syslog"):
        assert fired(line, elsewhere) is None
