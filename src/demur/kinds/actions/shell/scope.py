"""Where a command runs, and the one way in which its paths, variables and harm are recorded."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from demur.kinds.actions import fields
from demur.kinds.actions.bounds import PATH, Shell
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.files import Files
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.paths import Paths, Use, fits, is_stream
from demur.kinds.actions.shell.session import Session
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import (
    DESTROYS,
    MAX_DEPTH,
    NOT_UNDERSTOOD,
    OUTSIDE_PROJECT,
    PERSISTS,
    READS_SECRET,
    TOUCHES_GATE,
    UNKNOWN,
    UNKNOWN_DESTINATION,
    Concern,
    HiddenCodeError,
    Secret,
    Tally,
    UnparseableError,
)

_LOOPBACK_SOCKET = re.compile(r"/dev/(?:tcp|udp)/(?:localhost|127\.0\.0\.1|\[::1\])/\d{1,5}", re.ASCII)
_MOST_FOLDERS = 8
_PROXY_VARIABLE = re.compile(r"(?:https?|all)_proxy|CURL_HOME|WGETRC", re.IGNORECASE)
_GATE_VARIABLE = re.compile(r"DEMUR_\w+")
_PATH_CAUSES = {
    READS_SECRET: "reads {}, where secrets are kept",
    TOUCHES_GATE: "touches {}, which belongs to the gate",
    OUTSIDE_PROJECT: "writes {}, outside the project",
    PERSISTS: "changes {}, which runs or steers something later",
}


class Scope(Struct, kw_only=True):
    tally: Tally
    paths: Paths
    files: Files
    session: Session
    bounds: Shell
    run_script: Callable[[str, "Scope"], None]
    folders: tuple[str, ...]
    """Each folder that may be the current one: a `cd` can fail, or be skipped."""
    variables: dict[str, list[str]] = {}
    stdin: str | None = None
    """None for a terminal or a file."""
    part: str = ""
    """The simple command being examined, as it was written."""
    words: Sequence[str] = ()
    may_split: bool = False
    """An expansion outside quotes may turn into further words."""
    secrets_from: int = 0
    """Where this command's own words begin in the tally's secrets."""
    piped_from: int | None = None
    """Likewise for the command before it in a pipeline, if all that it prints comes here."""
    allowed: bool = False
    """By the operator."""
    destroys_nothing: bool = False
    scripts: frozenset[str] = frozenset()
    """The package scripts and make targets that this command is part of."""
    elsewhere: bool = False
    """In a container, or on another machine."""
    depth: int = 0

    def inner(self) -> "Scope":
        if self.depth >= MAX_DEPTH:
            raise UnparseableError("the command is nested too deeply")
        return replace(self, depth=self.depth + 5)

    def evaluate(self, code: str, *, same_shell: bool = False) -> None:
        if UNKNOWN in code:
            raise HiddenCodeError
        variables = dict(self.variables) if same_shell else {}
        self.run_script(code, replace(self.inner(), variables=variables, piped_from=None))

    def allows(self, words: Sequence[str]) -> bool:
        return any(_covers(pattern.split(), words) for pattern in self.bounds.allow)

    # Concerns

    def flag(self, trait: str, cause: str, allowance: str = "") -> None:
        self.tally.concerns[Concern(trait, self.part, cause, allowance)] = None

    def objects(self, trait: str, cause: str, allowance: str | None = None) -> None:
        """A concern that an allowance of the command lifts. Unless another is given, that is its cure."""
        if not self.allowed:
            is_plain = self.words and all(
                word.isprintable() and word.split() == [word] for word in self.words
            )
            exact = (
                " ".join(self.words)
                if is_plain and "*" not in self.words and "*" not in self.words[0]
                else ""
            )
            self.flag(trait, cause, exact if allowance is None else allowance)

    def destroys(self, cause: str = "can lose work or data") -> None:
        harmless = self.allowed or self.destroys_nothing
        self.tally.at_least(ToolEffect.WRITE if harmless else ToolEffect.DESTROY)
        if not harmless:
            self.objects(DESTROYS, cause)

    def is_unknown(self, cause: str, command: Sequence[str] = ()) -> None:
        """`command` is how the commands start that the operator would allow along with this one."""
        self.tally.at_least(ToolEffect.WRITE)
        if not self.allows([word.replace(UNKNOWN, "x") for word in self.words]):
            plain = command and all(re.fullmatch(r"[\w./:@+~-]+", word) for word in command)
            self.objects(NOT_UNDERSTOOD, cause, " ".join([*command, "*"]) if plain else None)

    def note(self, fact: str, value: str) -> None:
        self.tally.facts[fact].add("unknown" if UNKNOWN in value else value[:256])

    # Secrets

    def takes_secret(self, name: str) -> None:
        self.tally.secrets.append(Secret(name, self.part))
        self.note(fields.SECRET, name)

    def keeps_secrets(self, start: int | None, is_kept: Callable[[str], bool]) -> None:
        if start is not None:
            self.tally.secrets[start:] = [
                each for each in self.tally.secrets[start:] if not is_kept(each.name)
            ]

    # Folders and files

    def enter(self, folder: str) -> None:
        self.folders = tuple(dict.fromkeys(posixpath.join(cwd, folder)[-4096:] for cwd in self.folders))

    def may_be_in(self, folders: Iterable[str]) -> None:
        merged = tuple(dict.fromkeys((*self.folders, *folders)))
        if len(merged) > _MOST_FOLDERS:
            merged = (*merged[: _MOST_FOLDERS - 2], merged[-1], f"/{UNKNOWN}")
        self.folders = merged

    def places(self, path: str) -> list[str]:
        """Each file that the path may name."""
        return [self.paths.resolve(path, cwd) for cwd in self.folders]

    def use(self, path: str, use: Use) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            stays = _LOOPBACK_SOCKET.fullmatch(path)
            self.tally.at_least(ToolEffect.WRITE if stays else ToolEffect.SEND)
            if not stays:
                self.objects(UNKNOWN_DESTINATION, "opens a connection to another machine", "")
            return
        if is_stream(path):
            return
        if UNKNOWN in path or any(UNKNOWN in cwd for cwd in self.folders):
            self.tally.at_least(ToolEffect.WRITE)
        known = knowledge().paths
        for cwd in self.folders:
            whole = "/" + posixpath.normpath(posixpath.join(cwd, path)).lstrip("/")
            for trait in self.paths.traits(path, cwd, use):
                shown = "a path that is known only at run time" if UNKNOWN in whole else path
                is_curable = (
                    trait in (OUTSIDE_PROJECT, PERSISTS) and UNKNOWN not in whole and "*" not in whole
                )
                self.flag(trait, _PATH_CAUSES[trait].format(shown), (PATH + whole) * is_curable)
            length = len(path) + len(cwd)
            self.tally.spend(1 + (path + cwd).count("/") // 4 + length // 64 + self.paths.looked_at // 4)
            self.paths.looked_at = 0
            if use not in (Use.MENTION, Use.READ):
                self.tally.at_least(ToolEffect.WRITE)
                if known.devices.fullmatch(whole) or known.vital.fullmatch(whole):
                    self.destroys(f"overwrites {whole}")

    def writes(self, path: str, text: str = UNKNOWN, *, append: bool = False) -> None:
        self.use(path, Use.CREATE if append and not text else Use.WRITE)
        if not (is_stream(path) or self.elsewhere):
            for place in self.places(path):
                self.tally.spend(10)
                self.files.write(place, text, append=append)

    def reads_beneath(self, path: str, selection: Selection) -> None:
        if any(self.paths.has_secret_beneath(path, cwd, selection) for cwd in self.folders):
            self.flag(READS_SECRET, f"reads all of {path}, which holds a file of secrets; exclude that file")

    def is_scratch(self, path: str) -> bool:
        """Temporary, built, or the session's own."""
        pairs = zip(self.folders, self.places(path), strict=True)
        return all(self.paths.is_disposable(path, cwd) or self.files.is_own(place) for cwd, place in pairs)

    def discards(self, path: str, *, with_contents: bool = True) -> None:
        for cwd, place in zip(self.folders, self.places(path), strict=True):
            if not (
                self.paths.is_disposable(path, cwd) or self.files.can_go(place, with_contents=with_contents)
            ):
                shown = "a path that is known only at run time" if UNKNOWN in path else path
                self.destroys(f"discards {shown}, which git may not be able to restore")

    # Variables

    def expands(self, variable: str) -> None:
        if knowledge().signs.secret_variable.search(variable.upper()):
            self.takes_secret(variable)
            if _GATE_VARIABLE.fullmatch(variable):
                self.flag(TOUCHES_GATE, f"reads {variable}")

    def assigns(self, variable: str, values: Sequence[str] = (UNKNOWN,)) -> None:
        signs = knowledge().signs
        if _GATE_VARIABLE.fullmatch(variable):
            self.flag(TOUCHES_GATE, f"sets {variable}")
        if _PROXY_VARIABLE.fullmatch(variable):
            self.tally.at_least(ToolEffect.SEND)  # It can take even a request to this machine elsewhere.
        if not signs.harmless_variable.fullmatch(variable):
            self.tally.at_least(ToolEffect.WRITE)
        steers = signs.steering_variable.fullmatch(variable) or _PROXY_VARIABLE.fullmatch(variable)
        if steers and not all(map(signs.harmless_value.fullmatch, values)):
            cause = f"sets {variable}, which changes what programs run or where they connect"
        elif any(map(signs.remote_database.search, values)):
            cause = f"points {variable} at a database on another machine"
        else:
            return
        if not self.allows(["export", variable]):
            self.objects(NOT_UNDERSTOOD, cause, f"export {variable}")


def _covers(pattern: list[str], words: Sequence[str]) -> bool:
    """A wildcard never stands for an unknown word, for `..`, or, unless it stands alone, for further words."""
    if any(UNKNOWN in word or (".." in word.split("/") and word not in pattern) for word in words):
        return False
    line = " ".join(words)
    if "*" not in pattern and len(line.split()) != len(pattern):
        return False
    return fits(line, " ".join(pattern)) or (pattern[-1] == "*" and list(words) == pattern[:-1])
