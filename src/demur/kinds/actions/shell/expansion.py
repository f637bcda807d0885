"""Works out words and assignments as the shell would, with whatever runs or is read on the way."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from tree_sitter import Node

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.syntax import word_groups
from demur.kinds.actions.shell.types import ENVIRONMENT, PIPE, UNKNOWN
from demur.kinds.actions.shell.words import EXPANSIONS, misread, text_of, words_of

_BARE_NAME = re.compile(r"(?<![\w$])(?<!\$\{)[A-Za-z_]\w*")
_MOST_VALUES = 64
WORDS = frozenset({"string", "concatenation", "raw_string", "ansi_c_string"})
_PLAIN_EXPANSION = re.compile(r"\$(\w+)|\$\{(\w+)\}")


class Variables:
    def __init__(self, code: str, scope: Scope) -> None:
        self._code, self._scope = code, scope
        self._values = scope.variables

    def expand(self, name: str) -> list[str]:
        if UNKNOWN in "".join(
            self._values.get(name, UNKNOWN)
        ):  # A value that the command spells out is no secret.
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
        self._scope.assigns(name, values)
        if not surely or self._mentions[name] > 1 or self._mentions["IFS"] or name in self._values:
            values = [UNKNOWN, *values, *self._values.get(name, ())]
        fits = len(values) <= _MOST_VALUES
        self._values[name] = list(dict.fromkeys(values)) if fits else [UNKNOWN, *values[: _MOST_VALUES - 1]]

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter(_BARE_NAME.findall(re.sub(r"(?<=[=/.-])\w+|['\"\\]", "", self._code)))


class Expander:
    """A word can hold whole statements. Those go back to `visit` or `subshell`, which return what they print."""

    def __init__(
        self,
        scope: Scope,
        variables: Variables,
        visit: Callable[[Node], str],
        subshell: Callable[[Node], str],
    ) -> None:
        self._scope, self._variables = scope, variables
        self._visit, self._subshell = visit, subshell

    def words(self, nodes: list[Node]) -> list[str]:
        words = []
        for group in word_groups(nodes):
            found = words_of(group, self.expand)
            self._scope.tally.spend(len(found) + sum(map(len, found)) // 64)
            words += found
        return words

    def expand(self, node: Node) -> list[str]:
        scope, text = self._scope, text_of(node).strip()
        if node.type == "command_substitution":
            return [self._subshell(node).rstrip("\n")]
        if node.type == "process_substitution":
            stdin, scope.stdin = scope.stdin, UNKNOWN
            self._subshell(node)
            scope.stdin = stdin
            return [PIPE]
        if plain := _PLAIN_EXPANSION.fullmatch(text):
            return self._variables.expand(plain[1] or plain[2])
        if node.type != "simple_expansion":
            scope.tally.at_least(ToolEffect.WRITE)  # Subscripts, offsets and defaults can assign or evaluate.
        if text.startswith("${!") and not text.endswith("]}"):
            scope.takes_secret(ENVIRONMENT)
        values = [UNKNOWN]
        if (name := re.match(r"\$\{(\w++)(?!:?\+)", text)) is not None:
            values += self._variables.expand(name[1])
        gives_operand = not any(child.type == "?" for child in node.children)
        for child in node.named_children:
            if node.type == "array" or (child.type in WORDS and gives_operand):
                values += self.words([child])
            else:
                self._visit(child)
        return list(dict.fromkeys(values))

    def assignment(self, node: Node, surely: bool) -> None:
        name, value = node.children[0], node.child_by_field_name("value")
        values = [""]
        if value is not None:
            values = self.expand(value) if value.type in EXPANSIONS else self.words([value])
        self._visit(name)
        self._variables.bind(text_of(name), values, surely and node.children[1].type == "=")

    def declaration(self, node: Node, surely: bool) -> None:
        keyword = node.children[0].type
        words: list[str] = []
        for child in node.named_children:
            if child.type == "variable_assignment":
                self.assignment(child, surely and not words)
            else:
                words += self.words([child])
        if "-n" in words:
            raise misread()  # One variable becomes another's alias.
        self._scope.tally.at_least(ToolEffect.WRITE if words else ToolEffect.READ)
        names = [word for word in words if not word.startswith("-")]
        for name in names:
            self._variables.bind(name.partition("=")[0], [UNKNOWN] * ("=" in name), surely=False)
            if "-p" in words:
                self._scope.expands(name)
        if keyword != "unset" and not names and len(words) == node.named_child_count and "-f" not in words:
            self._scope.takes_secret(ENVIRONMENT)
