"""Homes, settings, registers and result files: what is not understood is refused, and nothing is lost."""

import csv
import io
import json
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from demur import ConfigurationError, Gate, LedgerError
from tests.kinds.changes.conftest import change, repository  # noqa: F401
from tests.kinds.changes.github.conftest import github, propose  # noqa: F401
from tests.support import ROOT
from tests.support.postgres import execute

EXAMPLES = ROOT / "examples"
ALERTS, APPROVALS, DIFF = (
    EXAMPLES / name for name in ("alerts.jsonl", "approvals.csv", "changes/bucket.diff")
)
OLD_HOME = ROOT / "tests/compatibility/0.1.0/test-only-home"
PERMIT_ALL = "permit (principal, action, resource);"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def approved(run):
    return [each["status"] for each in run.json].count("approved")


def mode(path):
    return Path(path).stat().st_mode & 0o777


# Finding the home


@pytest.fixture
def moved(tmp_path, monkeypatch):
    """./demur.toml moves the home. Returns the one that is used without it."""
    monkeypatch.delenv("DEMUR_HOME")
    monkeypatch.setattr("demur.files.home.user_data_path", lambda *_, **__: tmp_path / "default")
    Path("demur.toml").write_text(f'home = "state"\napprovals = ["{APPROVALS}"]\n')
    return tmp_path / "default"


@pytest.mark.parametrize("named_by", ["folder", "flag", "variable"])
def test_every_command_uses_the_home_in_the_settings_file(demur, moved, monkeypatch, named_by):
    flag = ["--config", "other.toml"] if named_by == "flag" else []
    if named_by != "folder":
        Path("demur.toml").rename("other.toml")
    if named_by == "variable":
        monkeypatch.setenv("DEMUR_CONFIG", "other.toml")

    def run(*arguments):
        result = demur(*arguments, *flag)
        assert result.code == 0, result.err
        return result

    first = run("assess", ALERTS, "--json", "--receipts", "receipts")
    held = next(each["assessment_id"] for each in first.json if each["outcome"] == "review")
    assert approved(first) == 3
    run("revoke", "CHG-2041")
    assert approved(run("assess", ALERTS, "--json")) == 0
    run("keys", "new", "Ann")
    run("approve", "--case", held, "--expires", "1h")
    assert approved(run("assess", ALERTS, "--json")) == 1
    run("keys", "revoke", "Ann")
    assert approved(run("assess", ALERTS, "--json")) == 0
    assert run("ledger", "verify", "--json").json[0]["entries"] > len(first.json)
    run("explain", held)
    for words in (
        "replay",
        "checkpoint",
        "public-key",
        "receipt receipts",
        "backup a",
        "erase --older-than 9d",
    ):
        run("ledger", *words.split())
    run("tokens", "list")
    assert not moved.exists()


def test_a_change_is_approved_and_revoked_where_it_is_judged(demur, moved):
    def outcome():
        return demur("assess", DIFF, "--kind", "change", "--json").json[0]

    Path("none.toml").touch()
    demur("keys", "new", "Ann", "--config", "none.toml")
    held = outcome()["assessment_id"]
    assert demur("explain", held).code == 0
    approval = demur("approve", "--case", held, "--expires", "1h").out.strip()
    assert outcome()["status"] == "approved"
    demur("revoke", approval)
    assert outcome()["outcome"] == "review"
    demur("approve", "--case", held, "--expires", "1h")
    assert demur("keys", "revoke", "Ann").code == 0
    assert outcome()["outcome"] == "review"


@pytest.mark.parametrize("kind", ["change", "action"])
def test_a_file_that_was_not_named_cannot_choose_the_kind(demur, kind):
    Path("p.cedar").write_text(PERMIT_ALL)
    Path("demur.toml").write_text(f'kind = "{kind}"\npolicy = "p.cedar"\n')
    run = demur("assess", DIFF, "--json")
    assert (run.code, run.out, "--config" in run.err) == (2, "", True)
    with pytest.raises(ConfigurationError, match="sets kind"):
        Gate()
    Gate(config="demur.toml").close()


# Settings


@pytest.mark.parametrize("command", [["assess", ALERTS], ["revoke", "CHG-1"], ["keys", "list"]], ids=str)
def test_a_misspelt_variable_is_refused(demur, monkeypatch, command):
    monkeypatch.setenv("DEMUR_SHADDOW", "hush")
    run = demur(*command)
    assert (run.code, "did you mean DEMUR_SHADOW?" in run.err, "hush" in run.err) == (2, True, False)
    with pytest.raises(ConfigurationError, match="DEMUR_SHADDOW"):
        Gate()


def test_variables_that_demur_or_kubernetes_really_use_are_accepted(demur, monkeypatch):
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "action").glob("*.py")]
    reads = re.compile(r'(?:environ\.get\(|environ\[|getenv\()"(DEMUR_\w+)"')
    names = {name for path in sources for name in reads.findall(path.read_text())}
    links = ["DEMUR_SERVICE_HOST", "DEMUR_PORT", "DEMUR_DB_SERVICE_PORT_SQL", "DEMUR_PORT_8080_TCP_ADDR"]
    for name in {*names, *links, "DEMUR_SIGNING_KEY"} - {"DEMUR_HOME", "DEMUR_DATABASE", "DEMUR_CONFIG"}:
        monkeypatch.setenv(name, "tcp://10.0.0.1:8080")
    run = demur("keys", "list")
    assert run.code == 0, run.err


@pytest.mark.parametrize(
    "line", ["retention_days = true", 'approvals = [""]', 'config = "b.toml"', '_env_prefix = "X_"']
)
def test_a_setting_that_would_be_misread_is_refused(line):
    Path("demur.toml").write_text(line)
    with pytest.raises(ConfigurationError, match=r"setting|demur\.toml"):
        Gate()


def test_an_empty_part_of_a_path_list_is_not_the_working_folder(demur, monkeypatch, tmp_path):
    shutil.copy(APPROVALS, "planted.csv")
    (tmp_path / "tickets").mkdir()
    monkeypatch.setenv("DEMUR_APPROVALS", f"{os.pathsep}{tmp_path / 'tickets'}")
    run = demur("assess", ALERTS, "--json")
    assert (run.code, approved(run)) == (0, 0)


# Registers

TICKET = {
    "ticket": "CHG-9",
    "status": "In Progress",
    "source": "203.0.113.66",
    "targets": "web-01",
    "start": "2026-11-17T09:00Z",
    "end": "2026-11-17T10:00Z",
}


@pytest.fixture
def register(demur):
    """Assesses the example alerts under rows that differ thus from the ticket. None drops a column."""

    def assess(*changes):
        rows = [
            {name: cell for name, cell in (TICKET | each).items() if cell is not None} for each in changes
        ]
        with Path("r.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, {name: None for row in rows for name in row})
            writer.writeheader()
            writer.writerows(rows)
        return demur("assess", ALERTS, "--approvals", "r.csv", "--json")

    return assess


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"status": None, "Decision": "Rejected"}, "Decision"),
        ({"status": None}, "no status column"),
        ({"CAB decision": "Rejected"}, "CAB decision"),
        ({"Outcome": "Sent back"}, "Outcome"),
        ({"Sign-off": "No"}, "Sign-off"),
        ({"Rejected": "yes"}, "Rejected"),
        ({"Withdrawn on": "2026-11-16"}, "Withdrawn on"),
        ({"Field 7": "NOT_APPROVED"}, "Field 7"),
        ({"Field 7": "No-go"}, "Field 7"),
        ({"Field 7": "Awaiting CAB approval"}, "Field 7"),
        ({"Ergebnis": "Abgelehnt"}, "Ergebnis"),
        ({"Comments": "Turned down by the board on Monday"}, "Comments"),
        ({"Close notes": "Too risky, so the change was declined"}, "Close notes"),
        ({"summary": "[CANCELLED] Web scan"}, "summary"),
        ({"Ports": "443"}, "Ports"),
        ({"source": "", "rules": "31101"}, "write 'any'"),
        ({"source": "0.0.0.0/0"}, "no source and no rules"),
        ({"source": "0.0.0.0/1; 128.0.0.0/1"}, "no source and no rules"),
        ({"source": "0.0.0.0-255.255.255.255"}, "no source and no rules"),
        ({"targets": "0.0.0.0/0"}, "every address"),
        ({"targets": "web-01; ::/0"}, "every address"),
        ({"rules": "any; 31101"}, "one or the other"),
        ({"rules": "31,101"}, "spreadsheet"),
        ({"rules": "5710; 3.11E+04"}, "spreadsheet"),
        ({"start": "46343.375"}, "serial number"),
    ],
    ids=str,
)
def test_a_register_that_is_not_understood_is_refused_with_the_cause(register, changes, cause):
    run = register(changes)
    assert (run.code, run.out) == (2, "")
    assert cause in run.err


def test_a_further_row_in_other_words_withdraws_a_ticket(register):
    for status in "Refused", "On hold", "Called off":
        assert approved(register({}, {"status": status})) == 0
    assert register({}, {"status": "Closed", "Decision": "Rejected"}).code == 2


def test_an_ordinary_export_still_loads(register):
    extras = {
        "Priority": "3 - Moderate",
        "Assignment group": "Security",
        "CAB required": "false",
        "CAB date": "2026-11-10",
        "CAB decision": "Approved",
        "On hold": "false",
        "Backout plan": "Cancel the scan job",
        "Test plan": "Check that requests with no session are rejected",
        "Short description": "Denied connections test",
        "Note on outcome": "Rejected",
    }
    run = register(extras, {"ticket": "CHG-10", "status": "Cancelled", "CAB decision": "Rejected"})
    assert (run.code, approved(run)) == (0, approved(register({})))
    assert approved(run) > 0


def test_a_rule_that_a_data_frame_wrote_matches(register):
    assert approved(register({"rules": "31101.0"})) == approved(register({"rules": "31101"})) > 0


def test_a_signed_approval_cannot_name_every_address(demur):
    demur("keys", "new", "Ann")
    assert demur("approve", "--source", "0.0.0.0/0", "--expires", "1h").code == 2


@pytest.mark.parametrize("owners", ["* @alice @bob", "* @alice\n/old/ @bob"])
def test_each_code_owner_who_approved_counts_as_one_person(change, github, propose, tmp_path, owners):  # noqa: F811
    policy = tmp_path / "two.cedar"
    policy.write_text("forbid (principal, action, resource) when { resource.approvers < 2 };")
    propose({"main.tf": "a = 1\n", "old/main.tf": "b = 1\n"}, {"CODEOWNERS": owners})

    def outcome_after(reviewer):
        github.review(reviewer)
        return change("main..topic", "--github-pr", "acme/infra#7", "--policy", policy)["outcome"]

    assert list(map(outcome_after, ["alice", "alice", "carol", "bob"])) == ["deny", "deny", "deny", "permit"]


# A lost ledger


@pytest.fixture
def call(demur):
    """Makes a destructive call that has one single-use approval. Also gives the held call's id."""
    made = []

    def make():
        made.append({"command": "rm notes.txt", "idempotency_key": str(len(made))})
        with Gate(kind="action") as gate:
            return gate.assess(made[-1])

    demur("keys", "new", "Ann")
    held = make().id
    demur("approve", "--case", held, "--expires", "1h")
    return lambda: make().outcome, held


def remove_ledger(home):
    for path in home.glob("ledger.db*"):
        path.unlink()


@pytest.mark.parametrize("loss", ["removed", "emptied", "replaced"])
def test_a_home_that_has_had_a_ledger_refuses_to_run_without_it(demur, home, call, loss, tmp_path):
    outcome, _ = call
    assert outcome() == "permit"
    remove_ledger(home)
    if loss == "emptied":
        (home / "ledger.db").touch()
    if loss == "replaced":
        Gate(home=tmp_path / "other").close()
        shutil.copy(tmp_path / "other/ledger.db", home)
    with pytest.raises(LedgerError, match="demur ledger restore"):
        outcome()
    assert demur("ledger", "verify").code == (1 if loss == "replaced" else 2)
    assert demur("doctor").code == 1
    assert demur("revoke", "CHG-1").code == 0
    assert (home / "ledger.db").exists() == (loss != "removed")


@pytest.mark.parametrize(
    "words", ["ledger verify", "ledger backup a.db", "ledger replay", "ledger erase --older-than 9d"]
)
def test_a_mistyped_home_is_an_error_and_is_not_made(demur, home, words):
    run = demur(*words.split())
    assert (run.code, "there is no ledger" in run.err, home.exists()) == (2, True, False)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_restore_voids_earlier_single_use_approvals(demur, home, call, by_hand):
    outcome, held = call
    demur("approve", "--case", held, "--expires", "1h", "--out", "elsewhere.jws")
    shutil.copy("elsewhere.jws", home / "approvals")
    demur("ledger", "backup", "monday.db")
    assert (outcome(), outcome(), outcome()) == ("permit", "permit", "review")
    remove_ledger(home)
    if by_hand:
        shutil.copy("monday.db", home / "ledger.db")
    run = demur("ledger", "restore", "--in-place" if by_hand else "monday.db")
    assert (run.code, outcome()) == (0, "review")
    assert "suspensions after 20" in run.out
    demur("approve", "--case", held, "--expires", "1h")
    assert outcome() == "permit"


@pytest.mark.extra
def test_a_home_that_moved_to_postgres_loses_nothing_and_never_falls_back(
    demur, call, database_url, monkeypatch
):
    outcome, _ = call
    demur("ledger", "backup", "monday.db")
    monkeypatch.setenv("DEMUR_DATABASE", database_url)
    assert demur("ledger", "restore", "monday.db").code == 0
    assert outcome() == "permit"
    monkeypatch.delenv("DEMUR_DATABASE")
    with pytest.raises(LedgerError, match="set DEMUR_DATABASE"):
        outcome()


# Migrations


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def test_a_migration_copies_the_ledger_first_and_erasure_removes_the_copy(demur, home):
    shutil.copytree(OLD_HOME, home)
    state = "SELECT version_num, (SELECT count(*) FROM bodies) FROM alembic_version"
    before = query(home / "ledger.db", state)
    assert demur("ledger", "backup", "old.db").code == 0
    assert query(home / "ledger.db", state) == query("old.db", state) == before

    [(name,)] = query("old.db", "SELECT id FROM entries WHERE sequence = 1")
    run = demur("explain", name)
    [copy] = home.glob("ledger.db.*")
    assert (run.code, str(copy) in run.err, mode(copy), query(copy, state)) == (0, True, 0o600, before)
    assert demur("explain", name).err == ""

    demur("ledger", "erase", "--older-than", "9999d")
    assert copy.exists()
    assert str(copy) in demur("ledger", "erase", "--older-than", "0.000001s").err
    assert not copy.exists()


def test_a_ledger_that_cannot_be_copied_is_not_migrated(demur, home):
    shutil.copytree(OLD_HOME, home)
    before = query(home / "ledger.db", "SELECT version_num FROM alembic_version")
    (home / f"ledger.db.schema-{before[0][0]}").mkdir()
    assert demur("ledger", "verify").code == 2
    assert query(home / "ledger.db", "SELECT version_num FROM alembic_version") == before


@pytest.mark.extra
def test_a_migration_in_postgres_copies_the_tables_first(demur, database_url, monkeypatch):
    from demur.store.ledger import migrations

    monkeypatch.setenv("DEMUR_DATABASE", database_url)
    upgrade = migrations.command.upgrade
    with monkeypatch.context() as older:
        older.setattr(migrations.command, "upgrade", lambda config, _: upgrade(config, "0005"))
        assert demur("ledger", "public-key").code == 0
    assert "the schema public_demur_schema_0005" in demur("ledger", "verify").err
    copied = "SELECT version_num FROM public_demur_schema_0005.alembic_version"
    assert execute(database_url, copied) == [("0005",)]
    demur("assess", ALERTS)
    assert demur("ledger", "erase", "--older-than", "0.000001s").code == 0
    assert execute(database_url, "SELECT 1 FROM pg_namespace WHERE nspname ~ 'demur'") == []


# Result files


@pytest.mark.parametrize("flag", ["--csv", "--ocsf", "--receipts", "--incidents"])
def test_a_failed_run_spares_an_existing_file(demur, flag):
    Path("keep").write_text("precious\n")
    assert demur("assess", "nosuch.jsonl", flag, "keep").code == 2
    assert demur("assess", ALERTS, "--policy", "nosuch.cedar", flag, "keep").code == 2
    assert (Path("keep").read_text(), sorted(map(str, Path().iterdir()))) == ("precious\n", ["keep"])
    assert demur("assess", ALERTS, flag, "keep").code == 0
    assert ("precious" in Path("keep").read_text(), sorted(map(str, Path().iterdir()))) == (False, ["keep"])


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_sheet_that_people_have_added_to_is_never_replaced(demur, separator, encoding):
    assert (
        demur("assess", ALERTS, "--csv", "a.csv").code == demur("assess", ALERTS, "--csv", "a.csv").code == 0
    )
    header = next(csv.reader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    edited = f"Week 47\r\n{separator.join([*header, 'Verdict'])}\r\n".encode(encoding)
    Path("a.csv").write_bytes(edited)
    run = demur("assess", ALERTS, "--csv", "a.csv")
    assert (run.code, "'Verdict'" in run.err, Path("a.csv").read_bytes()) == (2, True, edited)


def test_a_link_is_followed_and_a_shared_file_stays_shared(demur):
    Path("real").touch(0o640)
    Path("link").symlink_to("real")
    assert demur("assess", ALERTS, "--ocsf", "link", "--csv", os.devnull).code == 0
    assert (Path("link").is_symlink(), mode("real"), Path("real").stat().st_size > 0) == (True, 0o640, True)


def test_files_that_hold_evidence_are_private(demur):
    names = ["csv", "ocsf", "receipts", "incidents", "sarif", "markdown"]
    Path("csv").touch(0o644)
    assert demur("assess", ALERTS, *(f"--{name}={name}" for name in names)).code == 0
    assert demur("fit", EXAMPLES / "routine.jsonl", "--out", "judge").code == 0
    assert {mode(name) for name in [*names, "judge/judge.msgpack"]} == {0o600}


def test_a_labelled_history_is_private(demur, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"bq")))
    demur("label", ALERTS, "--draft-policy", "draft.cedar")
    assert mode("history.jsonl") == mode("draft.cedar") == 0o600


@pytest.mark.parametrize(
    ("pattern", "open_mode"), [(".", 0o777), ("keys/*.jwk", 0o644), ("ledger.db", 0o644)]
)
def test_doctor_finds_a_home_that_is_open_to_others(demur, home, pattern, open_mode):
    demur("keys", "new", "Ann")
    home.chmod(0o755)
    assert demur("doctor").code == 0
    path = home if pattern == "." else next(home.glob(pattern))
    path.chmod(open_mode)
    run = demur("doctor")
    assert (run.code, bool(re.search(f"problem +home: .*{re.escape(str(path))}", run.out))) == (1, True)


@pytest.mark.parametrize("kind", ["alert", "action"])
def test_a_run_with_no_records_fails(demur, kind):
    Path("empty").write_text("\n")
    Path("one").write_text(json.dumps({"command": "ls"}))
    assert demur("assess", "empty", "--kind", kind, "--fail-on", "review").code == 2
    assert demur("assess", "empty", "one", "--kind", kind).code == 0
