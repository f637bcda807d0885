"""The values that each of a script's variables may hold."""

import re
from collections import Counter
from functools import cached_property

from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import UNKNOWN
from demur.kinds.actions.shell.words import misread

_BARE_NAME = re.compile(r"(?<![\w$])(?<!\$\{)[A-Za-z_]\w*")
_MOST_VALUES = 64


class Variables:
    def __init__(self, code: str, scope: Scope) -> None:
        self._code, self._scope = code, scope
        self._values: dict[str, list[str]] = {}

    def expand(self, name: str) -> list[str]:
        self._scope.expands(name)
        if name == "IFS":
            raise misread()
        if name in self._values:
            return self._values[name]
        if name == "PWD":
            return list(self._scope.folders)
        usual = {"HOME": self._scope.paths.home, "TMPDIR": "/tmp"}  # noqa: S108
        if name in usual:
            return [UNKNOWN, usual[name]] if self._mentions[name] or name == "TMPDIR" else [usual[name]]
        return [UNKNOWN]

    def bind(self, name: str, values: list[str], surely: bool) -> None:
        """A value is certain only when nothing else in the script could set the variable."""
        self._scope.assigns(name)
        if not surely or self._mentions[name] > 1 or self._mentions["IFS"] or name in self._values:
            values = [UNKNOWN, *values, *self._values.get(name, ())]
        fits = len(values) <= _MOST_VALUES
        self._values[name] = list(dict.fromkeys(values)) if fits else [UNKNOWN, *values[: _MOST_VALUES - 1]]

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter(_BARE_NAME.findall(re.sub(r"(?<=[=/.-])\w+|['\"\\]", "", self._code)))
