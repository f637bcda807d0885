import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from demur.core.errors import LedgerError
from demur.kinds.actions.limits.check import LimitCheck
from demur.store.ledger import Ledger, compression
from tests.store.ledger.decisions import decided, record, sql

RACER = """
import json, sys
from demur import Gate
with Gate(kind="action", manifest=sys.argv[1]) as gate:
    print(flush=True)
    for line in sys.stdin:
        print(gate.assess(line).outcome.value, flush=True)
"""


def race(manifest, processes, calls):
    """The outcomes when each process, once all are ready, makes the calls."""
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        racers = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", RACER, manifest], **pipes))
            for _ in range(processes)
        ]
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.writelines(json.dumps(call) + "\n" for call in calls)
            racer.stdin.close()
        outcomes = [racer.stdout.read().split() for racer in racers]
    assert [racer.returncode for racer in racers] == [0] * processes
    return outcomes


@pytest.mark.slow
def test_an_approval_raced_from_eight_processes_is_spent_once(limited, manifest, home):
    desk = limited()
    desk.approve(desk.assess("wipe", disk="a"))
    outcomes = race(manifest(), 8, [{"agent": "ada", "tool": "wipe", "arguments": {"disk": "a"}}])
    assert sorted(outcomes) == [["permit"]] + [["review"]] * 7
    assert sql(home, "SELECT count(*) FROM spent_approvals") == [(1,)]


@pytest.mark.slow
def test_limits_hold_across_processes(manifest, demur):
    limits = "agents.ada = { calls_per_minute = 11 }\nagents.bob = { risk_budget = 7 }"
    calls = [{"agent": "ada", "tool": "note"}, {"agent": "bob", "tool": "note", "episode": "e"}] * 10
    outcomes = race(manifest(limits), 3, calls)
    assert [sum(each[agent::2].count("permit") for each in outcomes) for agent in (0, 1)] == [11, 7]
    assert (demur("ledger", "verify").code, demur("ledger", "replay").code) == (0, 0)


def test_the_state_and_the_decision_commit_together(limited, home, monkeypatch):
    desk, commit = limited("risk_budget = 1"), LimitCheck.commit

    def commit_then_fail(*arguments):
        commit(*arguments)
        raise LedgerError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(LimitCheck, "commit", commit_then_fail)
        with pytest.raises(LedgerError):
            desk.assess()
    assert sql(home, "SELECT * FROM entries") == []
    assert desk.permits(2) == 1


def test_the_state_holds_no_evidence_text(limited, home):
    desk = limited("new_edges = true\nlearning_calls = 1")
    for recipient in "secret-one", "secret-two":
        desk.assess("delegate", "secret-agent", "secret-episode", "secret-key", recipient=recipient)
    stored = str(sql(home, "SELECT * FROM activity"))
    assert "NEW_EDGE" in stored
    assert "secret" not in stored


def test_refilling_a_budget_by_hand_is_caught(limited, home, demur):
    limited("risk_budget = 1").assess()
    assert demur("ledger", "verify").code == 0
    sql(home, "DELETE FROM activity")
    assert demur("ledger", "verify").code == 1


@pytest.mark.parametrize(("content", "cause"), [("{", "damaged"), ('{"format": 2}', "newer demur")])
def test_state_that_cannot_be_read_stops_the_call(limited, home, content, cause):
    desk = limited("risk_budget = 9")
    desk.assess()
    sql(home, f"UPDATE activity SET content = CAST('{content}' AS BLOB)")
    with pytest.raises(LedgerError, match=cause):
        desk.assess()


def test_the_work_of_a_look_up_does_not_grow_with_the_ledger(limited):
    desk = limited("calls_per_minute = 1000\nrisk_budget = 1000")

    def steps():
        counted = []
        with desk.gate._promoted.pipeline.ledger.transaction() as transaction:
            connection = transaction.connection.connection.driver_connection
        connection.set_progress_handler(lambda: counted.append(1), 1)
        assert desk.answer() == "permit"
        connection.set_progress_handler(None, 1)
        return len(counted)

    desk.permits(3)
    early = steps()
    list(desk.gate.assess_many([{"agent": "ada", "tool": "note"}] * 300))
    assert 0 < steps() < 1.2 * early


def test_a_ledger_of_the_first_schema_is_migrated(limited, home):
    with Ledger(home) as old:
        [earlier] = record(old, decided("a"))
    first = {"alembic_version", "identity", "configurations", "entries", "bodies", "spent_approvals"}
    tables = {name for (name,) in sql(home, "SELECT name FROM sqlite_master WHERE type = 'table'")}
    sql(home, *(f"DROP TABLE {name}" for name in tables - first))
    [(content,)] = sql(home, "SELECT content FROM bodies")
    sql(home, f"UPDATE bodies SET content = x'{compression.expand(content, None).hex()}'")
    sql(home, "ALTER TABLE bodies DROP COLUMN base", "UPDATE alembic_version SET version_num = '0001'")
    assert limited("risk_budget = 2").permits(3) == 2
    with Ledger(home) as ledger:
        assert (ledger.verify().intact, ledger.get("a")) == (True, earlier)
