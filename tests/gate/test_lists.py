"""Assets and indicators hold, by every way in, and never permit."""

import pytest

from demur import Gate
from demur.core.errors import ConfigurationError
from demur.gate.policy.engine import DEFAULT_POLICY
from tests.support.records import json_lines, wazuh

ON_THE_LIST = 'resource.findings.contains("CRITICAL_ASSET")'


def rule(effect, action, condition):
    return f'{effect} (principal, action == Action::"{action}", resource) when {{ {condition} }};\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = [wazuh(id=str(day), timestamp=f"2026-11-{day:02}T09:30:00.000+0000") for day in range(1, 11)]
    (tmp_path / "past.jsonl").write_text(json_lines(*({"label": "benign", "record": each} for each in days)))
    (tmp_path / "new.jsonl").write_text(json_lines(wazuh()))
    (tmp_path / "assets").write_text("WEB-01.corp.example\n")
    (tmp_path / "indicators").write_text("10.20.8[.]0/24\n")
    (tmp_path / "others").write_text("web-011.example\n10.20.8.88\n")


@pytest.mark.parametrize(
    ("setting", "code"), [("assets", "CRITICAL_ASSET"), ("indicators", "KNOWN_INDICATOR")]
)
def test_a_list_holds_a_routine_alert_and_the_hold_replays_without_it(demur, tmp_path, setting, code):
    def assess(name):
        return demur("assess", "new.jsonl", "--history", "past.jsonl", f"--{setting}", name, "--json").json[0]

    def closed(name):
        results = demur("backtest", "past.jsonl", f"--{setting}", name, "--json").json[0]
        return results["overall"]["demur"]["benign_closed"]["count"]

    assert assess("others")["outcome"] == "permit"
    assert (assess(setting)["outcome"], assess(setting)["findings"]) == ("review", [code])
    assert (closed("others"), closed(setting)) == (9, 0)
    with Gate(history="past.jsonl", **{setting: ["others", setting]}) as gate:
        assert gate.assess(wazuh()).findings == [code]
    (tmp_path / setting).unlink()
    assert "3; 0 differed" in demur("ledger", "replay").out


@pytest.mark.parametrize(
    ("rules", "unlisted", "listed"),
    [
        (rule("permit", "proceed", "true"), "permit", "permit"),
        (rule("permit", "proceed", "true") + rule("forbid", "unattended", ON_THE_LIST), "permit", "review"),
        (rule("permit", "proceed", f"!{ON_THE_LIST}"), "permit", "review"),
        (rule("permit", "proceed", ON_THE_LIST), "review", "review"),
        (rule("permit", "proceed", "true") + rule("forbid", "proceed", f"!{ON_THE_LIST}"), "deny", "deny"),
    ],
)
def test_policy_may_hold_by_a_list_and_never_permit_by_one(tmp_path, rules, unlisted, listed):
    (tmp_path / "policy").write_text(rules)
    for name, outcome in ("others", unlisted), ("assets", listed):
        with Gate(policy="policy", assets=name) as gate:
            assert gate.assess(wazuh()).outcome == outcome


def test_another_policy_is_replayed_on_the_recorded_matches(demur, tmp_path):
    demur("assess", "new.jsonl", "--assets", "assets")
    (tmp_path / "policy").write_text(DEFAULT_POLICY.read_text() + rule("forbid", "proceed", ON_THE_LIST))
    assert "-> deny" in demur("ledger", "replay", "--policy", "policy").out


def test_lists_are_refused_for_other_kinds(demur):
    run = demur("assess", "new.jsonl", "--kind", "change", "--assets", "assets")
    assert (run.code, "--assets holds only alerts" in run.err) == (2, True)
    with pytest.raises(ConfigurationError, match="--indicators holds only alerts"):
        Gate(kind="action", indicators="indicators")


def test_a_missing_list_stops_the_run_and_the_doctor_names_it(demur, tmp_path):
    run = demur("assess", "new.jsonl", "--indicators", "gone", "--json")
    assert (run.code, run.out, "gone: No such file" in run.err) == (2, "", True)
    (tmp_path / "demur.toml").write_text('assets = ["gone"]\nindicators = ["others"]\n')
    said = " ".join(demur("doctor").out.split())
    assert "gone: No such file" in said
    assert "others has 2 indicators" in said
