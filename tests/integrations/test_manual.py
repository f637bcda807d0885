"""The examples in docs/reference/frameworks.md run as printed, and a missing extra names its install command."""

import ast
import asyncio
import importlib
import re
import sys

import pytest

import demur
from tests.integrations.test_frameworks import DELETE, LangGraph, OpenAiAgents, PydanticAi, with_extra
from tests.support import ROOT

HEADINGS = {
    PydanticAi: "Pydantic AI",
    LangGraph: "LangChain and LangGraph",
    OpenAiAgents: "OpenAI Agents SDK",
}


def run_example(heading, **names):
    section = (ROOT / "docs/reference/frameworks.md").read_text().partition(f"\n## {heading}\n")[2]
    source = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    if pending := eval(compile(source, heading, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        asyncio.run(pending)
    return names


@pytest.mark.parametrize("agreed", [True, False])
@pytest.mark.parametrize("driver", [PydanticAi, *with_extra(LangGraph, OpenAiAgents)])
def test_each_framework_example(desk, monkeypatch, tmp_path, driver, agreed):
    monkeypatch.chdir(tmp_path)
    tools = desk.tools()
    run = driver(tools, [DELETE])
    if driver is OpenAiAgents:
        tools = map(sys.modules["agents"].function_tool, tools)
    run_example(
        HEADINGS[driver],
        **{name: getattr(run, name, None) for name in ("model", "checkpointer", "config")},
        demur=demur,
        tools=list(tools),
        episode=desk.episode(),
        request="go",
        person_agrees=lambda *_: agreed,
    )
    assert desk.ran == [("delete", "a")] * agreed


@pytest.mark.parametrize(
    ("adapter", "needs", "extra"),
    [("langgraph", "langchain.agents.middleware", "langgraph"), ("openai_agents", "agents", "openai-agents")],
)
def test_an_adapter_names_its_missing_extra(monkeypatch, adapter, needs, extra):
    monkeypatch.setitem(sys.modules, needs, None)
    monkeypatch.delitem(sys.modules, f"demur.integrations.{adapter}", raising=False)
    with pytest.raises(demur.ConfigurationError, match=re.escape(f'pip install ".[{extra}]"')):
        importlib.import_module(f"demur.integrations.{adapter}")


def test_the_proxy_names_its_missing_extra(monkeypatch, demur):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "demur.integrations.mcp.hints", raising=False)
    run = demur("mcp", "--", "server")
    assert (run.code, run.out) == (2, "")
    assert 'pip install ".[mcp]"' in run.err
