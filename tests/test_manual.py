"""The manual is true: its commands and code run, its files load, its output is real and its links lead somewhere.

Each page runs from top to bottom in a scratch folder that holds examples/.

- `sh` and `python` blocks run. A command must exit 0, unless its comment says `exits 1`. ASSESSMENT_ID stands for
  the latest assessment that was shown, and APPROVAL_ID for the latest approval.
- A `text` block is output of the block before it. `...` stands for lines left out; ids and today's times may differ.
- A `toml`, `json` or `csv` block names its loader after the language, as in `toml manifest`.
- A comment above a block may say `<!-- not run: REASON -->`, `<!-- needs: MODULE -->` for an extra, or
  `<!-- keys: KEYS -->` for what the reader types. Commands that are not run must still parse.
- An indented block is not run: in docs/results.md, each is a long measurement. Its commands must parse too.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main

from demur import Gate
from demur.cli.app import app
from demur.files.reading.documents import Warnings
from demur.gate.policy import Policy
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.alerts.history.loading import load_history
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.alerts.reading.trust_map import load_maps
from demur.lab.hypotheses import load_hypotheses
from demur.settings import load_settings
from demur.store.approvals.register import read_register
from tests.support import ROOT
from tests.support.manual import Page, Shell, demur_calls, run_python

pytestmark = pytest.mark.slow

PATHS = [*ROOT.glob("*.md"), ROOT / "examples/README.md", *(ROOT / "docs").rglob("*.md")]
PAGES = {path: Page(path) for path in sorted(PATHS)}
CLI = typer.main.get_command(app)
BIN = Path(sys.executable).parent

# `make run` is its recipe, in this environment, which is already active; `make test` is this suite.
RECIPE = re.search(r"^run:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
MAKE = {"make run": RECIPE, "make test": "true", "source .venv/bin/activate": "true"}
PLACEHOLDERS = {
    "ASSESSMENT_ID": r"demur (?:explain|trace) ([0-9a-f]{16})",
    "APPROVAL_ID": r"apr-[0-9a-f]{16}",
}


def runnable(page):
    return [each for each in page.blocks if each.language in ("sh", "python") and "not run" not in each.notes]


def needs(page):
    return {block.notes["needs"] for block in runnable(page) if "needs" in block.notes}


def each_page(pages=None):
    pages = pages or [pytest.param(page, id=page.name) for page in PAGES.values()]
    return pytest.mark.parametrize("page", pages)


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory):
    """The examples' passages are embedded once, not for each page."""
    home = tmp_path_factory.mktemp("warm")
    with Gate(home=home, history=ROOT / "examples/history.jsonl") as gate:
        list(gate.assess_many((ROOT / "examples/alerts.jsonl").read_text().splitlines()))
    return home / "cache"


@pytest.fixture
def shell(page, request, tmp_path, home, monkeypatch):
    if any(re.search("--history|demur fit|history=", block.text) for block in runnable(page)):
        shutil.copytree(request.getfixturevalue("warm_cache"), home / "cache")
    folder = tmp_path / "reader"
    shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Shell(folder)) as shell:
        yield shell


def type_in(shell, block, latest):
    assert not re.search(r"\b(pip|sudo|docker|systemctl)\b", block.text), f"mark line {block.line} as not run"
    printed = ""
    for command in block.commands:
        typed = MAKE.get(command.partition("#")[0].strip(), command)
        for name, value in latest.items():
            typed = typed.replace(name, value)
        code, out, err = shell.run(typed, block.notes.get("keys", ""))
        assert code == int("# exits 1" in command), f"{typed}\n{out}{err}"
        latest |= {name: found[-1] for name, form in PLACEHOLDERS.items() if (found := re.findall(form, out))}
        printed += out
    return printed


def shows(shown, printed):
    def steady(text):
        text = re.sub(r"\b[0-9a-f]{16}\b", "ID", text)
        return re.sub(r"(?<=, )(?!2026-11)\d{4}-\d\d-\d\d [\d:]{8} UTC| +$", "", text, flags=re.MULTILINE)

    parts = re.split(r"^\.\.\.\n", steady(shown), flags=re.MULTILINE)
    return re.search("^" + r"(?:.*\n)*?".join(map(re.escape, parts)), steady(printed), re.MULTILINE)


@each_page(
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.extra] if needs(page) else [])
        for page in PAGES.values()
        if runnable(page)
    ]
)
def test_a_page_runs_as_written(page, shell):
    missing = {module for module in needs(page) if not find_spec(module)}
    printed, latest, names = "", {}, {}
    for block in page.blocks:
        if block.notes.get("needs") in missing or "not run" in block.notes:
            printed = None if block.notes.get("needs") else ""
        elif block.language == "sh":
            printed = type_in(shell, block, latest)
        elif block.language == "python":
            printed = run_python(block.text, names)
        elif block.language == "text" and printed is not None:
            assert shows(block.text, printed), f"line {block.line} is not in:\n{printed}"
    if missing:
        pytest.skip(f"the rest ran, but some blocks need {', '.join(missing)}")


def parse(arguments):
    """Raises for a command or flag that does not exist. Values are not looked at."""
    command = CLI
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, *arguments = command.commands[arguments[0]], *arguments[1:]
    flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help"}
    ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
    assert {word.partition("=")[0] for word in ours if word.startswith("--")} <= flags, arguments


@each_page()
def test_every_command_that_is_named_exists(page):
    lines = [command for block in page.blocks if block.language in ("sh", "") for command in block.commands]
    for line in lines + [re.sub(r"[][]", "", span) for span in page.spans if span.startswith("demur ")]:
        for arguments in demur_calls(line):
            parse(arguments)


def load_mcp_servers(path):
    for server in json.loads(path.read_text())["mcpServers"].values():
        parse(server["args"])


def load_history_lines(path):
    assert load_history(path, load_settings(), Warnings()).precedents


def load_case(path):
    assert Reader().case(path.read_text()).format == "demur"


def load_register(path):
    approvals, notices = read_register(path.read_text(), path.name)
    assert approvals
    assert not notices


LOADERS = {
    ("cedar", ""): Policy.load,
    ("csv", "register"): load_register,
    ("json", "case"): load_case,
    ("json", "history"): load_history_lines,
    ("json", "mcp"): load_mcp_servers,
    ("python", ""): lambda path: ast.parse(path.read_text()),
    ("toml", "hypotheses"): lambda path: load_hypotheses(path, ["harm.none", "harm.all"]),
    ("toml", "manifest"): load_manifest,
    ("toml", "map"): lambda path: load_maps([path]),
    ("toml", "settings"): load_settings,
}


@each_page()
def test_every_file_that_is_shown_loads(page, tmp_path):
    for block in page.blocks:
        if block.language == "text":
            assert runnable(page), f"line {block.line}: nothing prints this"
        elif block.language not in ("sh", "", "kusto"):
            path = tmp_path / f"line-{block.line}.{block.language}"
            path.write_text(block.text)
            LOADERS[block.language, block.kind](path)


@each_page()
def test_every_link_leads_somewhere(page):
    for link in page.links:
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = (page.path.parent / file).resolve() if file else page.path
            assert target.exists(), link
            assert not anchor or anchor in PAGES[target].anchors, link


def test_the_readme_lists_the_main_pages_and_each_reference_is_linked_to():
    linked = {
        page.path: {(page.path.parent / link.partition("#")[0]).resolve() for link in page.links}
        for page in PAGES.values()
    }
    assert set(ROOT.glob("docs/*.md")) <= linked[ROOT / "README.md"]
    assert set(ROOT.glob("docs/reference/*.md")) <= set().union(*linked.values())


# Each asks the shell itself, after loading the script that `--install-completion` wrote.
COMPLETIONS = {
    "bash": """. ~/.bash_completions/demur.sh; COMP_WORDS=(demur ledger ver) COMP_CWORD=2
               _demur_completion demur; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; _arguments() { print -r -- "$@"; }; . ~/.zfunc/_demur
              words=(demur ledger ver) CURRENT=3; _demur_completion""",
    "fish": "complete --do-complete 'demur ledger ver'",
}


@pytest.mark.parametrize(
    "name", ["bash", *(pytest.param(name, marks=pytest.mark.extra) for name in ("zsh", "fish"))]
)
def test_completion_installs_and_answers(name, tmp_path):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    environment = {"HOME": str(tmp_path), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def run(script):
        done = subprocess.run([name, "-c", script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # The second command keeps the shell as demur's parent, which is how it is recognised.
    assert f"{name} completion installed" in run("demur --install-completion && true")
    offered = run(COMPLETIONS[name])
    assert "verify" in offered
    assert "replay" not in offered
