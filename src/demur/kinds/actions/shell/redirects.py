"""What redirections and here-documents read, write, and feed to a command."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tree_sitter import Node

from demur.kinds.actions.shell.expansion import Expander
from demur.kinds.actions.shell.paths import Use
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.syntax import refuse_false_end, refuse_joined_lines, word_groups
from demur.kinds.actions.shell.types import UNKNOWN
from demur.kinds.actions.shell.words import interpolated, text_of


class Redirects(NamedTuple):
    stray: list[Node]
    """Later arguments, which the grammar wrongly hangs on a redirection."""
    following: list[Node]
    """Likewise what follows a here-document's marker."""
    outputs: list[tuple[str, bool]]
    """The files that get what the command prints, and whether it is appended."""


def apply_redirects(redirects: Iterable[Node], source: bytes, scope: Scope, expander: Expander) -> Redirects:
    stray, following, outputs = found = Redirects([], [], [])
    for node in redirects:
        if node.type == "heredoc_redirect":
            scope.stdin = _here_document(node, source, scope, expander)
            more = apply_redirects(node.children_by_field_name("redirect"), source, scope, expander)
            stray += [*node.children_by_field_name("argument"), *more.stray]
            following += [child for child in node.children if child.type == "pipeline"]
            following += node.children_by_field_name("right")
            outputs += more.outputs
            continue
        refuse_joined_lines(node, source)
        operator = next(child.type for child in node.children if not child.is_named)
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        first_word = word_groups(targets, source)[0] if targets and not operator.endswith("-") else []
        stray += targets[len(first_word) :]
        words = expander.words(first_word)
        if operator == "<<<":
            scope.stdin = " ".join(words)
            continue
        for word in words:
            if operator.endswith("&") and (word.isdigit() or word == "-"):
                scope.stdin = UNKNOWN if operator.startswith("<") else scope.stdin
            elif operator.startswith("<"):
                scope.use(word, Use.READ)
                scope.stdin = UNKNOWN  # Or `sh < script` would run unread.
            else:
                scope.use(word, Use.WRITE)
                outputs.append((word, operator.endswith(">>")))
    return found


def _here_document(node: Node, source: bytes, scope: Scope, expander: Expander) -> str:
    parts = {child.type: child for child in node.children}
    body, marker = parts.get("heredoc_body"), text_of(parts["heredoc_start"])
    if body is None:
        return ""
    text, delimiter = text_of(body), re.sub(r"['\"\\]", "", marker)
    refuse_false_end(node, delimiter, source)
    if marker != delimiter:
        return text
    for name in re.findall(r"(?<!\\)(?:\\\\)*+\$\{?(\w+)", text):
        scope.expands(name)
    return "\n".join(interpolated(body, 0, body.end_byte - body.start_byte, expander.expand))
