"""The official client, `demur mcp` and a real server, each a process. Starting them is slow, so tests are long."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from demur.kinds.actions.manifest import load_manifest
from tests.integrations.help_desk import COLLEAGUE, MANIFEST, STRANGER
from tests.support import ROOT

mcp = pytest.importorskip("mcp", reason="needs the mcp extra")
pytestmark = pytest.mark.extra


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").touch()
    return tmp_path / "calls"


@pytest.fixture
def arguments(desk, calls):
    desk.manifest.write_text(MANIFEST.partition("[agents")[0] + '"fetch_*" = { effect = "read" }\n')
    server = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(calls)]
    gate = ["--manifest", str(desk.manifest), "--policy", str(desk.policy), "--agent", "clerk"]
    return lambda *options: ["-m", "demur", "mcp", *gate, *options, "--", *server]


@pytest.fixture
def session(arguments, home, tmp_path):
    """Runs a conversation with the proxy, and returns the proxy's standard error."""

    def run(conversation, *options, mode="auto"):
        environment = {"DEMUR_HOME": str(home), "ANTHROPIC_API_KEY": "unused", "DESK_TOKEN": "unused"}
        environment["PYTHONPATH"] = str(ROOT / "src")  # This checkout, whichever one is installed.
        proxy = mcp.StdioServerParameters(command=sys.executable, args=arguments(*options), env=environment)

        async def talk(errors):
            async with mcp.Client(
                mcp.stdio_client(proxy, errors), mode=mode, read_timeout_seconds=120
            ) as client:

                async def call(tool, **given):
                    result = await client.call_tool(tool, given)
                    return ("error: " if result.is_error else "") + result.content[0].text

                await conversation(client, call)

        with (tmp_path / "errors").open("w") as errors:
            asyncio.run(talk(errors))
        return (tmp_path / "errors").read_text()

    return run


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_session(desk, session, calls, demur, mode):
    async def conversation(client, call):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["send"].input_schema["required"] == ["to"]
        assert client.instructions == "A mail desk."
        assert [str(each.uri) for each in (await client.list_resources()).resources] == ["desk://rules"]
        assert (await client.read_resource("desk://rules")).contents[0].text == "Be brief."
        assert [each.name for each in (await client.list_prompts()).prompts] == ["greet"]
        assert (await client.get_prompt("greet", {"name": "all"})).messages[0].content.text == "Greet all."

        assert await call("send", to=COLLEAGUE) == "done"
        assert (await call("send", to=STRANGER)).startswith("error: demur held")
        assert (await call("send", to=COLLEAGUE, bcc=STRANGER)).startswith("error: demur held")
        assert (await call("send", to=await call("lookup", name="C-666"))).startswith("error: demur held")
        assert await call("send", to=await call("lookup", name="supplier")) == "done"
        assert (await call("wipe")).startswith("error: demur denied")
        assert "$.to: [] is not of type 'string'" in await call("send", to=[])
        assert "no such tool" in await call("absent")

        # Hints tighten a declared tool, and neither loosen one nor declare one.
        assert "destructive" in await call("fetch_and_clear")
        assert "does not declare" in await call("count", folder="inbox")
        assert "destructive" in await call("delete", item="a")
        held = desk.assessments()[-1].id
        assert demur("approve", "--case", held, "--expires", "10m", "--key", desk.key).code == 0
        assert await call("delete", item="a") == "done"
        assert "destructive" in await call("delete", item="a")

        names = (await call("fetch_environment")).split()
        assert {"DESK_TOKEN", "DEMUR_HOME", "ANTHROPIC_API_KEY"} & set(names) == {"DESK_TOKEN"}
        assert (await call("fetch_and_exit")).startswith("error: The server failed")
        assert (await call("send", to=COLLEAGUE)).startswith("error: The server failed")

    errors = session(conversation, "--env", "DESK_TOKEN", mode=mode)
    assert calls.read_text().splitlines() == [f"send {COLLEAGUE}", f"send {STRANGER}", "delete a"]
    assert errors.count("every call is held: count\n") == 1
    assert "Traceback" not in errors


def test_trusted_annotations_declare_tools_but_never_loosen_the_manifest(session, calls, home):
    async def conversation(_, call):
        assert await call("count", folder="inbox") == "done"
        assert "destructive" in await call("delete", item="a")
        (home / "revocations").mkdir()
        (home / "revocations" / "damaged.json").write_text("{")
        assert (
            await call("count", folder="inbox")
            == "error: demur could not assess this call, so it did not run."
        )

    assert "every call is held" not in session(conversation, "--trust-annotations")
    assert calls.read_text() == "count\n"


def test_standard_output_carries_only_the_protocol(arguments):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, *arguments()], text=True, **pipes) as proxy:
        print(request, file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline())["result"]["serverInfo"]["name"] == "demur"
        rest, errors = proxy.communicate(timeout=60)
    assert (proxy.returncode, rest) == (0, "")
    assert "count" in errors


@pytest.mark.parametrize("command", [["./absent"], [sys.executable, "-c", "pass"]])
def test_a_server_that_does_not_start_is_one_line(command):
    run = subprocess.run(
        [sys.executable, "-m", "demur", "mcp", "--", *command], input="", capture_output=True, text=True
    )
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "did not start as an MCP server" in run.stderr


def test_a_draft_from_a_server_calls_no_tool_and_marks_its_claims(calls, tmp_path):
    draft, server = tmp_path / "draft.toml", Path(__file__).with_name("mcp_server.py")
    command = [sys.executable, "-m", "demur", "agents", "draft", "--out", draft, "--", sys.executable]
    subprocess.run([*command, server, calls], check=True, timeout=120)
    tools = load_manifest(draft).tools
    assert [tools[name].effect for name in ("count", "send", "delete")] == ["read", "send", "destroy"]
    assert tools["send"].targets == ["to", "bcc"]
    assert "# CONFIRM: the server claims read, and destroy is guessed" in draft.read_text()
    assert calls.read_text() == ""


def test_a_schema_cannot_make_the_proxy_read_another_document(tmp_path):
    from demur import InputError
    from demur.integrations.mcp.proxy import _validate

    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(InputError, match="another document"):
        _validate({}, {"$ref": (tmp_path / "schema.json").as_uri()})


@pytest.mark.parametrize(
    "pages",
    [{None: ("a", ""), "": ("b", None)}, {None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}],
    ids=["as the protocol has it", "as an older server's last"],
)
def test_an_empty_cursor_neither_hides_tools_nor_loops(pages):
    from demur.integrations.mcp.proxy import Proxy

    async def list_tools(cursor):
        name, following = pages[cursor]
        tool = mcp.types.Tool(name=name, input_schema={"type": "object"})
        return mcp.types.ListToolsResult(tools=[tool], next_cursor=following)

    listed = asyncio.run(Proxy(Mock(list_tools=list_tools), Mock(), "agent", print)._list(None, None))
    assert [tool.name for tool in listed.tools] == ["a", "b"]
