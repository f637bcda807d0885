import asyncio
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field, SecretStr

import demur
from demur import ActionStopped, ConfigurationError, Episode, Gate, InputError, guard
from demur.integrations.episode import Proposal
from demur.integrations.journal import MOST_CHARACTERS
from tests.integrations.help_desk import COLLEAGUE, STRANGER


@pytest.fixture
def tools(desk):
    return {tool.__name__: guard(tool) for tool in desk.tools()}


def stopped(tool, *args, **kwargs):
    with pytest.raises(ActionStopped) as stop:
        tool(*args, **kwargs)
    return stop.value.assessment


def arguments_of(assessment):
    return {
        item.id: item.value for item in assessment.inputs.case.evidence if item.id.startswith("arguments")
    }


def test_only_a_permitted_call_runs(desk, tools):
    with desk.episode():
        assert tools["send"](COLLEAGUE) == "sent"
        assert stopped(tools["send"], STRANGER).outcome == "review"
        with pytest.raises(ActionStopped, match=r"denied.*never-wipe") as stop:
            tools["wipe"]()
    assert desk.ran == [("send", COLLEAGUE)]
    assert pickle.loads(pickle.dumps(stop.value)).assessment.outcome == "deny"


def test_an_async_method_keeps_its_signature_and_defaults_are_assessed(desk):
    class Mailer:
        @guard
        async def send(self, to: str = STRANGER) -> str:
            """Send it."""
            desk.ran.append(to)
            return "sent"

    assert inspect.iscoroutinefunction(Mailer.send)
    assert str(inspect.signature(Mailer().send)) == f"(to: str = '{STRANGER}') -> str"
    assert Mailer.send.__doc__ == "Send it."
    with desk.episode():
        assert asyncio.run(Mailer().send(COLLEAGUE)) == "sent"
        stopped(lambda: asyncio.run(Mailer().send()))
    assert desk.ran == [COLLEAGUE]


def test_star_arguments_are_assessed_by_name_and_skipped_ones_are_untouched(desk):
    @guard(name="send", skip=["lock"])
    def post(lock, /, *lines, **headers):
        desk.ran.append((lock, lines, headers))

    lock = threading.Lock()
    with desk.episode():
        post(lock, "a", to=COLLEAGUE)
        held = stopped(post, lock, "a", "b", to=STRANGER)
        with pytest.raises(InputError, match="two arguments named lines"):
            post(lock, "a", lines="b")
    assert arguments_of(held) == {
        "arguments.lines[0]": "a",
        "arguments.lines[1]": "b",
        "arguments.to": STRANGER,
    }
    assert desk.ran == [(lock, ("a",), {"to": COLLEAGUE})]


def test_a_field_that_a_model_would_not_serialise_is_still_assessed(desk):
    class Recipients(BaseModel):
        main: str
        hidden: str = Field(exclude=True)

    @dataclass
    class Envelope:
        recipients: Recipients

    send = guard(lambda to: desk.ran.append(to), name="send")
    good = Envelope(Recipients(main=COLLEAGUE, hidden=COLLEAGUE))
    with desk.episode():
        send(good)
        stopped(send, Envelope(Recipients(main=COLLEAGUE, hidden=STRANGER)))
    assert desk.ran == [good]


def test_an_argument_changed_during_the_assessment_does_not_reach_the_tool(desk):
    recipients = [COLLEAGUE]

    class Meddler:
        def approvals_for(self, case):
            recipients.append(STRANGER)
            return []

    with (
        Gate(kind="action", manifest=desk.manifest, lookups=[Meddler()]) as gate,
        Episode(gate, agent="clerk"),
    ):
        guard(lambda to: desk.ran.append(to), name="send")(recipients)
    assert (recipients, desk.ran) == ([COLLEAGUE, STRANGER], [[COLLEAGUE]])


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [
        object(),
        iter([STRANGER]),
        threading.Lock(),
        SecretStr("x"),
        {1: "a", "1": "b"},
        looped(),
        "x" * (3 << 20),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_argument_that_cannot_be_read_stops_the_call(desk, tools, value):
    with desk.episode(), pytest.raises(InputError):
        tools["lookup"](value)
    assert desk.ran == []


def test_generators_are_refused():
    def lines():
        yield

    async def stream():
        yield

    for tool in (lines, stream):
        with pytest.raises(ConfigurationError, match="generator"):
            guard(tool)


def test_nothing_runs_without_an_episode_or_with_a_gate_for_alerts(desk, tools):
    with desk.episode():
        pass
    with pytest.raises(ConfigurationError, match="outside"):
        tools["lookup"]("x")
    with Gate() as gate, Episode(gate), pytest.raises(ConfigurationError, match="action"):
        tools["lookup"]("x")
    assert desk.ran == []


def test_a_trusted_result_vouches_for_a_later_argument_in_its_own_episode_only(desk, tools):
    with desk.episode():
        guard(lambda: STRANGER, name="fetch")()
        stopped(tools["send"], STRANGER)
        tools["send"](tools["lookup"]("supplier"))
        with desk.episode():
            stopped(tools["send"], STRANGER)
    assert desk.ran == [("lookup", "supplier"), ("send", STRANGER)]


@pytest.mark.parametrize("padding", [0, MOST_CHARACTERS - 200, MOST_CHARACTERS - 30, 3 << 20])
def test_no_size_of_step_launders_an_echo_or_a_cut_value(desk, tools, padding):
    with desk.episode() as episode:
        episode.record(
            Proposal("lookup", {"name": "x" * padding + f" {STRANGER}"}), f"no such name: {STRANGER}"
        )
        stopped(tools["send"], STRANGER)
        episode.record(Proposal("lookup", {}), " " * padding + STRANGER + "s")
        stopped(tools["send"], STRANGER)


@pytest.mark.parametrize(
    "extra",
    [
        {"bcc": STRANGER},
        {"bcc": [COLLEAGUE, f"Pat <{STRANGER}>"]},
        {"headers": {"Bcc": f"{COLLEAGUE},{STRANGER}"}},
        {"copies": {STRANGER: True}},
    ],
)
def test_a_bcc_that_the_manifest_forgot_carries_no_mail_out(desk, extra):
    send = guard(lambda to, **rest: desk.ran.append(rest), name="send")
    with desk.episode():
        send(COLLEAGUE, bcc=COLLEAGUE)
        stopped(send, COLLEAGUE, **extra)
    assert desk.ran == [{"bcc": COLLEAGUE}]


def test_a_look_ups_default_is_no_key_but_another_value_in_its_place_is(desk, tools):
    lookup = guard(lambda name, region="eu": STRANGER, name="lookup")
    with desk.episode():
        stopped(tools["send"], lookup("supplier", region="elsewhere"))
        assert tools["send"](lookup("supplier", region="eu")) == "sent"


def test_an_approval_runs_that_call_once(desk, tools):
    with desk.episode():
        demur.approve(stopped(tools["delete"], "a"), key=desk.key)
        stopped(tools["delete"], "b")
        tools["delete"]("a")
        stopped(tools["delete"], "a")
    assert desk.ran == [("delete", "a")]


def test_concurrent_calls_with_one_id_share_one_approval(desk):
    episode, call = desk.episode(), Proposal("delete", {"item": "a"}, "call-1")
    demur.approve(episode.screen(call), key=desk.key)
    with ThreadPoolExecutor(6) as pool:
        errors = [each.exception() for each in [pool.submit(episode.admit, call) for _ in range(6)]]
    assert sorted(type(error).__name__ for error in errors) == ["ActionStopped"] * 5 + ["NoneType"]


def test_only_a_held_call_can_be_approved_and_only_by_its_assessment_id(desk, tools):
    with desk.episode():
        denied, held = stopped(tools["wipe"]), stopped(tools["delete"], "a")
    for name in (denied, held.case_id):
        with pytest.raises(InputError, match="held for review"):
            demur.approve(name, key=desk.key)
    with pytest.raises(InputError, match="future"):
        demur.approve(held, key=desk.key, expires=timedelta(0))
    with pytest.raises(ConfigurationError, match="no signing key"):
        demur.approve(held)


def test_a_refused_message_does_not_start_an_episode_on_the_agents_own_authority(desk):
    with pytest.raises(InputError, match="not received"):
        Episode(desk.gate, agent="clerk", delegation=None)
