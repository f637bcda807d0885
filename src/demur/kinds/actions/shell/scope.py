"""Where a command runs, and the one way in which its paths, variables and harm are recorded."""

import posixpath
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Program, knowledge
from demur.kinds.actions.shell.paths import Paths, Use, is_stream
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import (
    MAX_DEPTH,
    READS_SECRET,
    TOUCHES_GATE,
    UNKNOWN,
    HiddenCodeError,
    Tally,
    UnparseableError,
)

_HOST = r"(?:localhost|127(?:\.(?:25[0-5]|2[0-4]\d|1?\d?\d)){3}|\[::1\])"
_ADDRESS = re.compile(rf"(?:https?://)?{_HOST}(?::\d{{1,5}})?(?:[/?]\S*)?", re.ASCII)
_PORT = re.compile(r"\d{1,5}")
_SOCKET = re.compile(rf"/dev/(?:tcp|udp)/{_HOST}/\d{{1,5}}", re.ASCII)
_MOST_FOLDERS = 8
_PROXY_VARIABLE = re.compile(r"(?:https?|all)_proxy|CURL_HOME|WGETRC", re.IGNORECASE)
_GATE_VARIABLE = re.compile(r"DEMUR_\w+")


def stays_on_this_machine(program: Program, arguments: Arguments, words: list[str]) -> bool:
    """Any option that is not known to be harmless may name a proxy, follow a redirect or add an address."""
    if not program.loopback or any(UNKNOWN in word for word in words):
        return False
    # A cluster such as `-sS` is listed whole as well as letter by letter.
    names = {name for name, _ in arguments.options if len(name) == 2 or name.startswith("--")}
    addresses = arguments.operands
    if len(addresses) == 2 and "nc" in program.names and _PORT.fullmatch(addresses[1]):
        addresses = addresses[:1]
    return bool(addresses) and names <= program.loopback and all(map(_ADDRESS.fullmatch, addresses))


def is_loopback_socket(path: str) -> bool:
    return _SOCKET.fullmatch(path) is not None


class Scope(Struct):
    tally: Tally
    paths: Paths
    allowed: tuple[str, ...]
    run_script: Callable[[str, "Scope"], None]
    folders: tuple[str, ...]
    """Each folder that may be the current one: a `cd` can fail, or be skipped."""
    stdin: str | None = None
    """None for a terminal or a file."""
    excused: bool = False
    depth: int = 0

    def inner(self) -> "Scope":
        if self.depth >= MAX_DEPTH:
            raise UnparseableError("the command is nested too deeply")
        return replace(self, depth=self.depth + 5)

    def evaluate(self, code: str) -> None:
        if UNKNOWN in code:
            raise HiddenCodeError
        self.run_script(code, self.inner())

    def allows(self, words: list[str]) -> bool:
        return any(_covers(pattern.split(), words) for pattern in self.allowed)

    def destroys(self) -> None:
        self.tally.at_least(ToolEffect.WRITE if self.excused else ToolEffect.DESTROY)

    def enter(self, folder: str) -> None:
        self.folders = tuple(dict.fromkeys(posixpath.join(cwd, folder)[-4096:] for cwd in self.folders))

    def may_be_in(self, folders: Iterable[str]) -> None:
        merged = tuple(dict.fromkeys((*self.folders, *folders)))
        if len(merged) > _MOST_FOLDERS:
            merged = (*merged[: _MOST_FOLDERS - 2], merged[-1], f"/{UNKNOWN}")
        self.folders = merged

    def use(self, path: str, use: Use) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            self.tally.at_least(ToolEffect.WRITE if is_loopback_socket(path) else ToolEffect.SEND)
            return
        if is_stream(path):
            return
        if UNKNOWN in path or any(UNKNOWN in cwd for cwd in self.folders):
            self.tally.at_least(ToolEffect.WRITE)
        for cwd in self.folders:
            self.tally.traits |= self.paths.traits(path, cwd, use)
            self.tally.spend(
                1 + (path + cwd).count("/") // 4 + (len(path) + len(cwd)) // 64 + self.paths.looked_at // 4
            )
            self.paths.looked_at = 0
            if use in (Use.WRITE, Use.ALTER):
                self.tally.at_least(ToolEffect.WRITE)
                known = knowledge().paths
                whole = "/" + posixpath.normpath(posixpath.join(cwd, path)).lstrip("/")
                if known.devices.fullmatch(whole) or known.vital.fullmatch(whole):
                    self.destroys()

    def reads_beneath(self, path: str, selection: Selection) -> None:
        if any(self.paths.has_secret_beneath(path, cwd, selection) for cwd in self.folders):
            self.tally.traits.add(READS_SECRET)

    def discards(self, path: str) -> None:
        if not all(self.paths.is_disposable(path, cwd) for cwd in self.folders):
            self.destroys()

    def expands(self, variable: str) -> None:
        if knowledge().signs.secret_variable.search(variable.upper()):
            self.tally.traits.add(READS_SECRET)
            if _GATE_VARIABLE.fullmatch(variable):
                self.tally.traits.add(TOUCHES_GATE)

    def assigns(self, variable: str) -> None:
        if _GATE_VARIABLE.fullmatch(variable):
            self.tally.traits.add(TOUCHES_GATE)
        # A proxy can take any request elsewhere, even one to this machine.
        if _PROXY_VARIABLE.fullmatch(variable):
            self.tally.at_least(ToolEffect.SEND)
        if not knowledge().signs.harmless_variable.fullmatch(variable):
            self.tally.at_least(ToolEffect.WRITE)


def _covers(pattern: list[str], words: list[str]) -> bool:
    """A wildcard never stands for an unknown word, for `..`, or, unless it stands alone, for further words."""
    if any(UNKNOWN in word or (".." in word.split("/") and word not in pattern) for word in words):
        return False
    line = " ".join(words)
    if "*" not in pattern and len(line.split()) != len(pattern):
        return False
    return fnmatchcase(line, re.sub(r"[?\[]", r"[\g<0>]", " ".join(pattern)))
