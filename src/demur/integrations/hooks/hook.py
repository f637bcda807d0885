"""The process that a client starts before each tool call.

A client runs the tool after any exit code but 2, so every failure here must end in that one.
It starts hundreds of times a session: `typing`, `pathlib` or `argparse` would each add a third to its cost,
so neither this module nor those that it imports on the way to an answer load them.
"""

import _thread
import json
import os
import sys

from demur.core.errors import InputError, safe_message
from demur.integrations.hooks import observed, routes
from demur.integrations.hooks.adapters import ADAPTERS
from demur.integrations.hooks.adapters.base import Adapter, Json
from demur.integrations.hooks.background import PACKAGE
from demur.integrations.hooks.options import Options

MAX_EVENT = 2 << 20

_BLOCK = 2


def run(client: str, arguments: list[str]) -> int:
    """Answer the event on standard input, and return the exit code."""
    observing = "--observe" in arguments
    finished = _thread.allocate_lock()
    try:
        with finished:
            options = Options(arguments)
            _thread.start_new_thread(_watch, (finished, options.deadline, observing))
            _print(_answer(ADAPTERS[client], _read_event(), options))
            return 0
    except BaseException as error:
        return _fail(safe_message(error), observing)


def _answer(adapter: Adapter, event: Json, options: Options) -> Json | None:
    calls, project = adapter.translate(event), adapter.project(event)
    answers = routes.decide(calls, project, _own_files(options), options)
    stopped = [answer for answer in answers if answer["outcome"] != "permit"]
    if stopped and options.observe:
        observed.note(stopped, adapter.name, project, options.home)
    if options.observe or not stopped:
        return adapter.permit()
    if denied := [answer for answer in stopped if answer["outcome"] != "review"]:
        return adapter.deny(event, _reasons(denied))
    # Every held part is named: approved one at a time, each would be spent while the next was still held.
    commands = " and ".join(
        f"`demur approve --case {each['assessment_id']} --expires 10m`" for each in stopped
    )
    remedy = f"Nobody can be asked here. A person can run {commands}; then make the same call again."
    return adapter.hold(event, _reasons(stopped), remedy)


def _reasons(answers: list[Json]) -> str:
    return " ".join(answer["message_for_agent"] for answer in answers)


def _own_files(options: Options) -> list[str]:
    """What steers this hook, or another client's. A gate that runs as another user could not work these out."""
    paths = [
        *(path for each in ADAPTERS.values() for path in each.user_files()),
        PACKAGE,
        options.home,
        options.token_file,
    ]
    return [os.path.abspath(os.path.expanduser(path)) for path in paths if path]


def _watch(finished: _thread.LockType, seconds: float, observing: bool) -> None:
    """A thread, since a signal cannot interrupt a wait inside SQLite."""
    if not finished.acquire(timeout=seconds):
        os._exit(_fail(f"no decision within {seconds:g} s", observing))


def _read_event() -> Json:
    raw = sys.stdin.buffer.read(MAX_EVENT + 1)
    if len(raw) > MAX_EVENT:
        raise InputError(f"the call is larger than the limit of {MAX_EVENT >> 20} MiB")
    try:
        event = json.loads(raw.decode("utf-8-sig", "surrogateescape"), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise InputError("not a PreToolUse event: expected one JSON object")
    return event


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    """The client might act on the value that was not judged."""
    if len(unique := dict(pairs)) < len(pairs):
        raise InputError("not a PreToolUse event: a key is repeated")
    return unique


def _print(reply: Json | None) -> None:
    if reply is None:
        return
    try:
        print(json.dumps(reply), file=sys.stdout, flush=True)
    except OSError:
        sys.stdout = None  # Python would flush it again on leaving, and then exit with 120.
        raise


def _fail(cause: str, observing: bool) -> int:
    result = "could not observe this call" if observing else "stopped this call"
    line = "".join(char if char.isprintable() else " " for char in cause[:500])
    try:
        print(f"demur {result}: {line}", file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None
    return 0 if observing else _BLOCK
