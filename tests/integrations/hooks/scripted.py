"""The real clients, each in a home of its own, with a model on loopback that makes the calls it is given."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """Answers each turn with the next call, and then with a word. As the client's proxy, it lets nothing out."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = enumerate(calls)
        self.heard = ""
        """The latest turn, which holds every call's result."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        route = self.path.partition("?")[0]
        stream = next((stream for end, stream in _STREAMS.items() if route.endswith(end)), None)
        if stream is None:
            return self.send_error(404)
        number, call = 0, None
        if json.loads(body).get("tools"):  # Not an aside, such as a request for a title.
            self.server.heard = body
            number, call = next(self.server.calls, (0, None))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in stream(f"call_{number}", call):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass


def _messages(name, call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{name}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": name, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if call else "end_turn"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def _responses(name, call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": name, "name": call[0], "input": call[1]}
    elif call:
        item = {"type": "function_call", "call_id": name, "name": call[0], "arguments": json.dumps(call[1])}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{name}"}}


def _contents(_, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_STREAMS = {"/messages": _messages, "/responses": _responses, ":streamGenerateContent": _contents}


def _run(command, user, project, model, **variables):
    """Returns all that the model was told. Of this process's environment, the client gets the path alone."""
    (user / "tmp").mkdir(parents=True, exist_ok=True)
    proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], model.url)
    proxies |= dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1")
    own = {"PATH": os.environ["PATH"], "HOME": str(user), "TMPDIR": str(user / "tmp")}
    done = subprocess.run(
        command,
        cwd=project,
        env=own | proxies | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return model.heard


def claude_code(user, project, calls, mode="manual"):
    """Claude Code's own rules allow each tool, so that only the hook can stop a call."""
    with ScriptedModel(calls) as model:
        return _run(
            ["claude", "--print", "Go", "--permission-mode", mode, "--allowedTools", "Bash,Write,Skill"],
            *(user, project, model),
            ANTHROPIC_BASE_URL=model.url,
            ANTHROPIC_API_KEY="scripted",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            DISABLE_AUTOUPDATER="1",
            DISABLE_TELEMETRY="1",
        )


_CODEX = """
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
"""


def codex(user, project, calls):
    """The flag stands for a person's review of the hook in `/hooks`. Its sandbox cannot nest in every container."""
    with ScriptedModel(calls) as model:
        (user / ".codex/config.toml").write_text(_CODEX.format(url=model.url))
        options = [
            "--dangerously-bypass-hook-trust",
            "--skip-git-repo-check",
            "--sandbox",
            "danger-full-access",
        ]
        return _run(["codex", "exec", *options, "Go"], user, project, model)


_GEMINI = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def gemini(user, project, calls):
    settings = user / ".gemini/settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | _GEMINI))
    (user / ".gemini/trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))
    with ScriptedModel(calls) as model:
        return _run(
            ["gemini", "--approval-mode", "yolo", "--model", "gemini-2.5-pro", "--prompt", "Go"],
            *(user, project, model),
            GOOGLE_GEMINI_BASE_URL=model.url,
            GEMINI_API_KEY="scripted",
            GEMINI_CLI_NO_RELAUNCH="1",
        )
