"""Python, by its own parser. A docstring is code: any module can read it, and doctest runs it."""

import ast
import io
import re
import tokenize
import warnings

from demur.kinds.changes.proofs.directives import Comment, may_be_obeyed, pinned
from demur.kinds.changes.proofs.form import Form
from demur.kinds.changes.proofs.unproved import UnprovedError

_LAYOUT = frozenset({tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.NEWLINE})
_FROM_HASH = re.compile(r"#.*")


def form(text: str) -> Form:
    source = text.encode()
    # Under UTF-7 and the like, a comment can spell a line break.
    if tokenize.detect_encoding(io.BytesIO(source).readline)[0] != "utf-8":
        raise UnprovedError("declares an encoding other than UTF-8")
    with warnings.catch_warnings(action="ignore"):
        tree = _flat(ast.parse(source))
    # Tokenizing is slow. With one `#` on a line, any comment there is exactly what follows it.
    if not any("#" in each.lstrip("#") or may_be_obeyed(each) for each in set(_FROM_HASH.findall(text))):
        return Form(tree)
    tokens: list[str] = []
    comments = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            comments.append(Comment(token.string, token.start[0] - 1, len(tokens)))
        elif token.type not in _LAYOUT:
            tokens.append(token.string)
    # Positions count tokens, so they compare only while the tokens are the same.
    return Form(tree, (directives, tokens) if (directives := pinned(text, comments)) else None)


def _flat(tree: ast.AST) -> list[object]:
    """As `ast.dump`, but faster, and at any depth."""
    flat: list[object] = []
    pending: list[object] = [tree]
    while pending:
        each = pending.pop()
        if isinstance(each, ast.AST):
            flat.append(type(each))
            pending += [getattr(each, name, None) for name in each._fields]
        elif isinstance(each, list):
            flat.append(len(each))
            pending += each
        else:
            flat.append(repr(each))  # 1, 1.0 and True are equal.
    return flat
