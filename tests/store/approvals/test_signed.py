import base64
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import typer
from typer.testing import CliRunner

from demur.cli.approvals import approve, keys
from demur.core.approval import Scope
from demur.core.arbiter import arbitrate
from demur.core.assessment import Configuration
from demur.core.decision import DecisionInputs, PolicyResult
from demur.core.errors import ConfigurationError, DemurError
from demur.store import signing
from demur.store.approvals import load_approvals
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import PURPOSE, ApprovalStore, Grant
from demur.store.ledger import Ledger
from tests.store.approvals.helpers import DURING, alert, decide, permits

WINDOW = "approve --source 10.0.0.5 --target web-1 --from 2026-03-14T09:00Z --expires 8h"

app = typer.Typer()
app.add_typer(keys.app, name="keys")
app.command()(approve.approve)
app.command()(approve.revoke)


def demur(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def grant():
    return Grant(scope=Scope(targets=("web-1",)), not_after=DURING + timedelta(hours=1))


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return demur("keys new ana")


def test_a_running_gate_sees_an_approval_and_then_its_revocation(home, key):
    approvals = load_approvals([], home)
    approval_id = demur(f"{WINDOW} --reason 'quarterly scan'")
    approvals.refresh()
    approval = decide(approvals, alert()).approval
    assert (approval.id, approval.approver, approval.reason) == (approval_id, "ana", "quarterly scan")
    assert not permits(approvals, alert(source="10.0.0.6"))
    assert not permits(approvals, alert(time=DURING + timedelta(hours=7)))

    demur(f"revoke {approval_id}")
    approvals.refresh()
    assert not permits(approvals, alert())
    assert approvals.notices == []  # Or every start would repeat it.


def test_an_exact_case_expires_by_the_clock_and_is_used_once(home, key):
    approval_id = demur(f"approve --case {alert().digest} --expires 1h --once")
    approvals = load_approvals([], home)
    assert permits(approvals, alert())
    assert not permits(approvals, alert(text="GET /other"))
    assert not permits(approvals, alert(), now=datetime.now(UTC) + timedelta(hours=1))
    assert not permits(approvals, alert(), spent=(approval_id,))


def test_a_held_case_is_approved_by_its_assessment_id(home, key):
    inputs = DecisionInputs(case=alert(), now=DURING, policy_result=PolicyResult())
    with Ledger(home) as ledger, ledger.transaction() as transaction:
        [held] = transaction.append(Configuration(demur="0", policy=""), [(inputs, arbitrate(inputs))])
    with pytest.raises(DemurError, match=held.id):
        demur(f"approve --case {held.case_id} --expires 1h")
    demur(f"approve --case {held.id} --expires 1h")
    assert permits(load_approvals([], home), alert())
    assert not permits(load_approvals([], home), alert(text="GET /other"))


def test_where_narrows(home, key):
    demur(f"{WINDOW} --where full_log=a=b")
    assert permits(load_approvals([], home), alert(text="a=b"))
    assert not permits(load_approvals([], home), alert())


def test_rotation_keeps_earlier_approvals_and_revoking_the_key_voids_them(home, key):
    old_key = Keyring(home).signing_key()
    demur(WINDOW)
    approvals = load_approvals([], home)
    successor = demur("keys rotate")
    assert [line.split()[:2] for line in demur("keys list").splitlines()] == [
        [key, "retired"],
        [successor, "active"],
    ]
    demur(WINDOW.replace("web-1", "web-2"))
    ApprovalStore(home).add(grant(), old_key)
    approvals.refresh()
    assert permits(approvals, alert())
    assert not permits(approvals, alert(source="10.9.9.9"))
    assert "retired" in approvals.notices[0]

    demur(f"keys revoke {key}")
    approvals.refresh()
    assert not permits(approvals, alert())
    assert permits(approvals, alert(target="web-2"))


def test_a_key_kept_on_another_machine(tmp_path, key, monkeypatch):
    demur("keys new bo --key bo.jwk")
    demur(f"{WINDOW} --key bo.jwk --out tokens.txt")
    demur(f"{WINDOW} --key bo.jwk --out tokens.txt")
    (tmp_path / "bo.pub").write_text(demur("keys export bo"))
    assert '"d"' not in (tmp_path / "bo.pub").read_text() + demur("keys export --key bo.jwk")
    assert (tmp_path / "bo.jwk").stat().st_mode & 0o077 == 0

    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "gate"))
    approvals = load_approvals([tmp_path / "tokens.txt"], tmp_path / "gate")
    assert not permits(approvals, alert())
    assert ["not trusted" in notice for notice in approvals.notices] == [True, True]
    trusted = demur("keys trust bo.pub --owner 'Red team'")
    approvals.refresh()
    assert decide(approvals, alert()).approval.approver == "Red team"

    demur(f"keys revoke {trusted}")
    with pytest.raises(ConfigurationError, match="revoked"):
        demur("keys trust bo.pub --owner 'Red team'")


def test_altered_tokens_approve_nothing(tmp_path, home, key):
    def encoded(content):
        return base64.urlsafe_b64encode(content).decode().rstrip("=")

    signer = Keyring(home).signing_key()
    header, payload, signature = grant().sign(signer).split(".")
    content = msgspec.json.encode(grant())
    unsigned = encoded(msgspec.json.encode({"alg": "none", "typ": PURPOSE, "kid": signer.thumbprint()}))
    tokens = [
        f"{header}.{encoded(content)}.{signature}",
        f"{header}.{payload}.",
        f"{unsigned}.{payload}.",
        f"{header}.{payload}",
        "\N{SNOWMAN}",
        grant().sign(signing.new_key()),
        signing.sign(content, signer, "demur-checkpoint"),
        signing.sign(content.replace(b'"targets"', b'"ports":[80],"targets"'), signer, PURPOSE),
        signing.sign(content.replace(b'"format":1', b'"format":2'), signer, PURPOSE),
    ]
    (tmp_path / "t.jws").write_text("\n".join(tokens), encoding="utf-8")
    approvals = load_approvals([tmp_path / "t.jws"], home)
    assert approvals.approvals_for(alert()) == []
    assert len(approvals.notices) == len(tokens)
    assert "upgrade demur" in approvals.notices[-1]


def test_the_ledger_key_never_approves(home, key):
    demur(WINDOW)
    ledger_key = shutil.copy(home / "keys" / f"{key}.jwk", home / "keys" / "ledger.jwk")
    assert not permits(load_approvals([], home), alert())
    for command in (f"keys trust {ledger_key} --owner ana", f"{WINDOW} --key {ledger_key} --out t.jws"):
        with pytest.raises(ConfigurationError, match="ledger's key"):
            demur(command)


def test_a_damaged_revocation_stops_all_approvals(home, key):
    demur(f"revoke {demur(WINDOW)}")
    next((home / "revocations").iterdir()).write_text("")
    with pytest.raises(ConfigurationError, match="revocations"):
        load_approvals([], home)


def test_approving_without_a_key_says_how_to_make_one():
    with pytest.raises(ConfigurationError, match="demur keys new"):
        demur(WINDOW)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--expires 1h", "say what"),
        ("--where a=b --expires 1h", "say what"),
        ("--rule 1", "say when"),
        ("--rule 1 --expires 1h --until 2099-01-01T00:00Z", "say when"),
        ("--rule 1 --until 2020-01-01T00:00Z", "must end after"),
        ("--rule 1 --until 2099-01-01T00:00", "no time zone"),
        ("--rule 1 --expires 999999w", "too far"),
        ("--rule 1 --source '' --expires 1h", "names no host"),
        ("--rule 1 --case '' --expires 1h", "--case takes"),
        ("--rule 1 --where a --expires 1h", "FIELD=VALUE"),
        ("--case sha256:abc --expires 1h", "64"),
        ("--case 0123456789abcdef --expires 1h", "no ledger"),
    ],
)
def test_unclear_requests_sign_nothing(home, key, options, cause):
    with pytest.raises(DemurError, match=cause):
        demur(f"approve {options}")
    assert ApprovalStore(home).token_files() == []


def test_no_command_overwrites_a_key(tmp_path, key):
    demur("keys new bo --key bo.jwk")
    before = (tmp_path / "bo.jwk").read_bytes()
    for command in ("keys new cy --key bo.jwk", "keys rotate bo --key bo.jwk", f"{WINDOW} --out bo.jwk"):
        with pytest.raises(DemurError, match=r"bo\.jwk"):
            demur(command)
    assert (tmp_path / "bo.jwk").read_bytes() == before
