"""Whatever a release stored opens whole. make.py saved each folder here, which must never be edited."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from demur.judges.heads.stored import Head
from demur.kinds.alerts.labelling.verdicts import Verdicts
from demur.lab import agent_models
from demur.lab.cascade import study
from demur.lab.journal import Journal
from demur.lab.results import read_results
from demur.lab.trials import Runner
from demur.server.tokens import Tokens
from demur.store.ledger import Ledger

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/checkpoint.jws"))
WITHOUT_ROUTINES = ("0.1.0", "0.2.0")
ACTIONS = ["--kind", "action", "--manifest", "manifest.toml"]


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path, home, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    shutil.move("test-only-home", home)
    return request.param.name


@pytest.fixture
def upgraded(release, either_database, demur, home):
    if either_database == "postgres":
        assert demur("ledger", "restore", home / "ledger.db").code == 0


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def holds(new, old):
    """Fields may have been added, and no others changed."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def gist(assessment):
    return [assessment[name] for name in ("case_id", "outcome", "status", "findings")]


def test_the_ledger_verifies_against_its_checkpoint_and_replays(demur, upgraded):
    [report] = demur(
        "ledger", "verify", "--checkpoint", "checkpoint.jws", "--key", "ledger.pub.jwk", "--json"
    ).json
    assert (report["intact"], report["entries"]) == (True, report["checkpoint_entries"])
    assert demur("ledger", "replay").out == f"Replayed {len(lines('assessments.jsonl'))}; 0 differed.\n"


def test_every_assessment_reads_as_it_was_printed(demur, upgraded):
    for printed in lines("assessments.jsonl"):
        assert holds(demur("explain", printed["assessment_id"], "--json").json[0], printed)
        assert demur("explain", printed["assessment_id"]).code == 0


def test_the_judge_decides_as_it_did_unless_it_knows_no_routines(demur, release):
    again = demur("assess", "alerts.jsonl", "--history", "judge", "--json")
    if release not in WITHOUT_ROUTINES:
        before = lines("assessments.jsonl")[: len(lines("alerts.jsonl"))]
        assert list(map(gist, again.json)) == list(map(gist, before))
        assert {each["status"] for each in again.json} == {"cleared", "approved", "objected"}
        return
    assert {each["status"] for each in again.json} == {"approved", "objected"}
    assert all("REFIT_NEEDED" in each["findings"] for each in again.json)
    assert "run `demur fit` again" in again.err


@pytest.mark.parametrize("release", [HERE / each for each in WITHOUT_ROUTINES], indirect=True)
def test_the_precedent_judge_alone_gives_the_same_verdicts(demur):
    again = demur("assess", "alerts.jsonl", "--history", "judge", "--new-rules", "judge", "--json")
    before = [gist(each) for each in lines("assessments.jsonl")[: len(lines("alerts.jsonl"))]]
    for *_, findings in before:
        findings[:] = [code for code in findings if code != "NEW_RULE"]
    assert list(map(gist, again.json)) == before
    assert {each["status"] for each in again.json} == {"cleared", "approved", "objected"}


def test_without_its_revocation_an_approval_would_count(demur, home):
    def approved():
        return [each["status"] for each in demur("assess", "alerts.jsonl", "--json").json].count("approved")

    before = approved()
    shutil.rmtree(home / "revocations")
    assert approved() > before


def test_spends_and_activity_are_remembered(demur, upgraded):
    _, spent, unspent = lines("calls.jsonl")
    new_tool = unspent | {"tool": "find_contact", "arguments": {}}
    calls = [each | {"idempotency_key": f"new {n}"} for n, each in enumerate([spent, unspent, new_tool])]
    Path("new.jsonl").write_text("\n".join(map(json.dumps, calls)))
    reused, first_use, unusual = demur("assess", "new.jsonl", *ACTIONS, "--json").json
    assert (reused["outcome"], first_use["status"]) == ("review", "approved")
    assert ["UNUSUAL_TOOL" in each["findings"] for each in (reused, unusual)] == [False, True]
    assert demur("ledger", "verify").code == 0


def test_its_permits_are_indexed(demur, home, upgraded):
    with Ledger(home) as ledger, ledger.permits() as permits:
        for each in lines("assessments.jsonl"):
            found = [permit.id for permit in permits(each["case_id"].upper())]
            assert (each["assessment_id"] in found) == (each["outcome"] == "permit")


def test_the_keys_still_sign(demur):
    held = next(each for each in lines("assessments.jsonl") if each["outcome"] == "review")
    assert (
        demur(
            "approve", "--case", held["assessment_id"], "--from", "2026-01-01T00:00Z", "--expires", "9999w"
        ).code
        == 0
    )
    again = {each["case_id"]: each for each in demur("assess", "alerts.jsonl", "--json").json}
    assert again[held["case_id"]]["status"] == "approved"
    demur("ledger", "checkpoint", "--out", "new.jws")
    assert demur("ledger", "verify", "--checkpoint", "new.jws", "--key", "ledger.pub.jwk").code == 0


def test_the_receipts_verify(demur):
    receipts = demur("ledger", "receipt", "receipts.jws", "--key", "ledger.pub.jwk", "--json")
    alerts = lines("assessments.jsonl")[: len(lines("alerts.jsonl"))]
    assert (receipts.code, [each["assessment"] for each in receipts.json]) == (0, alerts)


def test_the_bearer_token_is_accepted(home):
    token = Tokens(home).authenticate(Path("test-only.token").read_text().strip())
    assert (token.name, token.role, token.formats) == ("test-only", "submit", ("wazuh",))


def test_the_fitted_decision_models_open():
    saved = list(HERE.glob("*/decision"))
    assert saved
    for folder in saved:
        assert Head.load(folder).version == json.loads((folder / "decision.json").read_text())["digest"]


def test_the_labels_open():
    read = msgspec.json.encode(Verdicts(Path("labels.jsonl")).lines)
    assert holds(json.loads(read), lines("labels.jsonl"))


def test_the_lab_results_open(demur):
    folders = [path.parent for path in Path().glob("*/results.json")]
    assert Path("lab") in folders
    for folder in folders:
        read = msgspec.json.encode(read_results(folder))
        assert holds(json.loads(read), json.loads((folder / "results.json").read_text()))
        assert demur("lab", "compare", folder, folder).code == 0


def test_the_lab_trials_open():
    known = json.loads(msgspec.json.encode(Runner(Path("lab"))._known))
    assert holds(known, {each["key"]: each["reading"] for each in lines("lab/trials.jsonl")})


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("paradox/replies.jsonl", agent_models._Entry),
        ("cascade/replies.jsonl", agent_models._Entry),
        ("cascade/trials.jsonl", study._Record),
    ],
)
def test_the_lab_journals_open(name, form):
    saved = [path for release in RELEASES for path in release.glob(name)]
    assert saved
    for path in saved:
        read = Journal(Path(shutil.copy(path, ".")), form).recover()
        assert holds(json.loads(msgspec.json.encode(read)), lines(path))
