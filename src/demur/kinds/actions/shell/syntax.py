"""Parses Bash, and refuses what the grammar and the shell would read differently."""

import re
import time
from functools import cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from demur.kinds.actions.shell.respelling import Respelt, respell
from demur.kinds.actions.shell.types import MAX_LENGTH, UnparseableError
from demur.kinds.actions.shell.words import EXPANSIONS, misread, text_of, unreadable

_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1a\ud800-\udfff]|\\\\\r|\r[^\n]")
"""To the grammar a carriage return parts two words. To the shell it does not."""
_EVALUATING = re.compile(r"-(?:v|eq|ne|[lg][te])\b")
_AGREED = EXPANSIONS | {
    *("string", "raw_string", "ansi_c_string", "comment", "file_descriptor"),
    *("heredoc_redirect", "herestring_redirect", "regex", "extglob_pattern"),
}
"""The grammar may find these only where the scanner did, and so the last four nowhere."""
_SPACE = re.compile(rb"\s*+")
_MOST_SIGNS = 2000
"""The parser is quadratic in the stages of a broken pipeline, and in one line's expansions."""
_CHUNK = 1024
_MOST_SECONDS = 1.0


class Parsed(NamedTuple):
    root: Node
    source: bytes
    """What the grammar read."""
    respelt: Respelt

    def meaning(self, node: Node) -> str | None:
        """A redirection's true operator, or the text of a here-document that does not expand."""
        return self.respelt.meanings.get(node.start_byte)

    def written(self, node: Node) -> str:
        """As the agent wrote it."""
        start, end = self.respelt.starts.get(node.start_byte), self.respelt.ends.get(node.end_byte)
        return start[0][start[1] : end].decode(errors="replace") if start and end else text_of(node)


def parse(code: str) -> Parsed:
    if len(code) > MAX_LENGTH:
        raise UnparseableError(f"the command is longer than {MAX_LENGTH >> 10} KiB")
    if _CONTROL.search(code):
        raise UnparseableError("the command holds control characters")
    if code.count("|") > _MOST_SIGNS or any(line.count("$") > _MOST_SIGNS for line in code.split("\n")):
        raise UnparseableError("the command has too many parts")
    respelt = respell(code.encode())
    source = bytes(respelt.source)
    if len(source) > _CHUNK:
        _refuse_slow(source)
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise unreadable()
    _refuse_disagreement(root, source, respelt.nodes)
    return Parsed(root, source, respelt)


def _refuse_slow(source: bytes) -> None:
    """A trial parse that can be stopped: recovery from errors is quadratic, and no count of signs foretells it."""
    deadline = time.thread_time() + _MOST_SECONDS
    try:
        Parser(_bash()).parse(
            lambda at, _: source[at : at + _CHUNK], progress_callback=lambda *_: time.thread_time() > deadline
        )
    except ValueError:
        raise UnparseableError("the command takes too long to parse") from None


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _refuse_disagreement(root: Node, source: bytes, expected: set[tuple[str, int, int]]) -> None:
    """The scanner and the grammar each read the whole script. Neither is trusted where the other differs."""
    found, waiting = set(), [root]
    while waiting:
        node = waiting.pop()
        kind, start, end = node.type, node.start_byte, node.end_byte
        # In quotes, the grammar counts white space as part of what follows.
        if space := _SPACE.match(source, start, end):
            start = space.end()
        found.add((kind, start, end))
        if kind in _AGREED and (kind, start, end) not in expected:
            raise misread()
        # The signs in an expression neither redirect nor part commands.
        waiting += node.named_children if kind.endswith("_expression") else node.children
    if not expected <= found:
        raise misread()


def word_groups(nodes: list[Node]) -> list[list[Node]]:
    """The grammar splits some words that the shell does not."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and groups[-1][-1].end_byte == node.start_byte:
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def unquoted(node: Node) -> str:
    return re.sub(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", "", text_of(node), flags=re.DOTALL)


def evaluates_text(node: Node) -> bool:
    """Arithmetic and subscripts run any substitution that they find in a variable's value."""
    opening = node.children[0].type
    return opening == "((" or (opening == "[[" and bool(_EVALUATING.search(text_of(node))))
