"""What a file is written in, and which parts of it are comments or strings.

A hunk is no whole program, so this guesses where a parser would fail. No permit of code rests on it.
"""

import re
from enum import Flag, auto

from demur.kinds.changes.paths import is_documentation

COMMENT, STRING = "\x01", "\x02"


class Language(Flag):
    PYTHON = auto()
    JAVASCRIPT = auto()
    BRACES = auto()
    """Go, Java, C#, Rust and others that comment as C does."""
    SCRIPT = auto()
    """Ruby, PHP and Perl."""
    SHELL = auto()
    WORKFLOW = auto()
    SETTINGS = auto()
    HTML = auto()
    MARKDOWN = auto()
    RST = auto()
    PROSE = auto()
    DATA = auto()

    PROGRAM = PYTHON | JAVASCRIPT | BRACES | SCRIPT
    COMMANDS = SHELL | WORKFLOW | SETTINGS
    DOCUMENT = MARKDOWN | RST | PROSE


_BY_ENDING = {
    ending: language
    for language, endings in {
        Language.PYTHON: "py pyi pyw pth",
        Language.JAVASCRIPT: "js jsx mjs cjs ts tsx mts cts vue svelte",
        Language.BRACES: "go java kt kts scala groovy gradle cs rs c h cc cpp swift",
        Language.SCRIPT: "rb php pl",
        Language.SHELL: "sh bash zsh ps1 bat cmd mk dockerfile containerfile makefile justfile jenkinsfile",
        Language.SETTINGS: "yml yaml toml json tf tfvars hcl bicep ini cfg conf properties env npmrc xml sudoers",
        Language.HTML: "html htm svg",
        Language.MARKDOWN: "md markdown mdx",
        Language.RST: "rst",
        Language.PROSE: "adoc txt",
    }.items()
    for ending in endings.split()
}
_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec|testdata|fixtures|e2e|benchmarks?)/"
    r"|(?:^|/)(?:test_[^/]*|conftest|tests)\.py$|[._](?:test|spec)\.\w+$"
)

# Closing marks are optional, so that an unclosed one is not scanned again from each later start.
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_LONG = r'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*+(?:""")?|\'\'\'(?:[^'\\]|\\[\s\S]|'(?!''))*+(?:\'\'\')?'''
_SLASHES = r"(?<![:\\])//.*|(?<![\w.*/\\\[])/\*[\s\S]*?(?:\*/|\Z)|^[ \t]*+\* .*"
_HASH = r"(?<!\S)#.*"
_C_LIKE = rf"(?P<comment>{_SLASHES})|(?P<string>`[^`]*+`|{_QUOTED})|\\."
_SETTINGS = (
    rf"""(?P<comment>{_HASH}|(?<!\S)//.*|\b(?:echo|description\W{{1,4}}) ?"[^"\n$`]*+"(?! *\|))|"[^"\n]*+\""""
)
# In a block of raw HTML, backticks quote nothing.
_HTML_BLOCK = (
    r"^[ >]*+<(?P<raw>(?i:pre|script|style|textarea))\b[\s\S]*?(?:</(?P=raw)>|\Z)|^[ >]*+<.*(?:\n.*\S.*)*+"
)
_CODE_SPAN = r"(?<!`)(?P<ticks>`{1,3})[^`\n]{1,300}+(?P=ticks)(?!`)"
_FENCE = r"^ {0,3}(?P<fence>`{3,}+|~{3,}+)[\w +-]*+\r?$[\s\S]*?(?:^ {0,3}(?P=fence)|\Z)"
_TAG = r"<\w[^<>\n]*+>"
_SYNTAX = {
    Language.PYTHON: rf"(?P<comment>#.*)|(?P<string>{_LONG}|{_QUOTED})",
    Language.JAVASCRIPT: _C_LIKE,
    Language.BRACES: _C_LIKE,
    Language.SCRIPT: rf"(?P<comment>{_HASH}|{_SLASHES})|(?P<string>{_QUOTED})",
    Language.SHELL: _SETTINGS,
    Language.WORKFLOW: _SETTINGS,
    Language.SETTINGS: rf"(?P<string>{_LONG})|{_SETTINGS}",
    Language.MARKDOWN: rf"{_HTML_BLOCK}|\\.|{_TAG}|(?P<string>{_FENCE}|{_CODE_SPAN})",
    Language.RST: r"(?P<string>^\.\. (?:code|code-block|sourcecode)::.*(?:\n(?:[ \t].*|\r?$))*+|``[^`\n]++``)",
}
# Part of a document cannot show whether a fence opens or closes, so there only a code span is trusted.
_SYNTAX_OF_PART = _SYNTAX | {Language.MARKDOWN: rf"{_HTML_BLOCK}|\\.|{_TAG}|(?P<string>{_CODE_SPAN})"}


def language_of(path: str, first_line: str = "") -> Language:
    name = path.lower().rpartition("/")[2]
    language = _BY_ENDING.get(name.rpartition(".")[2])
    if language is Language.SETTINGS and (".github/workflows/" in path or name.startswith("action.y")):
        return Language.WORKFLOW
    if language:
        return language
    if is_documentation(path):
        return Language.MARKDOWN
    if first_line.startswith("#!"):
        named = {"python": Language.PYTHON, "node": Language.JAVASCRIPT}
        return next((named[each] for each in named if each in first_line), Language.SHELL)
    if name.startswith(".env"):
        return Language.SETTINGS
    return Language.SHELL if "." not in name or name.startswith("dockerfile.") else Language.DATA


def is_test(path: str) -> bool:
    return _TEST.search(path.lower()) is not None


def masked(text: str, language: Language, *, from_the_top: bool) -> str:
    """The same length, with comments and strings overwritten. A document's quoted code counts as a string."""
    syntax = (_SYNTAX if from_the_top else _SYNTAX_OF_PART).get(language)
    if syntax is None:
        return text
    start = _open_docstring(text) if language is Language.PYTHON and not from_the_top else 0
    return _filled(text[:start], STRING) + re.sub(syntax, _mask, text[start:], flags=re.MULTILINE)


def _mask(found: re.Match[str]) -> str:
    if found.lastgroup == "comment":
        return _filled(found[0], COMMENT)
    # The opening quote stays, so that a rule can match a quoted key.
    return found[0][0] + _filled(found[0][1:], STRING) if found.lastgroup == "string" else found[0]


def _filled(text: str, mark: str) -> str:
    return "\n".join([mark * len(line) for line in text.split("\n")])


def _open_docstring(text: str) -> int:
    """Where a docstring ends that began above the hunk, or 0."""
    before, quotes, after = text.partition('"""')
    closes = quotes and not after.partition("\n")[0].strip() and not before.rstrip().endswith(tuple(":=(,["))
    return len(before) + 3 if closes and not re.search(r"[ (][rbf]{1,2}\Z", before[-3:]) else 0
