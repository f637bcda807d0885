"""What each language's form is. Importing this loads the parsers."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from demur.kinds.changes.proofs import python
from demur.kinds.changes.proofs.form import Form
from demur.kinds.changes.proofs.toml import load_toml
from demur.kinds.changes.proofs.trees import Grammar
from demur.kinds.changes.proofs.unproved import UnprovedError

_OPEN = frozenset(b"{ ( [ , ; = := => && || ? : . + - * / == != === !== <= >= += -=".split())
"""No statement ends with one of these, so no semicolon is inserted after it."""
_CLOSE = frozenset(b"} ) ] , .".split())


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_JAVASCRIPT = Grammar(
    "tree_sitter_javascript",
    _names("string template_string template_literal_type regex jsx_element jsx_self_closing_element"),
    lambda left, right: left in _OPEN or right in _CLOSE,
    has_regexes=True,
)
_TYPESCRIPT = replace(
    _JAVASCRIPT, module="tree_sitter_typescript", function="language_typescript", prose_tags=True
)
_GO = Grammar(
    "tree_sitter_go",
    _names("interpreted_string_literal raw_string_literal rune_literal"),
    lambda left, _: left in _OPEN,
)
_JAVA = Grammar(
    "tree_sitter_java", _names("string_literal character_literal"), lambda *_: True, prose_tags=True
)
_SHELL = Grammar(
    "tree_sitter_bash",
    _names(
        "string raw_string ansi_c_string translated_string heredoc_redirect heredoc_body command_substitution "
        "process_substitution expansion arithmetic_expansion subscript test_command c_style_for_statement word "
        "array"
    ),
    lambda *_: False,
    spaces_split_words=True,
)
_HCL = Grammar(
    "tree_sitter_hcl",
    _names("string_lit template_expr quoted_template heredoc_template"),
    lambda left, right: left in (b"[", b"(", b",") or right in (b"]", b")"),
)
_YAML = Grammar(
    "tree_sitter_yaml",
    _names("plain_scalar single_quote_scalar double_quote_scalar block_scalar"),
    lambda *_: True,
)
_TOML = Grammar("tree_sitter_toml", _names("string quoted_key"), lambda *_: True)

_SHEBANG = r"#![ \t]*+(?:\S*/)?(?:env (?:-S )?(?:\S*/)?)?"
_EVENT_FIELDS = ("anchor", "tag", "implicit", "value", "version", "tags")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s"]')
_READS_ITSELF = re.compile(
    r"\b(?:sed|e?grep|awk|tail|head|cat|cut|perl)\b.{0,200}\$\{?(?:0|BASH_SOURCE)|LINENO"
)
_OWN_PATH = re.compile(r"\$\{?(?:0|BASH_SOURCE)")
_ONLY_NAMES_IT = re.compile(r"\b(?:dirname|basename|echo|printf)\b|(?i:usage)|\[\[ ")


def _refuse(pattern: str | re.Pattern[str], text: str, why: str) -> None:
    if re.search(pattern, text):
        raise UnprovedError(why)


def _require_interpreter(names: str, text: str) -> None:
    if text.startswith("#!") and not re.match(rf"{_SHEBANG}(?:{names})(?!\S)", text):
        raise UnprovedError("names an interpreter of another language")


def _script(grammar: Grammar) -> Callable[[str], Form]:
    def form(text: str) -> Form:
        _refuse("<!--|-->", text, "has an HTML comment marker, which scripts and modules read differently")
        _require_interpreter("node|nodejs|ts-node|deno|bun|tsx", text)
        return grammar.form(text)

    return form


def _python(text: str) -> Form:
    _require_interpreter("(?:python|pypy)[0-9.]*|uv run", text)
    return python.form(text)


def _go(text: str) -> Form:
    _refuse(r'["`]C["`]', text, "may use cgo, which compiles comments")
    _refuse(r"\bfunc\s+Example", text, "has an example, whose comments `go test` checks")
    return _GO.form(text)


def _java(text: str) -> Form:
    _refuse(r"\\u++00[0-7]", text, "has a Unicode escape that could end a comment or a string")
    return _JAVA.form(text)


def _with_here_documents(grammar: Grammar, text: str) -> Form:
    """The grammars can mistake where one ends, so nothing may change after the first begins."""
    form = grammar.form(text)
    first = re.search(r"(?<!<)<<(?!<)", text)
    return form._replace(tail=text[first.start() :] if first else "")


def _shell(text: str) -> Form:
    _refuse("\r", text, "has carriage returns, which a shell reads as part of a word")
    _require_interpreter("(?:ba|da)?sh", text)
    _refuse(r"!\(|\$'[^']*\\'", text, "has `!(` or a quote within `$'`, over which shells differ")
    _refuse(_READS_ITSELF, text, "may read its own text or line numbers")
    if any(_OWN_PATH.search(line) and not _ONLY_NAMES_IT.search(line) for line in text.split("\n")):
        raise UnprovedError("may read its own text, or hand it to another interpreter")
    return _with_here_documents(_SHELL, text)


def _yaml(text: str) -> Form:
    import yaml

    _refuse(
        r"(?<!\$)\{\{|\{%|<%|%\{|\$\{\s*+\w++\(",
        text,
        "may be a template, in which comments and layout are not idle",
    )
    _refuse("\t", text, "has tabs, over which YAML readers differ")
    events, depth = [], 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            # Beyond these, the grammar's scanner overflows its state.
            if depth > 100 or event.start_mark.line > 30_000:
                raise UnprovedError("is too long or too deeply nested to parse reliably")
            events.append([type(event), *(getattr(event, name, None) for name in _EVENT_FIELDS)])
    except yaml.YAMLError as error:
        raise SyntaxError from error
    form = _YAML.form(text)
    return Form((events, form.code), form.directives)


def _toml(text: str) -> Form:
    values, form = load_toml(text), _TOML.form(text)
    return Form((repr(values), form.code), form.directives)


def _json(text: str) -> Form:
    """As tokens, since readers differ over repeated keys, their order and long numbers."""
    json.loads(text)
    return Form("".join(_JSON_TOKEN.findall(text)))


FORMS: dict[str, Callable[[str], Form]] = {
    "Python": _python,
    "JavaScript": _script(_JAVASCRIPT),
    "TypeScript": _script(_TYPESCRIPT),
    "TSX": _script(replace(_TYPESCRIPT, function="language_tsx")),
    "Go": _go,
    "Java": _java,
    "shell": _shell,
    "HCL": lambda text: _with_here_documents(_HCL, text),
    "YAML": _yaml,
    "JSON": _json,
    "TOML": _toml,
}
