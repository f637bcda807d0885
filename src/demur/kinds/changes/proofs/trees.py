"""Any language that tree-sitter parses.

Its grammars are more lenient than the languages' own, so the tree is not trusted alone: text that it passes
over counts as code, and so do line breaks and spaces wherever the language could give them a meaning.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from time import thread_time

from tree_sitter import Language, Node, Parser

from demur.kinds.changes.proofs.directives import Comment, pinned
from demur.kinds.changes.proofs.form import Form
from demur.kinds.changes.proofs.unproved import UnprovedError

MAX_SECONDS = 5.0

_COMMENTS = frozenset({"comment", "line_comment", "block_comment", "hash_bang_line"})
_OPERATOR = frozenset(b"+-*/%&|^<>=!?.:~")
_BEFORE_A_REGEX = frozenset({b"}", b"await", b"yield", b"of"})
_WORD = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$\"'`")


@dataclass(frozen=True)
class Grammar:
    module: str
    verbatim: frozenset[str]
    """Nodes that are compared as written, such as strings."""
    free_break: Callable[[bytes, bytes], bool]
    """Whether a line break between these two tokens means nothing."""
    function: str = "language"
    spaces_split_words: bool = False
    prose_tags: bool = False
    has_regexes: bool = False

    def form(self, text: str) -> Form:
        source = text.encode()
        root = _parse(_language(self.module, self.function), source)
        if root.has_error:
            raise SyntaxError
        code: list[object] = []
        comments: list[Comment] = []
        previous, gap = b"", b""
        code_end = end = line = counted = count = 0
        for node in self._leaves(root, source, code):
            start, stop = node.start_byte, node.end_byte
            if not (token := source[start:stop]).strip() and node.type not in self.verbatim:
                continue
            gap, end = gap + source[end:start] if start > end else gap, stop
            if node.type in _COMMENTS:
                if self.spaces_split_words and start and source[start - 1] not in b" \t\n":
                    code.append(token)  # The shell may take it for the rest of a word.
                line, counted = line + source.count(b"\n", counted, start), start
                comments.append(Comment(token.decode(), line, count))
                gap = _shortened(gap)
                continue
            if (
                self.has_regexes
                and token in (b"/", b"/=")
                and (previous in _BEFORE_A_REGEX or b"\n" in source[code_end:start])
            ):
                raise UnprovedError("has a `/` that may divide or begin a regular expression")
            code += self._between(previous, token, gap, source[code_end:start]), node.type, token
            previous, gap, code_end, count = token or previous, b"", stop, count + 1
        code.append(source[code_end:] if (gap + source[end:]).strip() else None)
        return Form(code, pinned(text, comments, prose_tags=self.prose_tags))

    def _leaves(self, root: Node, source: bytes, shape: list[object]) -> Iterator[Node]:
        """In order, while noting in `shape` where each inner node opens and closes."""
        pending: list[Node | None] = [*reversed(root.children)]
        while pending:
            node = pending.pop()
            if node is None:
                shape.append(")")
            elif (
                not node.child_count
                or node.type in self.verbatim
                or node.type in _COMMENTS
                or (self.spaces_split_words and source.startswith(b"((", node.start_byte))
            ):
                yield node
            else:
                shape.append(node.type)
                pending += None, *reversed(node.children)

    def _between(self, left: bytes, right: bytes, gap: bytes, with_comments: bytes) -> object:
        if gap.strip():  # Such as a continued line, after which even a comment matters.
            return with_comments
        if not left:
            return None
        if b"\n" in with_comments and not self.free_break(left, right):
            return "break" if b"\n" in gap else "break within a comment"
        could_join = any(left[-1] in each and right[0] in each for each in (_OPERATOR, _WORD) if right)
        return bool(with_comments) if self.spaces_split_words or could_join else None


def _parse(language: Language, source: bytes) -> Node:
    """Some short texts would take minutes. The parser can be stopped only if it reads through a function."""
    deadline = thread_time() + MAX_SECONDS
    try:
        tree = Parser(language).parse(
            lambda at, _: source[at : at + 4096], progress_callback=lambda *_: thread_time() > deadline
        )
    except ValueError as error:
        raise UnprovedError("takes too long to parse") from error
    return tree.root_node


def _shortened(gap: bytes) -> bytes:
    """Only what `_between` asks of it, so that many comments in a row take linear time."""
    return gap.strip()[:1] + b"\n" * (b"\n" in gap)


@cache
def _language(module: str, function: str) -> Language:
    return Language(getattr(import_module(module), function)())
