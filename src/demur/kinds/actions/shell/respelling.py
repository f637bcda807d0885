"""Rewrites a script in the small part of Bash that the grammar reads as the shell does.

- A here-document or here-string becomes `<` and a word, with a note of what that means.
- Continued lines are joined, and every command ends with a sign, so that no line break matters.
- Escapes become quotes, backticks become `$(...)`, and `[` is a command like any other.

Each quote, expansion, comment and operator is noted, and `syntax.parse` holds the grammar to them.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from demur.kinds.actions.shell.scanner import Document, Part, Piece, Scanner, raw
from demur.kinds.actions.shell.types import Tally
from demur.kinds.actions.shell.words import misread, unreadable

_BLANK = re.compile(rb"(?:[ \t]|\\\n)++")
_COMMENT = re.compile(rb"#[^\n]*+")
_SEPARATOR = re.compile(rb";;&?|;&?|&&|\|[|&]?|&(?!>)")
_REDIRECT = re.compile(rb"(\d*+)(<<[<-]?|<>|[<>]&-?|>[>|]|[<>](?!\())|&>>?")
_MARKER = re.compile(
    rb"""[ \t]*+((?:\\?[\w.:+=@%,/!-]|'[\w .:+=@%,/!-]++'|"[\w .:+=@%,/!-]++")++)(?![^ \t\n;&|<>)]|[<>]\()"""
)
_NO_ARGUMENTS = re.compile(rb"\([ \t]*+\)")
_TEST_SIGN = re.compile(rb"&&|\|\||[()]|[<>](?![(<>&|])")
_NO_OPERAND = re.compile(rb"-[A-Za-z]++|[!<>()&|]*+")
_ESAC = re.compile(rb"esac(?![^ \t\n;&|<>()])")
_ASSIGNMENT = re.compile(rb"\w++(?:\[.*\])?\+?=")
_SUBSCRIPT = re.compile(rb"[A-Za-z_]\w*+\[")
_DESCRIPTOR = re.compile(rb"\d++|\{\w++(?:\[.*\])?\}")
_SPLIT_SIGN = re.compile(rb"(?<!&)&(?:\\\n)++[>-]|\((?:\\\n)++\(")
_COMPOUND = rb"(?:\{|if|for|select|while|until|case)\s|\(\("
_PREFIXES = {
    b"!": re.compile(rb"[ \t]++(?=%s|!\s)" % _COMPOUND),
    b"time": re.compile(rb"[ \t]++(?:-p[ \t]++)?(?=%s|\(|(?:\[\[?|!)\s|\w++\+?=)" % _COMPOUND),
}
"""Before these the grammar does not know the two keywords, which run nothing themselves."""
_OPENING = frozenset({b"{", b"if", b"then", b"elif", b"else", b"while", b"until", b"do", b"!"})
_CLOSING = frozenset({b"}", b"then", b"elif", b"else", b"fi", b"do", b"done", b"esac"})
_SPECIAL = frozenset({b"==", b"=~", b"[", b"]"})
"""Plain words that the grammar takes for parts of a test."""


class Respelt(Struct):
    source: bytearray = bytearray()
    nodes: set[tuple[str, int, int]] = set()
    meanings: dict[int, str] = {}
    starts: dict[int, tuple[bytes, int]] = {}
    """For a word or operator, the text in which it was written, and where."""
    ends: dict[int, int] = {}
    steps: int = 0

    def add(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if isinstance(part, bytes):
                self.source += part
                continue
            start = len(self.source)
            self.add(part.parts)
            if part.kind:
                self.nodes.add((part.kind, start, len(self.source)))
            if part.meaning is not None:
                self.meanings[start] = part.meaning
            if part.origin:
                self.starts[start], self.ends[len(self.source)] = part.origin[:2], part.origin[2]


def respell(source: bytes) -> Respelt:
    if _SPLIT_SIGN.search(source):
        raise misread()
    tally = Tally()
    parts = _statements(Scanner(source, _statements, tally))
    respelt = Respelt(steps=tally.steps)
    respelt.add(parts)
    return respelt


def _statements(scanner: Scanner) -> list[Part]:
    return _Statements(scanner).read()


def _sign(text: bytes) -> Piece:
    return Piece(text.decode(), [text])


def _plain(word: list[Part]) -> bytes:
    """With a `"` for each quote and expansion, so that such a word is never a keyword."""
    return b"".join(part if isinstance(part, bytes) else b'"' for part in word)


class _Statements:
    """Follows as much of the structure as decides what a word or bracket is. The grammar checks the rest."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._parts: list[Part] = []
        self._open: list[str] = []
        """Each a subshell, an array, a case, or the patterns of a case."""
        self._words: list[bytes] = []
        """Of the command so far, with `<` for a redirection. A keyword can only come first."""
        self._has_command = False
        """One has begun, and no sign has ended it."""
        self._wants_command = False
        self._is_piped = scanner.substitutions > 0
        """After a pipe `time` is a mere program, and to some versions of Bash also first in a substitution."""

    def read(self) -> list[Part]:
        scanner = self._scanner
        while scanner.at < len(scanner.text):
            if scanner.take(_BLANK):
                self._parts.append(b" ")
                continue
            if scanner.substitutions and not self._open and scanner.sees(b")"):
                break
            scanner.tally.spend(1)
            if scanner.sees((b"#", b"\n")):
                self._line_end()
            elif self._is_in("patterns"):
                self._patterns()
            elif found := scanner.take(_SEPARATOR):
                self._separator(found[0])
            elif found := scanner.take(_REDIRECT):
                self._redirect(found)
            elif scanner.sees((b"(", b")")):
                self._bracket()
            else:
                self._word()
        if scanner.documents:
            raise misread()
        self._end_command()
        return self._parts

    def _is_in(self, what: str) -> bool:
        return self._open[-1:] == [what]

    def _add(self, start: int, parts: Sequence[Part]) -> None:
        self._parts.append(Piece("", parts, origin=(self._scanner.text, start, self._scanner.at)))

    def _end_command(self, sign: bytes = b"") -> None:
        others = {word for word in self._words if not _ASSIGNMENT.match(word)}
        if others == {b"<"} and set(self._words) != others:
            self._parts.append(b" :")  # The grammar wants a program after an assignment and a redirection.
        if sign or self._has_command:
            self._parts += [b" ", _sign(sign or b";"), b" "]
            self._is_piped = sign in (b"|", b"|&")
        self._words, self._has_command = [], False

    def _line_end(self) -> None:
        scanner, words = self._scanner, self._words
        if self._is_in("array"):
            if scanner.documents:
                raise misread()
        elif not (len(words) == 2 and words[0] == b"case"):
            self._end_command()
        if found := scanner.take(_COMMENT):
            self._parts.append(Piece("comment", [found[0]]))
        if scanner.skip(b"\n"):
            self._parts.append(b"\n")
            scanner.read_documents()

    def _separator(self, sign: bytes) -> None:
        if sign.startswith((b";;", b";&")):
            if not self._is_in("case"):
                raise unreadable()
            self._open[-1], sign = "patterns", b";;"  # Every branch is examined, whichever runs on.
        self._end_command(sign)

    def _bracket(self) -> None:
        scanner, words = self._scanner, self._words
        start, self._wants_command = scanner.at, False
        if scanner.skip(b")"):
            if not self._is_in("array"):
                self._end_command()
            self._open[-1:], self._has_command = [], True
            self._add(start, [b")"])
        elif self._is_in("array") or (
            words and scanner.text.endswith(b"=", 0, start) and _ASSIGNMENT.match(words[-1])
        ):
            scanner.at += 1
            self._open.append("array")
            self._parts.append(b"(")
        elif len(words) < 2 and scanner.take(_NO_ARGUMENTS):
            self._parts.append(b"() ")
            self._words, self._has_command = [], False
        elif words in ([], [b"for"]) and scanner.skip(b"(("):
            self._add(start, [b"((", *scanner.arithmetic(), b"))"])
            self._words, self._has_command = [], True
        elif words:
            raise unreadable()
        else:
            scanner.at += 1
            self._open.append("subshell")
            self._add(start, [b"( "])

    def _redirect(self, found: re.Match[bytes]) -> None:
        scanner, descriptor, operator = self._scanner, found[1] or b"", found[2] or found[0]
        is_respelt = operator.startswith((b"<<", b"<>"))
        sign = _sign(b"<" if is_respelt else operator)
        sign.meaning = operator.decode()
        parts: list[Part] = [sign, b" "]
        if descriptor.strip(b"0"):
            parts.insert(0, Piece("file_descriptor", [descriptor.lstrip(b"0")]))
        elif descriptor and operator.startswith(b">"):
            raise misread()  # It changes the command's input.
        self._parts.append(b" ")
        if operator in (b"<<", b"<<-"):
            if marker := scanner.take(_MARKER):
                parts.append(word := Piece("", []))
                end, indent = marker[1].translate(None, b"'\"\\"), b"\t" * (operator == b"<<-")
                scanner.documents.append(Document(end, indent, end != marker[1], word))
            else:
                parts.append(b";")  # Which the grammar refuses.
        elif operator.endswith(b"-"):
            parts.pop()
            if scanner.sees(b"#"):
                raise misread()
        else:
            scanner.take(_BLANK)
            if scanner.sees(b"#"):
                raise unreadable()
            parts += scanner.word()
        self._add(found.start(), parts)
        self._parts.append(b" ")
        self._words.append(b"<")
        self._has_command, self._wants_command = True, False

    def _word(self) -> None:
        scanner, words = self._scanner, self._words
        start, word = scanner.at, scanner.word()
        plain = _plain(word)
        if (self._is_in("array") or _SUBSCRIPT.match(plain)) and plain.count(b"[") > plain.count(b"]"):
            raise misread()  # Bash may read on to the `]`, whatever is in the way.
        if scanner.sees((b"<", b">")) and _DESCRIPTOR.fullmatch(plain):
            raise misread()
        if plain == b"[[" and words[:1] == [b"time"]:
            raise misread()  # It may start a test.
        is_first = not words or (plain == b"do" and len(words) == 2 and words[0] in (b"for", b"select"))
        if self._is_in("array"):
            self._add(start, word)
        elif not (is_first and self._keyword(plain, start)):
            self._add(start, [raw(plain)] if plain in _SPECIAL else word)
            words.append(plain)
            self._has_command, self._wants_command = True, False
            if len(words) == 3 and (words[0], plain) == (b"case", b"in"):
                self._open.append("patterns")
                self._words, self._has_command = [], False
            elif len(words) == 2 and words[0] == b"function":
                self._words, self._has_command = [], False

    def _keyword(self, word: bytes, start: int) -> bool:
        if word in _PREFIXES and self._scanner.take(_PREFIXES[word]):
            if word == b"time" and self._is_piped:
                raise misread()
            return True
        if word in (b"coproc", b"in", b"]]") or (word in _CLOSING and self._wants_command):
            raise unreadable()
        if word in _CLOSING:
            self._end_command()
        elif word not in _OPENING and word != b"[[":
            return False
        if word == b"esac":
            if not self._is_in("case"):
                raise unreadable()
            self._open.pop()
        self._add(start, self._test() if word == b"[[" else [word])
        self._has_command, self._wants_command = word not in _OPENING, word in _OPENING
        return True

    def _patterns(self) -> None:
        scanner = self._scanner
        self._open[-1] = "case"
        if _ESAC.match(scanner.text, scanner.at):
            return
        scanner.skip(b"(")
        while True:
            scanner.take(_BLANK)
            self._parts += scanner.pattern()
            scanner.take(_BLANK)
            if not scanner.skip(b"|"):
                break
            self._parts.append(b"|")
        if not scanner.skip(b")"):
            raise unreadable()
        self._parts.append(b") ")

    def _test(self) -> list[Part]:
        scanner, before, last = self._scanner, b"", b""
        parts: list[Part] = [b"[["]
        while last != b"]]":
            scanner.tally.spend(1)
            scanner.take(_BLANK)
            parts.append(b" ")
            if last in (b"=", b"==", b"!=", b"=~"):
                if _NO_OPERAND.fullmatch(before):
                    raise misread()  # The sign is itself an operand, so what follows is no pattern.
                parts += scanner.pattern(is_regex=last == b"=~")
                last = b""
            elif found := scanner.take(_TEST_SIGN):
                parts.append(last := found[0])
            elif scanner.documents or not scanner.skip(b"\n"):
                if scanner.sees(b"#") or not (word := scanner.word()):
                    raise unreadable()
                before, last = last, _plain(word)
                parts += [b"=="] if last == b"=~" else word
        return parts
