"""A proposed tool call, in the shapes that agent frameworks give it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import msgspec
from msgspec import Struct

from demur.core.errors import InputError
from demur.files.reading.containers import Rewound
from demur.files.reading.documents import Unreadable, read_numbered
from demur.files.reading.fields import MAX_RECORD, TOO_LARGE, DuplicateKeys
from demur.files.reading.json_stream import json_object, json_objects
from demur.files.reading.sources import suffix_of
from demur.kinds.actions.manifest import SHELL

if TYPE_CHECKING:
    from demur.kinds.actions.lookups import Lookups

_SYNONYMS = {
    **dict.fromkeys(["function", "name", "tool_name"], "tool"),
    **dict.fromkeys(["args", "tool_input", "input"], "arguments"),
    "user_request": "request",
}
Record = dict[str, Any] | str

_DOCUMENT = re.compile(r"\{\s*$|\[\s*(?:[{\]]|$)")
_JSON_LINE = re.compile(r'\{\s*"|"(?:[^"\\]|\\.)*+"\s*$')


class Step(Struct, frozen=True, kw_only=True):
    """An earlier call and what it returned."""

    tool: str = ""
    arguments: dict[str, Any] = {}
    result: Any = None


class Excerpt:
    """What an `Episode` gives in place of its whole history. It is no struct, so that no JSON can make one."""

    def __init__(
        self, steps: Mapping[int, Step], lookups: "Lookups", previous: str = "", unseen: Collection[int] = ()
    ) -> None:
        self.steps = steps
        """Those to record with this call, by their number in the episode."""
        self.lookups = lookups
        """Of the whole episode."""
        self.previous = previous
        """The assessment that recorded the steps before them."""
        self.unseen = unseen
        """The steps for which judges have no room."""


class Call(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}
    agent: str = ""
    """Who acts. The host asserts this, the principal and the history; the model must never be able to."""
    principal: str = ""
    """Who made the request."""
    request: str = ""
    history: list[Step] = []
    excerpt: Excerpt | None = None
    episode: str = ""
    idempotency_key: str = ""
    cwd: str = ""
    project: str = ""
    delegation: str = ""
    """The handle of the message that the agent is acting on."""


def read_call(record: Mapping[str, Any] | str) -> Call:
    """A bare string, or an object with a `command` and no tool, is a shell command."""
    if isinstance(record, str):
        return Call(tool=SHELL, arguments={"command": record})
    if not isinstance(record, Mapping):
        raise InputError(f"expected a tool call, found {type(record).__name__}")
    given = _renamed(record)
    if "user_request" in record:
        given.setdefault("principal", "user")
    proposed = given.pop("proposed_call", None)
    if isinstance(proposed, Mapping):
        given = _merged(given, _renamed(proposed))
    if "tool" not in given and "command" in given:
        given = _merged(given, {"tool": SHELL, "arguments": {"command": given.pop("command")}})
    if isinstance(given.get("arguments"), str):
        given["arguments"] = json_object(given["arguments"])
    if isinstance(given.get("history"), list):
        steps = given["history"]
        given["history"] = [
            _renamed(step) if isinstance(step, Mapping) else {"result": step} for step in steps
        ]
    _refuse_repeats(given.get("arguments"))
    try:
        return msgspec.convert({key: value for key, value in given.items() if value is not None}, Call)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not a tool call: {error}") from error


def _renamed(record: Mapping[str, Any]) -> dict[str, Any]:
    _refuse_repeats(record)
    renamed = {_SYNONYMS.get(key, key): value for key, value in record.items()}
    if len(renamed) < len(record):
        raise InputError("not a tool call: it gives the same part under two names")
    return renamed


def _merged(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    # The proposed call is the model's own output, so it may not set the agent, principal or history.
    if extra := inner.keys() - {"tool", "arguments", "id", "type"}:
        raise InputError(f"not a tool call: the proposed call has the key {min(extra)!r}")
    if outer.keys() & {"tool", "arguments"}:
        raise InputError("not a tool call: it proposes two calls")
    return outer | {key: value for key, value in inner.items() if key in ("tool", "arguments")}


def _refuse_repeats(node: object) -> None:
    if isinstance(node, DuplicateKeys):
        raise InputError("not a tool call: a key is repeated")


def action_records(path: Path) -> Iterator[tuple[int, Record] | Unreadable]:
    """Calls as JSON objects, or shell commands one a line, bare or as JSON strings."""
    return read_numbered(path, lambda text: _split(text, suffix_of(path)))


def _split(text: TextIO, suffix: str) -> Iterator[tuple[int, Record | InputError]]:
    stream = Rewound(text)
    first = next(stream.preview(), "").strip()
    is_json = suffix in (".json", ".jsonl", ".ndjson") or _JSON_LINE.match(first) is not None
    return json_objects(stream) if _DOCUMENT.match(first) else _by_line(stream, is_json)


def _by_line(stream: Rewound, is_json: bool) -> Iterator[tuple[int, Record | InputError]]:
    for number, line in enumerate(stream.lines(MAX_RECORD), 1):
        try:
            if len(line) > MAX_RECORD:
                raise InputError(TOO_LARGE)
            if text := line.strip("\ufeff \t\r\n"):
                parse = json.loads if text[0] == '"' else json_object
                yield number, parse(text) if is_json else text
        except json.JSONDecodeError:
            yield number, InputError("not valid JSON")
        except InputError as error:
            yield number, error
