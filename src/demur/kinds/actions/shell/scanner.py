"""Reads words, quotes and here-documents by Bash's rules, and spells each in a way that the grammar reads well."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from demur.kinds.actions.shell.types import MAX_DEPTH, HiddenCodeError, Tally, UnparseableError
from demur.kinds.actions.shell.words import misread, unreadable

_PLAIN = re.compile(rb"[^ \t\n;&|()<>'\"`$\\\x80-\xff]++")
_QUOTATION = re.compile(rb"['\"`$\\\x80-\xff]|[<>]\(")
_FOREIGN = re.compile(rb"\\(.[\x80-\xbf]*+)|([\x80-\xff]++)", re.DOTALL)
"""The grammar takes some escaped and some foreign characters for white space."""
_RAW = re.compile(rb"'[^']*+'")
_ANSI_C = re.compile(rb"\$'(?:[^'\\]|\\.)*+'", re.DOTALL)
_BACKTICKS = re.compile(rb'`((?:[^`\\]|\\[^$`\\"\n])*+)`')
_PROCESS = re.compile(rb"[<>]\(")
_QUOTED = re.compile(rb'[^"`$\\]++')
_ESCAPE = re.compile(rb"\\(.[\x80-\xbf]*+)", re.DOTALL)
_VARIABLE = re.compile(rb"\$(?:([A-Za-z_](?:\w|\\\n)*+|\d)|[-@*#?$!])")
_DOUBTFUL_DOLLAR = re.compile(rb"\$(?:\[|\\\n|[=~^+]\w)")
_PARAMETER = re.compile(rb"\$\{([!#]?\w++(?:\[(?:[@*]|\w++)\])?|[-@*#?!]|\$(?=\}))")
_OPERATOR = re.compile(rb"(:?[-=+])|/[/#%]?|")
_OPERAND = re.compile(rb"""[^]}/'"`$\\<>]++|[]/]|[<>](?!\(|\\\n)""")
_LOOSE_DOLLAR = re.compile(rb'\$["\\]')
"""In `"${...}"` Bash drops inner quotes first, which can bring a `$` and a `(` together."""
_INERT_QUOTES = re.compile(rb"""'[^'"`$\\}]*+'|\$'(?:[^'"`$\\}]|\\[nrt])*+'""")
"""In `${...}` single quotes may be mere text. For these it makes no difference."""
_SIMPLE = re.compile(rb"[\w./:@+,=~-]*+")
_ARITHMETIC = re.compile(rb"""[^()'"`$\\]++|[()]""")
_IN_GROUP = re.compile(rb"[ \t;&|<>()]")
_DOUBTFUL_GROUP = re.compile(rb"[\n`]|[$<>]\(")
_LINE = re.compile(rb"[^\n]*+")
_JOINED_LINE = re.compile(rb"(?:[^\n\\]++|\\.?)*+", re.DOTALL)
_CONTINUED = re.compile(rb"(\\\\)|\\\n")
_DOCUMENT_DEPTH = MAX_DEPTH // 5
"""A here-document's text is copied for each one that is around it."""


class Piece(Struct):
    kind: str
    """The node that the grammar must find at just this place, if any."""
    parts: Sequence["Part"]
    meaning: str | None = None
    """What it stands for, where its spelling does not tell."""
    origin: tuple[bytes, int, int] | None = None


Part = bytes | Piece


class Document(Struct):
    end: bytes
    indent: bytes
    is_quoted: bool
    word: Piece


def raw(text: bytes) -> Piece:
    return Piece("string", [b'"\'"']) if text == b"'" else Piece("raw_string", [b"'", text, b"'"])


def _string(parts: list[Part]) -> Piece:
    return Piece("string", [b'"', *parts, b'"'])


def _expands(parts: list[Part]) -> bool:
    return any(isinstance(part, Piece) for part in parts)


def _escaped(text: bytes) -> bytes:
    return re.sub(rb'["`$\\]', rb"\\\g<0>", text)


class Scanner:
    """A place in some text. Substitutions go back to `statements`, which reads up to their `)`."""

    def __init__(
        self, text: bytes, statements: Callable[["Scanner"], list[Part]], tally: Tally, depth: int = 0
    ) -> None:
        self.text, self.at, self.tally = text, 0, tally
        self.substitutions = 0
        """How many are open here."""
        self.documents: list[Document] = []
        """Those whose text starts on the next line."""
        self._statements, self._depth = statements, depth

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def need(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        if (found := self.take(pattern)) is None:
            raise unreadable()
        return found

    def sees(self, text: bytes | tuple[bytes, ...]) -> bool:
        return self.text.startswith(text, self.at)

    def skip(self, text: bytes) -> bool:
        if found := self.sees(text):
            self.at += len(text)
        return found

    def word(self) -> list[Part]:
        """What is neither quoted nor expanded comes as bytes."""
        parts: list[Part] = []
        while True:
            if found := self.take(_PLAIN):
                parts.append(found[0])
            elif not _QUOTATION.match(self.text, self.at):
                return parts
            elif not self.skip(b"\\\n"):
                self.tally.spend(1)
                parts.append(self._quotation())

    def _quotation(self) -> Piece:
        if self.skip(b'"') or self.skip(b'$"'):
            return _string(self._quoted())
        if self.sees(b"'"):
            return Piece("raw_string", [self.need(_RAW)[0]])
        if self.sees(b"$'"):
            return Piece("ansi_c_string", [self.need(_ANSI_C)[0]])
        if found := self.take(_PROCESS):
            return Piece("process_substitution", [found[0], b" ", *self._substitution(), b")"])
        if self.sees((b"$", b"`")):
            return self._expansion() or raw(b"$")
        found = self.need(_FOREIGN)
        return raw(found[1] or found[2])

    def pattern(self, *, is_regex: bool = False) -> list[Part]:
        """Of a pattern only the expansions matter."""
        if self.sees(b"#"):
            raise unreadable()
        start, parts, depth, has_group = self.at, self.word(), 0, False
        while depth or self.sees((b"(", b"|") if is_regex else b"("):
            self.tally.spend(1)
            sign, has_group = self.need(_IN_GROUP)[0], True
            depth += (sign == b"(") - (sign == b")")
            parts += self.word()
        text = self.text[start : self.at]
        if not text or b"\\\n" in text or (has_group and _DOUBTFUL_GROUP.search(text)):
            raise unreadable()
        return [raw(b""), *(part for part in parts if isinstance(part, Piece))]

    def arithmetic(self) -> list[Part]:
        """Reads past `))`. The grammar must still find an expression here, or Bash might run it as a command."""
        parts: list[Part] = []
        depth = 0
        while depth or not self.skip(b"))"):
            self.tally.spend(1)
            if self.sees((b"$", b"`", b'"')) and not self.sees(b"$'"):
                parts.append(self._quotation())
            elif not self.skip(b"\\\n"):
                parts.append(sign := self.need(_ARITHMETIC)[0])
                if (depth := depth + (sign == b"(") - (sign == b")")) < 0:
                    raise unreadable()
        return parts

    def _quoted(self, *, is_document: bool = False) -> list[Part]:
        parts: list[Part] = []
        while self.at < len(self.text) if is_document else not self.skip(b'"'):
            if found := self.take(_QUOTED):
                parts.append(found[0])
            elif self.sees((b"$", b"`")):
                parts.append(self._expansion() or b"\\$")
            elif self.skip(b'"'):
                parts.append(b'\\"')
            elif (sign := self.need(_ESCAPE)[1]) != b"\n":
                is_escape = sign in (b"$`\\" if is_document else b'$`\\"')
                parts.append(b"\\" + sign if is_escape else _escaped(b"\\" + sign))
        return parts

    def _expansion(self) -> Piece | None:
        """None for a `$` that stands for itself."""
        self.tally.spend(1)
        if found := self.take(_VARIABLE):
            if found[1] is None:  # The grammar misses `$$` at the end of a word. Either is some number.
                return Piece("simple_expansion", [found[0].replace(b"$$", b"$?")])
            return Piece("expansion", [b"${", found[1].replace(b"\\\n", b""), b"}"])
        self._depth += 1
        self._refuse_depth()
        piece = None
        if self.skip(b"$(("):
            piece = Piece("arithmetic_expansion", [b"$((", *self.arithmetic(), b"))"])
        elif self.skip(b"$("):
            piece = Piece("command_substitution", [b"$( ", *self._substitution(), b")"])
        elif self.sees(b"${"):
            piece = Piece("expansion", [b"${", *self._parameter(), b"}"])
        elif found := self.take(_BACKTICKS):
            inner = Scanner(found[1], self._statements, self.tally, self._depth)
            if b"<<" in inner.text:
                raise misread()
            piece = Piece("command_substitution", [b"$( ", *self._statements(inner), b"\n)"])
        elif self.take(_DOUBTFUL_DOLLAR) or not self.skip(b"$"):
            raise misread()
        self._depth -= 1
        return piece

    def _refuse_depth(self) -> None:
        if self._depth > MAX_DEPTH:
            raise UnparseableError("the command is nested too deeply")

    def _substitution(self) -> list[Part]:
        start, waiting, self.documents = self.at, self.documents, []
        self.substitutions += 1
        parts = self._statements(self)
        self.substitutions -= 1
        if not self.skip(b")"):
            raise unreadable()
        if waiting and self.text.find(b"\n", start, self.at) >= 0:
            raise misread()  # Versions of Bash differ on where the waiting here-document starts.
        self.documents = waiting
        return parts

    def _parameter(self) -> list[Part]:
        """Spelt `name-"value"` if some text can become its value, and otherwise `name?"what is expanded"`."""
        start, name = self.at, self.need(_PARAMETER)[1]
        if self.skip(b"}"):
            return [name]
        aside = self._operand(b"]") if self.skip(b"[") else []
        operator = self.need(_OPERATOR)
        if operator[0].startswith(b"/"):
            aside += self._operand(b"/")
        rest, value = self.at, self._operand(b"}")
        if _LOOSE_DOLLAR.search(self.text, start, self.at):
            raise misread()
        if not operator[0] and self.text[start : self.at].replace(b"\\\n", b"").endswith(b"@P}"):
            raise HiddenCodeError
        if not operator[0]:
            return [name, b"?", _string([*aside, b" ", *value])]
        may_name_a_file = re.search(rb"[./]", self.text[rest : self.at])
        is_simple = _SIMPLE.fullmatch(self.text, rest, self.at - 1) and not may_name_a_file
        if not _expands(aside) and (not value or is_simple):
            return [name, operator[1] or b"-"]
        if _expands(aside):
            value.insert(0, Piece("expansion", [b"${_?", _string(aside), b"}"]))
        return [name, operator[1] or b"-", _string(value)]

    def _operand(self, end: bytes) -> list[Part]:
        """What goes between double quotes for the text up to `end`, or up to the closing brace."""
        parts: list[Part] = []
        while not (self.skip(end) or (end == b"/" and self.sees(b"}"))):
            self.tally.spend(1)
            if found := self.take(_OPERAND):
                parts.append(found[0])
            elif found := self.take(_ESCAPE) or self.take(_INERT_QUOTES):
                parts.append(_escaped(found[0].lstrip(b"$")[1:].removesuffix(b"'").strip(b"\n")))
            elif self.skip(b'"'):
                parts += self._quoted()
            elif self.sees((b"$", b"`")) and not self.sees(b"$'"):
                parts.append(self._expansion() or b"\\$")
            else:
                raise misread()
        return parts

    def read_documents(self) -> None:
        """Called at the start of a line. Each one's text becomes a quoted word, where its marker stood."""
        waiting, self.documents = self.documents, []
        for document in waiting:
            text = self._lines(document, may_close=document is waiting[-1])
            self.tally.spend(text.count(b"\n") // 8)
            if document.is_quoted:
                document.word.kind, document.word.meaning = "raw_string", text.decode()
                document.word.parts = [b"'", text.replace(b"'", b""), b"'"]
                continue
            inner = Scanner(text, self._statements, self.tally, self._depth + _DOCUMENT_DEPTH)
            inner._refuse_depth()
            document.word.kind, document.word.parts = "string", [b'"', *inner._quoted(is_document=True), b'"']

    def _lines(self, document: Document, *, may_close: bool) -> bytes:
        lines: list[bytes] = []
        while self.at < len(self.text):
            written = self.need(_LINE if document.is_quoted else _JOINED_LINE)[0]
            is_joined = b"\n" in written
            line = _CONTINUED.sub(rb"\1", written) if is_joined else written
            line = line.lstrip(document.indent)
            closes = self.substitutions and line.startswith(document.end) and b")" in line
            if is_joined and (closes or document.end in (line, *map(bytes.strip, written.split(b"\n")))):
                raise misread()  # Shells differ on whether a continued line can be the last.
            if closes:
                if not (may_close and line.startswith(document.end + b")")):
                    raise misread()
                self.at -= len(line) - len(document.end)
                return b"".join(lines)
            self.skip(b"\n")
            if line == document.end:
                return b"".join(lines)
            lines.append(line + b"\n")
        raise UnparseableError("a here-document has no last line")
