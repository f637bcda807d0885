"""Random edits, judged by oracles that share no code with the proofs."""

import ast
import json
import random
import re
import subprocess
import tomllib
import warnings

import pytest
import yaml
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

from tests.support.proofs import MARKERS, SAMPLES, is_proved

PIECES = [*" \n\t\r#\\\"'`;-1x", "  ", " # ", "//", "/*", "*/", "/**/", "/*\n*/", "\\\n", "\u2028"]


def compiled(code):
    constants = [compiled(each) if hasattr(each, "co_code") else repr(each) for each in code.co_consts]
    return code.co_names, code.co_varnames, constants


def python(text):
    with warnings.catch_warnings(action="ignore"):
        return ast.unparse(ast.parse(text)), compiled(compile(text, "a", "exec"))


def bash(text):
    """Parses and prints, and runs nothing."""
    done = subprocess.run(
        ["bash", "--pretty-print", "/dev/stdin"], input=text, capture_output=True, text=True
    )
    return done.returncode, [line for line in done.stdout.split("\n") if line]


def lexed(name):
    def tokens(text):
        found = get_lexer_by_name(name).get_tokens(text)
        return "".join(
            value if kind in String else "".join(value.split())
            for kind, value in found
            if kind not in Comment
        )

    return tokens


def scanned(text):
    """For Java and HCL, in which Pygments mistakes some comments."""
    found = re.findall(r'(?s)("(?:\$\{.*?\}|\\.|[^"\\])*")|#[^\n]*|//[^\n]*|/\*.*?\*/|(\w+|\S)', text)
    return [string or other for string, other in found if string or other]


ORACLES = {
    "py": python,
    "sh": bash,
    "yaml": lambda text: repr(list(yaml.safe_load_all(text))),
    "json": lambda text: repr(json.loads(text)),
    "toml": lambda text: repr(tomllib.loads(text)),
    **{suffix: lexed(suffix) for suffix in ("js", "ts", "go")},
    "java": scanned,
    "tf": scanned,
}


def mutated(text, chance):
    for _ in range(chance.choice([1, 1, 2])):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice([*PIECES, "", ""]) + text[at + chance.choice([0, 0, 1]) :]
    return text


@pytest.mark.parametrize("rounds", [120, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("suffix", SAMPLES)
def test_no_edit_that_changes_the_meaning_is_proved(suffix, rounds):
    if suffix == "sh" and bash("true\n")[0]:
        pytest.skip("needs Bash 5")
    chance, oracle = random.Random(rounds), ORACLES[suffix]
    before = SAMPLES[suffix].replace("¶", "")
    meaning, proved = oracle(before), 0
    for _ in range(rounds):
        if is_proved(f"a.{suffix}", before, after := mutated(before, chance)):
            proved += 1
            assert oracle(after) == meaning, after
    assert 0 < proved < rounds


@pytest.mark.parametrize("suffix", SAMPLES)
def test_no_changed_token_is_proved(suffix):
    before = SAMPLES[suffix].replace("¶", "")
    swaps = [
        (">=", "<="),
        (">=", "> ="),
        ("1", "-1"),
        ("22", "2.2"),
        ("true", '"true"'),
        ("- -", "--"),
        (" # ", " #  "),
    ]
    for old, new in [
        *swaps,
        ("// y", "// z"),
        ("# two", "# too"),
        ("# e", "# f"),
        ("a#b", "a #b"),
        ("e#f", "e #f"),
    ]:
        assert old not in before or not is_proved(f"a.{suffix}", before, before.replace(old, new, 1)), old


@pytest.mark.parametrize("suffix", SAMPLES)
def test_comments_and_layout_are_proved(suffix):
    chance, marker = random.Random(0), MARKERS[suffix]
    comments = [f"  {marker} It's a plain remark", f"\n{marker} Why this is so.", f" {marker} TODO: tidy up"]
    choices = ["", "  ", "\n", *(comments if suffix != "json" else [])]
    for _ in range(20):
        before, after = (
            "".join(chance.choice(choices) if each == "¶" else each for each in SAMPLES[suffix]) for _ in "ab"
        )
        assert is_proved(f"a.{suffix}", before, after), (before, after)
