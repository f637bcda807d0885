"""What a call to a declared tool would do, by its manifest entry, its command, its paths and its addresses."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from demur.core.case import ALLOWANCE, Evidence
from demur.core.findings import Code, Finding
from demur.files.reading.fields import encodable
from demur.files.text import one_line
from demur.kinds.actions import fields
from demur.kinds.actions.bounds import SECRET, Shell, as_manifest_entry
from demur.kinds.actions.calls import Call
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import Tool
from demur.kinds.actions.shell import Analysis, UnparseableError, Workspace, analysing
from demur.kinds.actions.shell.network import fetches
from demur.kinds.actions.shell.paths import LONGEST_PATH, Use, expand_home
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import (
    DESTROYS,
    NOT_UNDERSTOOD,
    OUTSIDE_PROJECT,
    READS_SECRET,
    SENDS,
    TOUCHES_GATE,
    UNKNOWN,
    Concern,
)
from demur.kinds.actions.targets import is_within

_CODES = {DESTROYS: Code.DESTRUCTIVE_ACTION, NOT_UNDERSTOOD: Code.NOT_UNDERSTOOD}
_MOST_NAMED = 5


class Analyser:
    def __init__(
        self,
        shell: Shell,
        protected: Iterable[Path] = (),
        *,
        memory: Path | None = None,
        cure: Callable[[str], str] = as_manifest_entry,
    ) -> None:
        """`protected` are the gate's own state and settings. `cure` says how to grant an allowance."""
        self._shell, self._protected = shell, tuple(str(path.resolve()) for path in protected)
        self._memory, self._cure = memory, cure

    def analyse(self, call: Call, tool: Tool, arguments: list[Evidence]) -> tuple[Analysis, list[Finding]]:
        if not (tool.command or tool.paths or tool.urls or self._memory):
            destroys = tool.effect is ToolEffect.DESTROY
            return Analysis(tool.effect), [Finding(Code.DESTRUCTIVE_ACTION)] * destroys
        workspace = Workspace(call.cwd, call.project or call.cwd, self._protected, self._shell, self._memory)
        try:
            analysis = analysing(workspace, partial(_examine, call, tool, arguments))
        except UnparseableError as error:
            detail = f"in {_quoted(error.part)}, {error}" if error.part else str(error)
            # Were it anything less, adding `; $X` would take a command out of the rules for destruction.
            findings = [Finding(Code.UNPARSEABLE_COMMAND, f"{detail}; spell the command out, or approve it")]
            return Analysis(ToolEffect.DESTROY), [*findings, Finding(Code.DESTRUCTIVE_ACTION)]
        concerns = sorted(analysis.concerns, key=lambda each: each.trait != DESTROYS)[:_MOST_NAMED]
        if TOUCHES_GATE in analysis.traits or {READS_SECRET, SENDS} <= analysis.traits:
            # These are denied, and only a secret's own host can lift that.
            concerns = [
                each if each.allowance.startswith(SECRET) else each._replace(allowance="")
                for each in concerns
            ]
        allowances = {encodable(each.allowance) for each in concerns} - {""}
        return analysis._replace(facts={**analysis.facts, ALLOWANCE: allowances}), [
            *map(self._finding, concerns)
        ]

    def _finding(self, concern: Concern) -> Finding:
        detail = f"{_quoted(concern.part)} {one_line(concern.cause, 200)}"
        if concern.allowance and len(concern.allowance) <= 200:
            detail += f" (to allow it: {one_line(self._cure(concern.allowance), 400)})"
        return Finding(_CODES.get(concern.trait, Code.OUT_OF_BOUNDS), encodable(detail))


def _quoted(part: str) -> str:
    return f"`{one_line(part, 100)}`"


def _examine(call: Call, tool: Tool, arguments: list[Evidence], scope: Scope) -> None:
    def values(names: Iterable[str]) -> list[str]:
        return [item.value for item in arguments if any(is_within(item.id, name) for name in names)]

    if tool.command:
        if not isinstance(command := call.arguments.get(tool.command), str):
            raise UnparseableError(f"the argument {tool.command} is not text")
        scope.run_script(encodable(command), scope)
    else:
        scope.part = encodable(call.tool)
        scope.destroys() if tool.effect is ToolEffect.DESTROY else scope.tally.at_least(tool.effect)
    for address in values(tool.urls):
        fetches(address, scope)
    if not tool.paths:
        return
    paths = [expand_home(path) if len(path) <= LONGEST_PATH else f"/{UNKNOWN}" for path in values(tool.paths)]
    for place in (place for path in paths for place in scope.places(path)):
        scope.note(fields.PATH, place)
    if scope.tally.effect is ToolEffect.READ:
        for path in paths or ["."]:
            for each in _alternatives(path):
                scope.use(each, Use.READ)
        return
    if not paths:
        scope.flag(OUTSIDE_PROJECT, "names no file, so where it writes cannot be told")
    edits = [item.value for item in arguments if re.search(r"new_(?:string|source)$", item.id)]
    for path in paths:
        scope.use(path, Use.ALTER)
        scope.writes(
            path, "\n".join(values(["content"]) or edits or [UNKNOWN]), append=not values(["content"])
        )


def _alternatives(glob: str) -> Iterator[str]:
    """A search tool's glob takes braces, commas and spaces."""
    yield glob
    yield from filter(None, re.split(r"[{},\s]", glob)[:64] if re.search(r"[{,\s]", glob) else ())
    if found := re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", glob):
        yield from (found[1] + choice + found[3] for choice in found[2].split(",")[:64])
