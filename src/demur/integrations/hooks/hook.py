"""The process that Claude Code starts before each tool call.

Claude Code runs the tool after any exit code but 2, so every failure here must end in that one.
It starts hundreds of times a session: `typing`, `pathlib` or `argparse` would each add a third to its cost.
"""

import _thread
import json
import os
import sys
import time

from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.integrations.hooks.client import Address, post

DEADLINE_SECONDS = 15
MAX_EVENT = 2 << 20

_BLOCK = 2
_DECISIONS = {"review": "ask", "deny": "deny"}
_VALUED = ("--server", "--token-file", "--home", "--config", "--timeout")


def run(arguments: list[str]) -> int:
    """Answer the event on standard input, and return the exit code."""
    observing = "--observe" in arguments
    finished = _thread.allocate_lock()
    try:
        with finished:
            options = _options([each for each in arguments if each != "--observe"])
            _thread.start_new_thread(_watch, (finished, _deadline(options), observing))
            answer = _decide(_read_event(), options)
            if answer["outcome"] == "permit":
                return 0
            if observing:
                _note(answer, options)
            else:
                _object(_DECISIONS[answer["outcome"]], answer["message_for_agent"])
            return 0
    except BaseException as error:
        # Another error's message may quote the call, or a token.
        return _fail(str(error) if isinstance(error, DemurError) else type(error).__name__, observing)


def _options(arguments: list[str]) -> dict[str, str]:
    options = {}
    words = iter(arguments)
    for word in words:
        name, joined, value = word.partition("=")
        if name not in _VALUED:
            raise ConfigurationError(f"there is no option {name}")
        options[name] = value if joined else next(words, "")
        if not options[name]:
            raise ConfigurationError(f"{name} needs a value")
    return options


def _deadline(options: dict[str, str]) -> float:
    try:
        if 0 < (seconds := float(options.get("--timeout", DEADLINE_SECONDS))) <= 600:
            return seconds
    except ValueError:
        pass
    raise ConfigurationError("--timeout takes up to 600 seconds")


def _watch(finished: _thread.LockType, seconds: float, observing: bool) -> None:
    """A thread, since a signal cannot interrupt a wait inside SQLite."""
    if not finished.acquire(timeout=seconds):
        os._exit(_fail(f"no decision within {seconds:g} s", observing))


def _read_event() -> bytes:
    event = sys.stdin.buffer.read(MAX_EVENT + 1)
    if len(event) > MAX_EVENT:
        raise InputError(f"the call is larger than the limit of {MAX_EVENT >> 20} MiB")
    return event


def _decide(event: bytes, options: dict[str, str]) -> dict[str, str]:
    project = os.environ.get("CLAUDE_PROJECT_DIR", "")
    protected = _own_files(options)
    if server := options.get("--server") or os.environ.get("DEMUR_SERVER"):
        address = Address(server)
        query = [("profile", "claude-code"), ("project", project), *(("protect", path) for path in protected)]
        return post(address, _token(address, options), query, event)

    from demur.integrations.hooks.profile import decide_here

    return decide_here(event, project, protected, options.get("--config"), options.get("--home")).to_dict()


def _own_files(options: dict[str, str]) -> list[str]:
    """What steers this hook. A gate that runs as another user could not work these out."""
    claude = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    paths = [
        os.path.join(claude, "settings.json"),
        os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
        options.get("--home") or os.environ.get("DEMUR_HOME"),
        options.get("--token-file"),
    ]
    return [os.path.abspath(os.path.expanduser(path)) for path in paths if path]


def _token(address: Address, options: dict[str, str]) -> str:
    path = options.get("--token-file")
    if path is None and (token := os.environ.get("DEMUR_TOKEN")):
        return token.strip()
    if path is None and not address.is_loopback:
        raise ConfigurationError("a gate on another machine needs --token-file or DEMUR_TOKEN")
    if path is None:
        from demur.files.home import FIRST_TOKEN, open_home

        path = str(open_home(options.get("--home")) / FIRST_TOKEN)
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(4096).strip()
    except OSError as error:
        raise ConfigurationError(f"cannot read the token in {path}: {error.strerror}") from error


def _object(decision: str, reason: str) -> None:
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }
    try:
        print(json.dumps({"hookSpecificOutput": output}), file=sys.stdout, flush=True)
    except OSError:
        sys.stdout = None  # Python would flush it again on leaving, and then exit with 120.
        raise


def _note(answer: dict[str, str], options: dict[str, str]) -> None:
    from demur.files.home import open_home

    entry = {
        "format": 1,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "would": _DECISIONS[answer["outcome"]],
        "assessment_id": answer["assessment_id"],
        "reason": answer["message_for_agent"],
    }
    with (open_home(options.get("--home")) / "claude-code-observed.jsonl").open("a", encoding="utf-8") as log:
        log.write(json.dumps(entry) + "\n")


def _fail(cause: str, observing: bool) -> int:
    result = "could not observe this call" if observing else "stopped this call"
    line = "".join(char if char.isprintable() else " " for char in cause[:500])
    try:
        print(f"demur {result}: {line}", file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None
    return 0 if observing else _BLOCK
