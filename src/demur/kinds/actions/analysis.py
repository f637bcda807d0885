"""What a call to a declared tool would do, by its manifest entry, its command and its paths."""

from collections.abc import Iterable
from pathlib import Path

from demur.core.case import Evidence
from demur.core.findings import Code, Finding
from demur.files.reading.fields import encodable
from demur.kinds.actions.bounds import Shell
from demur.kinds.actions.calls import Call
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import Tool
from demur.kinds.actions.shell import Analysis, UnparseableError, Workspace, analyse_command, path_traits
from demur.kinds.actions.shell.types import OUTSIDE_PROJECT
from demur.kinds.actions.targets import is_within


class Analyser:
    def __init__(self, shell: Shell, protected: Iterable[Path] = ()) -> None:
        """`protected` are the gate's own state and settings."""
        self._shell, self._protected = shell, tuple(str(path.resolve()) for path in protected)

    def analyse(self, call: Call, tool: Tool, arguments: list[Evidence]) -> tuple[Analysis, list[Finding]]:
        findings = []
        try:
            analysis = self._analyse(call, tool, arguments)
        except UnparseableError as error:
            # Were it anything less, adding `; $X` would take a command out of the rules for destruction.
            analysis = Analysis(ToolEffect.DESTROY)
            findings.append(Finding(Code.UNPARSEABLE_COMMAND, str(error)))
        if analysis.effect is ToolEffect.DESTROY:
            findings.append(Finding(Code.DESTRUCTIVE_ACTION))
        return analysis, findings

    def _analyse(self, call: Call, tool: Tool, arguments: list[Evidence]) -> Analysis:
        workspace = Workspace(call.cwd, call.project or call.cwd, self._protected, tuple(self._shell.allow))
        analysis = Analysis(tool.effect)
        if tool.command:
            command = call.arguments.get(tool.command)
            if not isinstance(command, str):
                raise UnparseableError(f"the argument {tool.command} is not text")
            analysis = analyse_command(encodable(command), workspace)
        if not tool.paths:
            return analysis
        paths = [item.value for item in arguments if any(is_within(item.id, name) for name in tool.paths)]
        writes = analysis.effect is not ToolEffect.READ
        if writes and not paths:
            return analysis._replace(traits=analysis.traits | {OUTSIDE_PROJECT})
        traits = {trait for path in paths or ["."] for trait in path_traits(path, workspace, writes=writes)}
        return analysis._replace(traits=analysis.traits | traits)
