"""What redirections and here-documents read, write, and feed to a command."""

from collections.abc import Iterable
from typing import NamedTuple

from tree_sitter import Node

from demur.kinds.actions.shell.expansion import Expander
from demur.kinds.actions.shell.paths import Use
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.syntax import Parsed, word_groups
from demur.kinds.actions.shell.types import UNKNOWN


class Redirects(NamedTuple):
    stray: list[Node]
    """Later arguments, which the grammar wrongly hangs on a redirection."""
    outputs: list[tuple[str, bool]]
    """The files that get what the command prints, and whether it is appended."""


def apply_redirects(redirects: Iterable[Node], parsed: Parsed, scope: Scope, expander: Expander) -> Redirects:
    stray, outputs = found = Redirects([], [])
    for node in redirects:
        sign = next(child for child in node.children if not child.is_named)
        operator = parsed.meaning(sign) or sign.type
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        first_word = word_groups(targets)[0] if targets and not operator.endswith("&-") else []
        stray += targets[len(first_word) :]
        if operator.startswith("<<"):
            text = parsed.meaning(first_word[0])
            if text is None:
                text = (" " if operator == "<<<" else "\n").join(expander.words(first_word))
            # Text on another descriptor leaves the input as it was, but the program may read either.
            is_input = node.child_by_field_name("descriptor") is None
            scope.stdin = text if is_input else f"{scope.stdin or ''}\n{UNKNOWN}\n{text}"
            continue
        for word in expander.words(first_word):
            if operator.endswith("&") and (word.isdigit() or word == "-"):
                scope.stdin = UNKNOWN if operator.startswith("<") else scope.stdin
                continue
            if operator.startswith("<"):
                scope.use(word, Use.READ)
                scope.stdin = UNKNOWN  # Or `sh < script` would run unread.
            if ">" in operator:
                scope.use(word, Use.WRITE)
                outputs.append((word, operator.endswith((">>", "<>"))))
    return found
