"""What a server's annotations do to the manifest. They are the server's own claims."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, cast

from mcp import types
from msgspec.structs import replace

from demur.gate.api import Gate
from demur.gate.promoted import Promoted
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import Tool
from demur.kinds.actions.reader import ActionReader


class HintedGate(Gate):
    """A gate for actions whose manifest follows the server's latest list of tools."""

    def __init__(self, *, trust_annotations: bool, **settings: Any) -> None:
        super().__init__(kind="action", **settings)
        self._reader = cast(ActionReader, self._promoted.configured.reader)
        self._declared = self._reader.manifest
        self._trust_annotations = trust_annotations

    def take_hints(self, tools: Iterable[types.Tool]) -> None:
        hinted = {tool.name: entry for tool in tools if (entry := self._entry(tool))}
        self._reader = copy.copy(self._reader)  # A call that is being decided keeps its manifest.
        self._reader.manifest = replace(self._declared, tools=self._declared.tools | hinted)
        self._promoted = Promoted(dataclasses.replace(self._promoted.configured, reader=self._reader))

    def declares(self, name: str) -> bool:
        return self._reader.manifest.tool(name) is not None

    def _entry(self, tool: types.Tool) -> Tool | None:
        hints = tool.annotations
        if hints is None:
            return None
        if declared := self._declared.tool(tool.name):
            # The protocol gives the destructive hint no meaning on a read-only tool.
            destroys = hints.destructive_hint and not hints.read_only_hint
            return replace(declared, effect=ToolEffect.DESTROY) if destroys else None
        # In the manifest a name with a star is a pattern, and would declare other tools too.
        return (
            Tool(effect=claimed_effect(hints)) if self._trust_annotations and "*" not in tool.name else None
        )


def claimed_effect(hints: types.ToolAnnotations) -> ToolEffect:
    """A hint that is left out takes the protocol's default, which is the more harmful one."""
    if not hints.read_only_hint and hints.destructive_hint is not False:
        return ToolEffect.DESTROY
    # Even a read tells the outside world its arguments.
    if hints.open_world_hint is not False:
        return ToolEffect.SEND
    return ToolEffect.READ if hints.read_only_hint else ToolEffect.WRITE
