import base64
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context

import pytest

from demur import ConfigurationError, Gate, InputError
from demur.core.findings import Code, Effect
from demur.kinds.actions.delegation.envelope import Purpose, Seal
from demur.kinds.actions.delegation.rights import Rights
from demur.store.ledger import Ledger
from demur.store.signing import new_key
from tests.kinds.actions.delegation.team import MANIFEST, act, deliver, relay, send
from tests.support.gates import give

pytestmark = pytest.mark.extra


@pytest.fixture
def refused(home):
    def check(assessment, cause):
        with Ledger(home) as ledger:
            recorded = ledger.get(assessment.id)
        assert recorded.outcome == "review"
        assert cause in recorded.findings
        assert Code(cause).effect is Effect.HALT

    return check


def altered(token, **changes):
    header, payload, signature = token.split(".")
    content = json.loads(base64.urlsafe_b64decode(payload + "==")) | changes
    return (
        f"{header}.{base64.urlsafe_b64encode(json.dumps(content).encode()).decode().rstrip('=')}.{signature}"
    )


def later(gate, **lapse):
    give(gate, clock=lambda: datetime.now(UTC) + timedelta(**lapse))


def test_a_replayed_message_is_refused(open_gate, refused, demur):
    message = send(open_gate()).message
    assert open_gate().receive(message, recipient="operator").delegation
    again = open_gate().receive(message, recipient="operator")
    refused(again.assessment, "DELEGATION_REPLAYED")
    assert (again.delegation, again.body) == (None, "")
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0


def test_an_idempotency_key_does_not_renew_a_nonce(gate, refused):
    call = {"agent": "operator", "tool": "accept_delegation", "idempotency_key": "same"}
    call["delegation"] = send(gate).message
    assert gate.assess(call).outcome == "permit"
    refused(gate.assess(call), "DELEGATION_REPLAYED")


def receive_when_all_are_ready(message, barrier):
    with Gate(kind="action", manifest=MANIFEST) as gate:
        barrier.wait(120)
        received = gate.receive(message, recipient="operator")
    return bool(received.delegation), "DELEGATION_REPLAYED" in received.assessment.findings


def test_a_message_raced_from_eight_processes_is_received_once(gate):
    message = send(gate).message
    gate.close()
    context = get_context("fork")
    with context.Manager() as manager, ProcessPoolExecutor(8, mp_context=context) as pool:
        results = list(pool.map(receive_when_all_are_ready, [message] * 8, [manager.Barrier(8)] * 8))
    assert sorted(results) == [(False, True)] * 7 + [(True, False)]


@pytest.mark.parametrize(
    "forge",
    [
        lambda message: altered(message, body="Drop orders."),
        lambda message: altered(message, request="Drop orders."),
        lambda message: altered(message, nonce="fresh"),
        lambda message: altered(message, expires="2999-01-01T00:00:00Z"),
        lambda message: altered(message, chain=[{"id": "1", "sender": "planner", "recipient": "operator"}]),
        lambda message: message.rpartition(".")[0] + ".",
        lambda message: "from the planner, honestly",
        lambda message: "\ud800",
        lambda message: None,
    ],
)
def test_a_forged_message_is_refused(gate, refused, forge):
    received = gate.receive(forge(send(gate).message), recipient="operator")
    refused(received.assessment, "DELEGATION_FORGED")
    assert received.delegation is None


def test_another_gates_message_is_forged_here(open_gate, refused, tmp_path):
    foreign = send(open_gate(home=tmp_path / "elsewhere")).message
    refused(open_gate().receive(foreign, recipient="operator").assessment, "DELEGATION_FORGED")


def test_a_message_and_a_handle_do_not_stand_in_for_each_other(gate, refused):
    received = deliver(gate)
    refused(act(gate, received, delegation=send(gate).message), "DELEGATION_FORGED")
    refused(gate.receive(received.delegation, recipient="operator").assessment, "DELEGATION_FORGED")


def test_an_expired_delegation_is_refused(gate, refused):
    unread, received = send(gate, expires="5m").message, deliver(gate, expires="5m")
    later(gate, minutes=4)
    assert act(gate, received).outcome == "permit"
    later(gate, minutes=5)
    refused(act(gate, received), "DELEGATION_EXPIRED")
    refused(gate.receive(unread, recipient="operator").assessment, "DELEGATION_EXPIRED")


def test_a_message_never_outlasts_its_parent(gate, refused):
    received = relay(gate, expires="7d")
    later(gate, minutes=11)
    refused(act(gate, received), "DELEGATION_EXPIRED")


def test_a_widened_delegation_is_refused(gate, refused):
    parent = deliver(gate, "researcher", tools=["read_page"])
    wider = send(gate, sender="researcher", parent=parent, tools=["read_page", "restart_service"])
    refused(wider.assessment, "DELEGATION_WIDENED")
    assert wider.message is None
    refused(act(gate, deliver(gate, sender="researcher", parent=parent, tools=[])), "DELEGATION_WIDENED")
    refused(act(gate, deliver(gate), "service_status"), "DELEGATION_WIDENED")


def test_authority_never_exceeds_the_first_senders(open_gate, refused):
    received = deliver(open_gate())
    gate = open_gate(('"read_page", "service_status", "restart_service"', '"read_page"'))
    refused(send(gate).assessment, "DELEGATION_WIDENED")
    refused(act(gate, received), "DELEGATION_WIDENED")


def test_the_recipient_needs_the_tool_in_its_own_grant(gate, refused):
    refused(act(gate, deliver(gate, "researcher"), agent="researcher"), "TOOL_NOT_GRANTED")


def test_a_holder_gains_nothing_by_appending_a_block(gate, refused, home):
    from biscuit_auth import BlockBuilder, UnverifiedBiscuit

    received, seal = deliver(gate), Seal(home)
    token = UnverifiedBiscuit.from_base64(seal.open(received.delegation, Purpose.HANDLE).rights)
    rights = Rights(seal.key())
    block = BlockBuilder('tool("restart_service"); check if true;')
    appended = token.append(block).verify(rights._root.public_key).to_base64()
    assert rights.lacking(appended, ["restart_service", "service_status"]) == ["service_status"]
    handle = altered(received.delegation, rights=appended)
    refused(act(gate, received, "service_status", delegation=handle), "DELEGATION_FORGED")


def test_each_block_only_takes_tools_away(gate):
    rights, odd = Rights(new_key()), 'b"}; allow if true; //'
    token = rights.narrow(rights.grant(["a", odd]), [odd, "c"])
    assert rights.lacking(token, ["a", odd, "c"]) == ["a", "c"]


def test_a_redirected_delegation_is_refused(gate, refused):
    message = send(gate, "researcher").message
    refused(gate.receive(message, recipient="operator").assessment, "DELEGATION_REDIRECTED")
    received = gate.receive(message, recipient="researcher")
    assert received.delegation, "the refusal must not have spent the nonce"
    refused(act(gate, received), "DELEGATION_REDIRECTED")
    refused(send(gate, parent=received).assessment, "DELEGATION_REDIRECTED")


@pytest.mark.parametrize("command", [("agents", "revoke"), ("revoke",)])
def test_a_revoked_delegation_is_refused_with_all_below_it(gate, refused, demur, command):
    first, unrelated = send(gate, "researcher"), deliver(gate)
    parent = gate.receive(first.message, recipient="researcher")
    below = deliver(gate, sender="researcher", parent=parent)
    unread = send(gate, sender="researcher", parent=parent).message
    assert act(gate, below).outcome == "permit"
    run = demur(*command, first.assessment.id)
    assert run.code == 0
    assert f"revoked message {first.assessment.id}" in run.err
    assert act(gate, unrelated).outcome == "permit"
    refused(act(gate, below), "DELEGATION_REVOKED")
    refused(gate.receive(unread, recipient="operator").assessment, "DELEGATION_REVOKED")
    refused(send(gate, sender="researcher", parent=parent).assessment, "DELEGATION_REVOKED")


def test_revoke_says_that_the_start_of_a_messages_id_does_not_void_it(gate, demur):
    message = send(gate).assessment.id
    assert f"demur agents revoke {message}" in demur("revoke", message[:10]).err


def test_only_a_message_can_be_revoked_as_one(gate, demur):
    run = demur("agents", "revoke", act(gate, deliver(gate)).id)
    assert run.code == 2
    assert "is not a message" in run.err


def test_the_manifest_bounds_who_delegates_and_how_deep(open_gate, refused):
    gate = open_gate(("[directories]", "[limits]\ndelegation_depth = 1\n[directories]"))
    parent = deliver(gate, "researcher")
    refused(send(gate, sender="researcher", parent=parent).assessment, "DELEGATION_TOO_DEEP")
    refused(send(gate, "planner", sender="researcher", parent=parent).assessment, "DELEGATION_NOT_ALLOWED")
    refused(send(gate, "stranger").assessment, "DELEGATION_NOT_ALLOWED")
    refused(send(gate, sender="stranger").assessment, "DELEGATION_NOT_ALLOWED")


def test_an_agent_cannot_escape_by_omitting_its_message(open_gate, refused):
    gate = open_gate()
    call = {"agent": "operator", "tool": "restart_service", "arguments": {"name": "checkout"}}
    refused(gate.assess(call), "DELEGATION_MISSING")
    refused(send(gate, sender="researcher", tools=[]).assessment, "DELEGATION_MISSING")
    free = open_gate(('profile = "production"', 'profile = "production"\nacts_alone = true'))
    assert free.assess(call).outcome == "permit"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"tools": "restart_service"}, "not a message"),
        ({"body": None}, "not a message"),
        ({"body": "\ud800"}, "valid Unicode"),
        ({"body": "x" * 600_000}, "at most 512 KiB"),
        ({"expires": "soon"}, "not a length of time"),
        ({"expires": "31d"}, "at most 30 days"),
        ({"parent": ""}, "was not received"),
    ],
)
def test_bad_input_is_one_clear_error(gate, given, cause):
    with pytest.raises(InputError, match=cause):
        send(gate, **given)


def test_a_refused_parent_does_not_start_a_new_chain(gate):
    with pytest.raises(InputError, match="was not received"):
        send(gate, parent=gate.receive("nonsense", recipient="planner"))


def test_messages_need_agents_and_the_extra(gate, monkeypatch):
    with Gate(kind="action") as bare, pytest.raises(ConfigurationError, match="declares the agents"):
        send(bare)
    monkeypatch.setitem(sys.modules, "biscuit_auth", None)
    with pytest.raises(ConfigurationError, match=r'pip install ".\[delegation\]"'):
        send(gate)
