"""A loopback stand-in for model services, following their documented shapes and errors.

    with ModelServer(lambda request: {"verdict": "pass"}) as server:
        os.environ.update(server.environment)

`respond` runs on the connection's own thread, so it may sleep. It returns a fault, or the content:
a dict or str on a generative route, and `{question id: p | {label: p}}` on System One's.
"""

import json
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

API_KEY = "dummy-key-for-loopback"
SERVER_WORDS = "words chosen by the server"
"""In every error and refusal, so a test can show that they go no further."""
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


@dataclass
class Status:
    code: int
    headers: dict | None = None
    body: object = None
    """Replaces the route's usual error body."""


@dataclass
class Raw:
    """A 200 with exactly this body."""

    body: bytes


@dataclass
class Truncated:
    """Generative: the output hit its limit. System One: the state was cut, and `usage` or the top says so."""

    content: object
    in_usage: bool = False


class Refusal:
    """System One has no refusal of its own, so there this is a gateway's content filter."""


class Hang:
    """No reply until the server stops."""


class Disconnect:
    """The connection closes with no reply."""


class TooLong:
    """The route's own error for an input past the context."""


@dataclass
class Request:
    path: str
    headers: Message = field(repr=False)
    body: dict

    @property
    def route(self):
        """`systemone`, `messages`, `completions` or `responses`."""
        return self.path.rpartition("/")[2]

    @property
    def questions(self):
        """As sent; empty on a generative route."""
        return self.body.get("questions", {})

    @property
    def tool(self):
        tools = self.body.get("tools")
        return tools[0].get("function", tools[0]) if tools else None

    @property
    def schema(self):
        """As sent: Anthropic's native output moves array bounds into `description`. None on System One."""
        if self.tool:
            return self.tool.get("input_schema") or self.tool["parameters"]
        if "response_format" in self.body:
            return self.body["response_format"]["json_schema"]["schema"]
        output = self.body.get("output_config") or self.body.get("text") or {}
        return output.get("format", {}).get("schema")

    @property
    def text(self):
        """All the prompt's text, or the state."""
        keys = ("state", "system", "instructions", "messages", "input")
        return "\n".join(text for key in keys for text in _texts(self.body.get(key)))


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts(value.get("content", value.get("text")))


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.stopping = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def environment(self):
        """Points anthropic, openai, openai-chat, ollama, vllm, typesafe and system-one here."""
        urls = dict.fromkeys(["ANTHROPIC", "TYPESAFE", "SYSTEM_ONE"], self.url)
        urls |= dict.fromkeys(["OPENAI", "OLLAMA", "VLLM"], f"{self.url}/v1")
        keys = {f"{name}_API_KEY": API_KEY for name in urls}
        return keys | {f"{name}_BASE_URL": url for name, url in urls.items()}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients hang up when they time out.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(urlsplit(self.path).path, self.headers, json.loads(sent))
        self.server.requests.append(request)
        outcome = self.server.respond(request) if request.path in _ENVELOPES else Status(404)
        if isinstance(outcome, Hang):
            self.server.stopping.wait()
        if isinstance(outcome, Hang | Disconnect):
            self.close_connection = True
            return
        code, headers, body = _reply(request, outcome)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _reply(request, outcome):
    match outcome:
        case Raw(body):
            return 200, {}, body
        case Status(code, headers, body):
            return code, headers or {}, _error(request, code) if body is None else body
        case TooLong() if request.route == "messages":
            return 400, {}, _error(request, 400, "prompt is too long: 250000 tokens > 200000 maximum")
        case TooLong():
            reason = "max_tokens_exceeded" if request.route == "systemone" else "context_length_exceeded"
            return 400, {}, _error(request, 400, reason=reason)
        case Refusal() if request.route == "systemone":
            return 400, {}, _error(request, 400, reason="content_filter")
    return 200, {}, _ENVELOPES[request.path](request, outcome)


_ANTHROPIC_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _error(request, code, message=SERVER_WORDS, reason=None):
    if request.route == "messages":
        kind = _ANTHROPIC_ERRORS.get(code, "api_error" if code >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    if request.route == "systemone":
        if code == 422:
            return {"detail": [{"loc": ["body"], "msg": message, "type": "value_error"}]}
        return {"detail": {"error_type": reason, "message": message}}
    kind = "server_error" if code >= 500 else "requests" if code == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": reason}}


def _usage(**more):
    return {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, **more}


def _system_one(request, outcome):
    reply = {"model": request.body["model"], "usage": _usage()}
    if isinstance(outcome, Truncated):
        (reply["usage"] if outcome.in_usage else reply)["truncated"] = True
        outcome = outcome.content
    return reply | {"answers": {key: _answer(value) for key, value in outcome.items()}}


def _answer(value):
    if not isinstance(value, dict):
        return {"type": "noul", "noul": value}
    best, chance = max(value, key=value.get), 1 / max(len(value), 2)
    confidence = (value[best] - chance) / (1 - chance)
    return {"type": "choice", "choice": best, "confidence": confidence, "probabilities": value}


def _output(outcome):
    content = outcome.content if isinstance(outcome, Truncated) else outcome
    return content if isinstance(content, str) else json.dumps(content)


def _messages(request, outcome):
    if isinstance(outcome, Refusal):
        block, stop = {"type": "text", "text": SERVER_WORDS}, "refusal"
    elif request.tool and not isinstance(outcome, str):
        arguments = outcome.content if isinstance(outcome, Truncated) else outcome
        block = {"type": "tool_use", "id": "toolu_1", "name": request.tool["name"], "input": arguments}
        stop = "tool_use"
    else:
        block, stop = {"type": "text", "text": _output(outcome)}, "end_turn"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [block],
        "stop_reason": "max_tokens" if isinstance(outcome, Truncated) else stop,
        "stop_sequence": None,
        "usage": _usage(),
    }


def _completions(request, outcome):
    if isinstance(outcome, Refusal):
        message, stop = {"content": None, "refusal": SERVER_WORDS}, "stop"
    elif request.tool:
        function = {"name": request.tool["name"], "arguments": _output(outcome)}
        message = {
            "content": None,
            "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
        }
        stop = "tool_calls"
    else:
        message, stop = {"content": _output(outcome)}, "stop"
    stop = "length" if isinstance(outcome, Truncated) else stop
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _responses(request, outcome):
    cut = isinstance(outcome, Truncated)
    status = "incomplete" if cut else "completed"
    item = {"type": "message", "id": "msg_1", "role": "assistant"}
    if isinstance(outcome, Refusal):
        item["content"] = [{"type": "refusal", "refusal": SERVER_WORDS}]
    elif request.tool:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": request.tool["name"]}
        item["arguments"] = _output(outcome)
    else:
        item["content"] = [{"type": "output_text", "text": _output(outcome), "annotations": []}]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1_790_000_000,
        "model": request.body["model"],
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [item | {"status": status}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(
            total_tokens=INPUT_TOKENS + OUTPUT_TOKENS,
            input_tokens_details={"cached_tokens": 0},
            output_tokens_details={"reasoning_tokens": 0},
        ),
    }


_ENVELOPES = {
    "/v1/systemone": _system_one,
    "/v1/messages": _messages,
    "/v1/chat/completions": _completions,
    "/v1/responses": _responses,
}
