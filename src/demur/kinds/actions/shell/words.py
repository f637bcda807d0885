"""Turns a word's syntax into the text that a program would be given."""

import codecs
import re
from collections.abc import Callable
from itertools import product
from math import prod

from tree_sitter import Node

from demur.kinds.actions.shell.paths import expand_tilde
from demur.kinds.actions.shell.types import UNKNOWN, UnparseableError

Expand = Callable[[Node], list[str]]
"""Every value that an expansion or substitution may have."""

EXPANSIONS = frozenset(
    {"simple_expansion", "expansion", "command_substitution", "process_substitution", "arithmetic_expansion"}
)
_JOINED = frozenset({"concatenation", "command_name"})
_MOST_WORDS = 256
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])')
_HIDDEN = re.compile(r"`|\$[(\[]|\$\{")
# Unquoted braces, commas, breaks and empty values are marked, to tell them from quoted ones.
_OPEN, _COMMA, _CLOSE, _BREAK, _EMPTY = "\x01", "\x02", "\x03", "\x04", "\x05"
_MARK, _UNMARK = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE), str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}")
_BRACES = re.compile("\x01([^\x01\x03]*+)\x03")
_RANGE = re.compile(r"-?\w+\.\.-?\w+(?:\.\.-?\d+)?")


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def misread() -> UnparseableError:
    return UnparseableError("its quoting or line breaks cannot be read with certainty")


def unreadable() -> UnparseableError:
    """It may well be valid: the grammar knows less than Bash."""
    return UnparseableError("demur cannot read its syntax")


def refuse_hidden_code(literal: str) -> None:
    """The grammar takes some substitutions for plain text, which a shell would run."""
    if _HIDDEN.search(_ESCAPE.sub("", literal)):
        raise misread()


def words_of(nodes: list[Node], expand: Expand) -> list[str]:
    """The words that adjacent nodes make. One with several possible values gives them all."""
    pieces = _joined([_values(node, expand) for node in nodes])
    found = [word for piece in pieces for whole in _unbraced(piece) for word in _split(whole)]
    if any(b"~" in (node.text or b"") for node in nodes[:1]) and not text_of(nodes[0]).startswith(("'", '"')):
        return [_tilde(word) for word in found]
    return found


def _interpolated(node: Node, expand: Expand) -> list[str]:
    """The inside of double quotes."""
    source, start, pieces = node.text or b"", 1, []
    for child in (*(child for child in node.children if child.type in EXPANSIONS), None):
        own = (child.text or b"") if child else b""
        # The grammar counts white space before an expansion as part of it.
        stop = child.start_byte - node.start_byte + len(own) - len(own.lstrip()) if child else -1
        literal = source[start:stop].decode()
        refuse_hidden_code(literal)
        pieces.append([_QUOTED_ESCAPE.sub(r"\1", literal)])
        if child:
            pieces.append(expand(child))
            start = child.end_byte - node.start_byte
    return _joined(pieces)


def _values(node: Node, expand: Expand) -> list[str]:
    kind = node.type
    if kind in _JOINED:
        return _joined([_values(child, expand) for child in node.children])
    if kind in EXPANSIONS or kind == "array":
        return [re.sub(r"[ \t\n]+", _BREAK, value) or _EMPTY for value in expand(node)]
    if kind == "string":
        return _interpolated(node, expand)
    text = text_of(node)
    if kind == "raw_string":
        return [text[1:-1]]
    if kind == "ansi_c_string":
        return [_ansi_c(text[2:-1])]
    if kind == "$":
        return [UNKNOWN]
    refuse_hidden_code(text)
    if re.search(r"[\n;&|<>'\"\\]", text):
        raise misread()
    return [text.translate(_MARK)]


def _ansi_c(text: str) -> str:
    if re.search(r"\\[^abfnrtvx0-7uU\\'\"]", text):
        return UNKNOWN
    try:
        decoded = codecs.decode(text.encode("ascii", "backslashreplace"), "unicode_escape")
    except UnicodeError:
        return UNKNOWN
    return re.sub("[\x01-\x05\ud800-\udfff]", UNKNOWN, decoded)


def _joined(pieces: list[list[str]]) -> list[str]:
    if len(pieces) == 1:
        return pieces[0]
    count = prod(map(len, pieces))
    if count > _MOST_WORDS or count * sum(len(max(piece, key=len)) for piece in pieces) > 1 << 20:
        raise UnparseableError("a word expands too far")
    return ["".join(choice) for choice in product(*pieces)]


def _unbraced(word: str) -> list[str]:
    if _OPEN not in word:
        return [word.translate(_UNMARK)]
    done: list[str] = []
    waiting, steps = [word], 0
    while waiting:
        word = waiting.pop()
        if (steps := steps + 1 + len(word) // 1024) > 4 * _MOST_WORDS:
            raise UnparseableError("a word expands too far")
        if (found := _BRACES.search(word)) is None:
            done.append(word.translate(_UNMARK))
            continue
        choices = found[1].split(_COMMA)
        if len(choices) == 1:
            choices = ["*" if _RANGE.fullmatch(found[1]) else f"{{{found[1]}}}"]
        waiting += [word[: found.start()] + choice + word[found.end() :] for choice in reversed(choices)]
    return done


def _split(word: str) -> list[str]:
    if _BREAK not in word and _EMPTY not in word:
        return [word]
    return list(filter(None, word.replace(_EMPTY, "").split(_BREAK)))


def _tilde(word: str) -> str:
    name, equals, value = word.partition("=")
    if word.startswith(("~+", "~-")):
        return UNKNOWN + word[2:]
    return expand_tilde(name) + equals + expand_tilde(value)
