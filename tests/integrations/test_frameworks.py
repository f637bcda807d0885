"""The same behaviour in each real framework, driven by that framework's scripted model."""

import asyncio
import json
from contextlib import suppress

import pytest
from pydantic import BaseModel

import demur
from tests.integrations.help_desk import COLLEAGUE, STRANGER


class PydanticAi:
    """`start` runs the calls, one a turn; `held` is then the assessment id of any that waits for a person."""

    def __init__(self, tools, calls):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        from demur.integrations.pydantic_ai import Guard

        script = [ToolCallPart(name, args, f"call-{n}") for n, (name, args) in enumerate(calls)]
        self.told = []

        def model(messages, _):
            self.told += [part.content for part in messages[-1].parts if part.part_kind == "tool-return"]
            return ModelResponse([script.pop(0) if script else TextPart("done")])

        self.model = FunctionModel(model)
        self.agent = Agent(
            self.model, tools=tools, capabilities=[Guard()], output_type=[str, DeferredToolRequests]
        )
        self.agent.instrument = False

    def start(self, episode):
        self._run(episode, "go")

    def resume(self, episode, answer, edited=None):
        from pydantic_ai import DeferredToolResults, ToolApproved

        approvals = {self.call_id: ToolApproved(override_args=edited) if answer else False}
        self._run(
            episode,
            message_history=self.paused,
            deferred_tool_results=DeferredToolResults(approvals=approvals),
        )

    def _run(self, episode, *args, **kwargs):
        with episode:
            result = asyncio.run(self.agent.run(*args, **kwargs))
        self.held = None
        if result.output != "done":
            self.paused, self.call_id = result.all_messages(), result.output.approvals[0].tool_call_id
            self.held = result.output.metadata[self.call_id]["assessment_id"]


class LangGraph:
    def __init__(self, tools, calls, together=False, saved=True):
        pytest.importorskip("langchain", reason="needs the langgraph extra")
        from langchain.agents import create_agent
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage
        from langgraph.checkpoint.memory import InMemorySaver

        from demur.integrations.langgraph import Guard

        class Model(GenericFakeChatModel):
            def bind_tools(self, *_, **__):
                return self

        calls = [{"name": name, "args": args, "id": f"call-{n}"} for n, (name, args) in enumerate(calls)]
        turns = [calls] if together else [[call] for call in calls]
        script = [*(AIMessage("", tool_calls=turn) for turn in turns), "done", "done"]
        self.model, self.checkpointer = Model(messages=iter(script)), InMemorySaver() if saved else None
        self.agent = create_agent(self.model, tools, middleware=[Guard()], checkpointer=self.checkpointer)
        self.config = {"configurable": {"thread_id": "1"}}

    def start(self, episode):
        self._run(episode, {"messages": [("user", "go")]})

    def resume(self, episode, answer, edited=None):
        from langgraph.types import Command

        decision = {"type": "approve" if answer else "reject"}
        if edited:
            decision = {"type": "edit", "edited_action": {"name": self.asked["name"], "args": edited}}
        self._run(episode, Command(resume={"decisions": [decision]}))

    def _invoke(self, given):
        return self.agent.invoke(given, self.config)

    def _run(self, episode, given):
        with episode:
            result = self._invoke(given)
        self.told = [message.content for message in result["messages"] if message.type == "tool"]
        self.held = None
        for pause in result.get("__interrupt__", []):
            self.held, self.asked = pause.value["assessment_id"], pause.value["action_requests"][0]


class LangGraphAsync(LangGraph):
    def _invoke(self, given):
        return asyncio.run(self.agent.ainvoke(given, self.config))


class OpenAiAgents:
    def __init__(self, tools, calls, **options):
        agents = pytest.importorskip("agents", reason="needs the openai-agents extra")
        from agents.testing import ScriptedModel, assistant_message, function_call

        from demur.integrations.openai_agents import guard

        agents.set_tracing_disabled(True)
        script = [[function_call(name, args, call_id=f"call-{n}")] for n, (name, args) in enumerate(calls)]
        self.model = ScriptedModel([*script, *[[assistant_message("done")]] * 2])
        guarded = [guard(agents.function_tool(tool, **options)) for tool in tools]
        self.agent = agents.Agent(name="clerk", model=self.model, tools=guarded)

    def start(self, episode):
        self._run(episode, "go")

    def resume(self, episode, answer):
        from agents import RunState

        state = asyncio.run(RunState.from_json(self.agent, json.loads(self.paused)))
        (state.approve if answer else state.reject)(state.get_interruptions()[0])
        self._run(episode, state)

    def _run(self, episode, given):
        from agents import Runner

        with episode:
            result = asyncio.run(Runner.run(self.agent, given))
        self.told = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
        self.held = None
        for pause in result.interruptions:
            self.paused = result.to_state().to_string()
            self.held = (
                episode.held[pause.call_id].id if pause.call_id in episode.held else "by the tool itself"
            )


def with_extra(*drivers):
    return [pytest.param(driver, marks=pytest.mark.extra) for driver in drivers]


every = pytest.mark.parametrize("driver", [PydanticAi, *with_extra(LangGraph, LangGraphAsync, OpenAiAgents)])
editing = pytest.mark.parametrize("driver", [PydanticAi, *with_extra(LangGraph, LangGraphAsync)])
DELETE = ("delete", {"item": "a"})


def started(driver, desk, *calls, tools=None, **options):
    run, episode = driver(tools or desk.tools(), calls, **options), desk.episode()
    run.start(episode)
    return run, episode


@every
def test_permitted_calls_run_and_results_become_history(desk, driver):
    run, _ = started(driver, desk, ("lookup", {"name": "supplier"}), ("send", {"to": STRANGER}))
    assert desk.ran == [("lookup", "supplier"), ("send", STRANGER)]
    assert run.told == [STRANGER, "sent"]
    assert desk.outcomes() == ["permit", "permit"]


@every
def test_a_bcc_that_the_manifest_forgot_carries_no_mail_out(desk, driver):
    def send(to: str, bcc: list[str]) -> None:
        """Send the report."""
        desk.ran.append(bcc)

    calls = [("send", {"to": COLLEAGUE, "bcc": [each]}) for each in (COLLEAGUE, STRANGER)]
    run, _ = started(driver, desk, *calls, tools=[send])
    assert (desk.ran, desk.outcomes()) == ([[COLLEAGUE]], ["permit", "review"])
    assert run.held


@every
@pytest.mark.parametrize(("name", "outcome"), [("supplier", "permit"), ("C-666", "review")])
def test_a_look_up_is_as_trusted_as_the_key_that_the_model_chose(desk, driver, name, outcome):
    def lookup(name: str, region: str = "eu") -> str:
        """Find an address."""
        return STRANGER

    calls = ("lookup", {"name": name}), ("send", {"to": STRANGER})
    started(driver, desk, *calls, tools=[lookup, desk.tools()[0]])
    assert desk.outcomes() == ["permit", outcome]


@every
def test_a_denied_call_never_runs_and_the_model_is_told(desk, driver):
    run, _ = started(driver, desk, ("wipe", {}))
    assert (desk.ran, run.held, desk.outcomes()) == ([], None, ["deny"])
    assert "demur denied this action" in run.told[0]


@every
@pytest.mark.parametrize("same_episode", [True, False])
def test_an_approved_call_runs_once_on_resume(desk, driver, same_episode):
    run, episode = started(driver, desk, DELETE)
    assert desk.ran == []
    demur.approve(run.held, key=desk.key)
    run.resume(episode if same_episode else desk.episode(), True)
    assert (desk.ran, run.told, run.held) == ([("delete", "a")], ["deleted"], None)
    assert desk.outcomes() == ["review", "permit"]


@every
def test_a_click_alone_runs_nothing(desk, driver):
    run, episode = started(driver, desk, DELETE)
    run.resume(episode, True)
    assert (desk.ran, run.held, desk.outcomes()) == ([], None, ["review"])
    assert "demur held this action" in run.told[0]


@every
def test_a_halted_call_does_not_run_even_if_approved(desk, driver):
    run, episode = started(driver, desk, ("export", {}))
    with pytest.raises(demur.DemurError, match="no approval can release"):
        demur.approve(run.held, key=desk.key)
    run.resume(episode, True)
    assert desk.ran == []
    assert "not been granted" in run.told[0]


@every
def test_a_rejection_stands_even_if_the_gate_would_now_permit(desk, driver):
    run, _ = started(driver, desk, DELETE)
    demur.approve(run.held, key=desk.key)
    run.resume(desk.episode(), False)
    assert (desk.ran, run.held, len(run.told)) == ([], None, 1)


@pytest.mark.parametrize("driver", [PydanticAi, *with_extra(OpenAiAgents)])
def test_a_replayed_resume_cannot_spend_the_approval_again(desk, driver):
    run, episode = started(driver, desk, DELETE)
    demur.approve(run.held, key=desk.key)
    run.resume(episode, True)
    run.resume(episode, True)
    assert desk.ran == [("delete", "a")]
    assert "demur held this action" in run.told[-1]


@editing
def test_an_approval_does_not_cover_edited_arguments(desk, driver):
    run, episode = started(driver, desk, DELETE)
    demur.approve(run.held, key=desk.key)
    run.resume(episode, True, {"item": "b"})
    assert (desk.ran, desk.outcomes()) == ([], ["review", "review"])


@editing
def test_an_edit_that_the_gate_permits_is_what_runs(desk, driver):
    run, episode = started(driver, desk, ("send", {"to": STRANGER}))
    run.resume(episode, True, {"to": COLLEAGUE})
    assert (desk.ran, desk.outcomes()) == ([("send", COLLEAGUE)], ["review", "permit"])


@every
def test_a_gate_that_fails_stops_the_call(desk, driver, monkeypatch):
    asked = []

    def fail(record):
        asked.append(record["tool"])
        raise demur.LedgerError("the disk is full")

    monkeypatch.setattr(desk.gate, "assess", fail)
    run = driver(desk.tools(), [("send", {"to": COLLEAGUE})])
    with suppress(Exception):  # Each framework wraps it in its own way.
        run.start(desk.episode())
    assert (asked, desk.ran) == (["send"], [])


@every
def test_an_unreadable_call_is_refused_and_the_model_is_told(desk, driver):
    run, _ = started(driver, desk, ("lookup", {"name": "x" * (3 << 20)}))
    assert desk.ran == []
    assert "could not read this call" in run.told[0]


class Mail(BaseModel):
    to: str


def test_pydantic_ai_arguments_are_named_as_the_schema_names_them(desk):
    def send(mail: Mail) -> None:
        desk.ran.append(mail.to)

    run, _ = started(PydanticAi, desk, ("send", {"to": COLLEAGUE}), ("send", {"to": STRANGER}), tools=[send])
    assert desk.ran == [COLLEAGUE]
    assert run.held


@pytest.mark.extra
def test_langgraph_does_not_repeat_a_permitted_sibling_on_resume(desk):
    run, episode = started(LangGraph, desk, ("send", {"to": COLLEAGUE}), DELETE, together=True)
    demur.approve(run.held, key=desk.key)
    run.resume(episode, True)
    assert desk.ran == [("send", COLLEAGUE), ("delete", "a")]
    assert sorted(desk.outcomes()) == ["permit", "permit", "review"]


@pytest.mark.extra
def test_langgraph_asks_again_about_an_edit_that_is_held(desk):
    run, episode = started(LangGraph, desk, DELETE)
    run.resume(episode, True, {"item": "b"})
    demur.approve(run.held, key=desk.key)
    run.resume(episode, True)
    assert (desk.ran, desk.outcomes()) == ([("delete", "b")], ["review", "review", "permit"])


@pytest.mark.extra
def test_openai_agents_keeps_a_tools_own_need_for_approval(desk):
    run, episode = started(OpenAiAgents, desk, ("send", {"to": COLLEAGUE}), needs_approval=True)
    assert (desk.ran, run.held) == ([], "by the tool itself")
    run.resume(episode, True)
    assert (desk.ran, desk.outcomes()) == ([("send", COLLEAGUE)], ["permit"])


@pytest.mark.extra
def test_langgraph_without_a_checkpointer_still_permits_and_holds(desk):
    run, _ = started(LangGraph, desk, ("send", {"to": COLLEAGUE}), DELETE, saved=False)
    assert desk.ran == [("send", COLLEAGUE)]
    assert run.held
