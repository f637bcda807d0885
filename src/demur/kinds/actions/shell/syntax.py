"""Parses Bash, and refuses what the grammar and the shell would read differently."""

import re
import time
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from demur.kinds.actions.shell.types import MAX_LENGTH, UnparseableError
from demur.kinds.actions.shell.words import misread, text_of

_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1a\ud800-\udfff]|\\\\\r|\r[^\n]")
"""To the grammar a carriage return parts two words. To the shell it does not."""
_EVALUATING = {"[": re.compile(r"-v\b"), "[[": re.compile(r"-(?:v|eq|ne|[lg][te])\b")}
_OPERATOR = re.compile(r"[<>|&;\n]")
_DOUBTFUL_HASH = re.compile(rb"(?:\\\s|[^ \t\n;&|(#])#")
_SPLIT_WORD = re.compile(rb"(?<=[^\n])(?:\\\n)++(?=[^ \t\n;&|<>)])")
_SPLIT_VARIABLE = re.compile(rb"\$\w*+(?:\\\n)++\w")
_MOST_SIGNS = 2000
"""The parser is quadratic in the stages of a broken pipeline, and in one line's expansions."""
_CHUNK = 1024
_MOST_SECONDS = 1.0


def parse(code: str) -> Node:
    if len(code) > MAX_LENGTH:
        raise UnparseableError(f"the command is longer than {MAX_LENGTH >> 10} KiB")
    if _CONTROL.search(code):
        raise UnparseableError("the command holds control characters")
    if code.count("|") > _MOST_SIGNS or any(line.count("$") > _MOST_SIGNS for line in code.split("\n")):
        raise UnparseableError("the command has too many parts")
    source = code.encode()
    if len(source) > _CHUNK:
        _refuse_slow(source)
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise UnparseableError("it is not valid shell syntax")
    _refuse_false_comments(root, source)
    if b"\\\n" in source:
        _refuse_split_words(root, source)
    return root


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


def refuse_false_end(node: Node, delimiter: str, source: bytes) -> None:
    """The grammar and the shell must agree on the line that ends a here-document."""
    parts = {child.type: child for child in node.children}
    text = text_of(parts["heredoc_body"])
    end, indent = parts["heredoc_end"], "\t" if "<<-" in parts else ""
    start = source.rfind(b"\n", 0, end.start_byte) + 1
    last = source[start : end.end_byte + 1].decode(errors="replace").lstrip(indent).rstrip("\n)")
    if last != delimiter or any(line.lstrip(indent) == delimiter for line in text.split("\n")):
        raise misread()


def refuse_joined_lines(node: Node, source: bytes) -> None:
    for before, after in pairwise(node.children):
        if b"\n" in _between(before, after, source):
            raise misread()


def word_groups(nodes: list[Node], source: bytes) -> list[list[Node]]:
    """The grammar splits some words that the shell does not, as at a continued line."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and not _between(groups[-1][-1], node, source):
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def _between(before: Node, after: Node, source: bytes) -> bytes:
    return source[before.end_byte : after.start_byte].replace(b"\\\n", b"")


def hides_operator(test: Node) -> bool:
    return test.children[0].type == "[" and _OPERATOR.search(unquoted(test)) is not None


def unquoted(node: Node) -> str:
    return re.sub(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", "", text_of(node), flags=re.DOTALL)


def _refuse_false_comments(root: Node, source: bytes) -> None:
    """The grammar starts a comment at some `#` signs that the shell reads as part of a word."""
    for found in _DOUBTFUL_HASH.finditer(source):
        node = root.descendant_for_byte_range(found.end() - 1, found.end())
        if node is not None and node.type == "comment" and node.start_byte == found.end() - 1:
            raise misread()


def _refuse_split_words(root: Node, source: bytes) -> None:
    """The grammar ends a word at a continued line. `word_groups` mends only arguments and redirections' targets."""
    if _SPLIT_VARIABLE.search(source):
        raise misread()
    for found in _SPLIT_WORD.finditer(source):
        around = root.descendant_for_byte_range(found.start() - 1, found.end() + 1) or root
        before = around.first_child_for_byte(found.start() - 1)
        if before is None or not before.is_named or before.end_byte != found.start():
            continue
        if around.type == "array" or before.type.endswith(("_assignment", "_redirect")):
            raise misread()


def evaluates_text(node: Node) -> bool:
    """Arithmetic and subscripts run any substitution that they find in a variable's value."""
    opening = node.children[0].type
    return opening == "((" or (opening in ("[", "[[") and bool(_EVALUATING[opening].search(text_of(node))))
