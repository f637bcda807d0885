import math
from datetime import timedelta, timezone
from hashlib import sha256
from importlib import import_module

import msgspec
import pytest
import zstandard
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from demur.core.approval import Approval, Scope
from demur.core.decision import Decision, Outcome, PolicyResult, Status
from demur.core.errors import InputError, LedgerError
from demur.core.opinion import Evaluation, Rationale
from demur.store.ledger import Ledger, records, transaction
from tests.store.ledger.decisions import CONFIGURATION, NOW, decided, record, sql, uncompressed

LATER = NOW + timedelta(hours=1)


def test_what_is_recorded_comes_back_exactly(home, either_database):
    end = LATER.astimezone(timezone(timedelta(hours=5, minutes=30)))
    approval = Approval(id="CHG-1", source="register", scope=Scope(rules=("5710",)), not_after=end)
    given = [decided("a\x00\n\u202e", text="é\x00\"'", approvals=(approval,)), decided("b")]
    with Ledger(home) as ledger:
        written = record(ledger, *given)
    with Ledger(home) as ledger:
        assert [(each.inputs, each.decision) for each in written] == given
        assert list(ledger.assessments()) == written
        assert ledger.get(written[0].case_id).to_dict() == written[0].to_dict()
        assert ledger.configuration_of(written[0].id) == CONFIGURATION


def test_a_repeat_gets_the_first_id_and_time_and_writes_nothing(ledger):
    first, twin = record(ledger, decided("a"), decided("a", now=LATER))
    before = ledger.verify()
    assert record(ledger, decided("a", now=LATER)) == [first] == [twin]
    assert ledger.verify() == before
    assert before.entries == 1


def test_repeats_are_found_throughout_a_large_batch(ledger):
    written = record(ledger, *(decided(number % 700) for number in range(1400)))
    assert written[:700] == written[700:]
    assert ledger.verify().entries == 700


def test_another_input_decision_or_configuration_is_no_repeat(ledger):
    inputs, decision = decided("a")
    denial = Decision(outcome=Outcome.DENY, status=Status.FORBIDDEN)
    other = msgspec.structs.replace(CONFIGURATION, policy="// other")
    written = record(ledger, (inputs, decision), (inputs, denial), decided("a", text="other"))
    written += record(ledger, (inputs, decision), configuration=other)
    assert len({each.id for each in written}) == 4
    assert written[1].decision == denial
    assert ledger.configuration_of(written[3].id) == other


def test_a_repeat_never_rests_on_an_altered_entry(ledger, home):
    record(ledger, decided("a"), decided("b", policy_result=PolicyResult(permitted_by=("all",))))
    [(fingerprint,)] = sql(home, "SELECT fingerprint FROM bodies WHERE sequence = 1")
    sql(home, "DELETE FROM bodies WHERE sequence = 1", f"UPDATE bodies SET fingerprint = '{fingerprint}'")
    with pytest.raises(LedgerError, match="not as it was recorded"):
        record(ledger, decided("a"))


def test_the_chain_reveals_nothing_of_the_evidence(tmp_path):
    chains = []
    for home in tmp_path / "one", tmp_path / "two":
        with Ledger(home) as ledger:
            record(ledger, decided("secret-case", text="secret-text"))
        assert "secret" not in str(sql(home, "SELECT * FROM entries"))
        chains += sql(home, "SELECT id, body_digest FROM entries")
    assert not set(chains[0]) & set(chains[1])


def test_an_error_rolls_everything_back(ledger):
    def fail():
        with ledger.transaction() as open_book:
            open_book.spend("once", "sha256:a")
            open_book.append(CONFIGURATION, [decided("a")])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert record(ledger) == []
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 0)


def test_an_approval_is_spent_on_one_case(ledger):
    with ledger.transaction() as open_book:
        open_book.spend("once", "sha256:a")
        open_book.spend("once", "sha256:a")
        assert open_book.spent_by_others(["once"], "sha256:a") == ()
        assert open_book.spent_by_others(["fresh", "once"], "sha256:b") == ("once",)
        with pytest.raises(LedgerError, match="already been used"):
            open_book.spend("once", "sha256:b")
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 1)
    assert list(ledger.assessments()) == []


def test_a_spend_may_hold_any_text(ledger):
    names = ["a", "a\0", "a\uffff0", "a\uffff\0", "A", "%s\\0'é"]
    with ledger.transaction() as open_book:
        for name in names:
            open_book.spend(name, f"case {name}")
        assert open_book.spent_by_others(names, "case a\0") == tuple(each for each in names if each != "a\0")
    assert (ledger.verify().intact, ledger.verify().entries) == (True, len(names))


def test_ids_are_compared_as_bytes(ledger, monkeypatch):
    monkeypatch.setattr(transaction, "_random_hex", lambda size, count: iter(["1234" + "a" * 12]))
    assert record(ledger, decided("a")) == [ledger.get("1234")]


def test_what_could_not_be_read_back_is_not_recorded(ledger):
    infinite = Evaluation(judge="precedent", rationale=Rationale(score=math.inf, threshold=None))
    for unreadable in decided("a", evaluations=(infinite,)), decided("a", text="\ud800"):
        with pytest.raises(LedgerError):
            record(ledger, unreadable)
    assert ledger.verify().entries == 0


def test_a_newer_body_is_refused_but_still_verifies(ledger, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(records, "FORMAT", records.FORMAT + 1)
        record(ledger, decided("a"))
    with pytest.raises(LedgerError, match="newer demur"):
        ledger.get("a")
    assert ledger.verify().intact


def test_finding_by_id_prefix_or_case(ledger, monkeypatch):
    ids = iter(["abcd1" + "0" * 11, "abcd2" + "0" * 11, "f" * 16])
    monkeypatch.setattr(
        transaction, "_random_hex", lambda size, count: ids if size == 8 else iter(["00"] * count)
    )
    first, latest, impostor = record(
        ledger, decided("a"), decided("a", text="later"), decided("abcd1" + "0" * 11)
    )
    assert ledger.get(first.id) == ledger.get("ABCD1") == first
    assert ledger.get("a") == latest
    assert ledger.get("ffff") == impostor
    with pytest.raises(InputError, match="more than one"):
        ledger.get("abcd")
    for unknown in "", "f", "abcd3", "%", "\udcff":
        with pytest.raises(InputError, match="no assessment or case"):
            ledger.get(unknown)


def test_permits_are_found_however_the_id_is_spelled(ledger, monkeypatch):
    uncompressed(monkeypatch)
    permitted = PolicyResult(permitted_by=("all",))
    spellings = ["Inc-7", "inc-7", " 'INC-7.0", "iNC-7"]
    written = record(ledger, *(decided(name, policy_result=permitted) for name in spellings))
    record(ledger, decided("Inc-7"), decided("inc-7"), decided("inc-70", policy_result=permitted))

    def assert_found(opened):
        with opened.permits() as permits:
            assert [permits(name) for name in spellings] == [written] * len(spellings)
            assert permits("inc") == []

    assert_found(ledger)
    with ledger.transaction() as open_book:  # As they would be in a ledger from before the index.
        for later in "erasures", "respellings":
            open_book.connection.exec_driver_sql(f"DROP TABLE {later}")
        with Operations.context(MigrationContext.configure(open_book.connection)):
            import_module("demur.store.ledger.migrations.versions.0004_erasure").upgrade()
    assert_found(ledger)


def test_the_digests_are_as_documented(ledger, home):
    """Old ledgers and outside verifiers depend on these bytes."""

    def digest(*values):
        return sha256("\n".join(map(str, values)).encode()).hexdigest()

    record(ledger, decided("a"))
    with ledger.transaction() as open_book:
        open_book.spend("once", "sha256:a")
    [(identity,)] = sql(home, "SELECT id FROM identity")
    [(salt, fingerprint, content)] = sql(home, "SELECT salt, fingerprint, content FROM bodies")
    body = salt, fingerprint, zstandard.decompress(content).decode()
    (*assessment, first), (*spend, second) = sql(home, "SELECT * FROM entries ORDER BY sequence")
    assert assessment[3:6] == ["alert", "review", "AUTOMATION_OFF"]
    assert (assessment[-1], spend[-1]) == (digest(*body), digest(4, "once", "sha256:a"))
    assert (first, second) == (digest(identity, *assessment), digest(first, *spend))


def test_each_entry_of_a_batch_has_its_own_id_and_salt(ledger):
    ids = {each.id for each in record(ledger, *(decided(str(number)) for number in range(600)))}
    with ledger.reading() as connection:
        salts = set(connection.exec_driver_sql("SELECT salt FROM bodies").scalars())
    assert (len(ids), len(salts)) == (600, 600)
    assert ({len(each) for each in ids}, {len(each) for each in salts}) == ({16}, {32})
    assert not any(salt[:16] in ids for salt in salts)
