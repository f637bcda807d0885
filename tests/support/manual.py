"""Reads the manual's pages, and types their commands into one bash, as a reader would."""

import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from demur.cli import main
from tests.support import ROOT


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    kind: str
    text: str
    notes: dict[str, str]
    """From the comment above it."""

    @property
    def commands(self):
        return re.sub(r"\\\n|(?<=\|)\n", " ", self.text).splitlines()


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.relative_to(ROOT).as_posix()
        tokens = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        self.blocks, self.anchors, self.links, self.spans = [], set(), [], []
        for before, token in zip([tokens[-1], *tokens], tokens, strict=False):
            if token.type in ("fence", "code_block"):
                comment = before.content if before.type == "html_block" else ""
                notes = dict(re.findall(r"<!-- ([a-z ]+): (.+?) -->", comment))
                language, _, kind = token.info.partition(" ")
                self.blocks.append(Block(token.map[0] + 1, language, kind, token.content, notes))
            if before.type == "heading_open":
                self.anchors.add(re.sub(r"[^\w -]", "", token.content.lower()).replace(" ", "-"))
            for child in token.children or ():
                if child.type in ("link_open", "image"):
                    self.links.append(child.attrs.get("href") or child.attrs["src"])
                elif child.type == "code_inline":
                    self.spans.append(child.content)


# Starting Python for each command would take most of the time, so `demur` hands its call to this process.
_PRELUDE = r"""
exec 8<&0 9>&1
set -o pipefail
demur() {
    if [ "$1" = serve ]; then exec demur "$@"; fi
    local call code
    call=$(mktemp -d "$CALLS/XXXXXX")
    printf '%s\0' "$@" >"$call/arguments"
    env -0 >"$call/environment"
    cat >"$call/in"
    echo "call $call" >&9
    read -r code <&8
    cat "$call/out"
    cat "$call/err" >&2
    return "$code"
}
"""


class Shell:
    """Variables and servers last from one command to the next."""

    def __init__(self, folder):
        self._calls = folder / ".calls"
        self._calls.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._bash = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=os.environ | {"CALLS": str(self._calls)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            start_new_session=True,
        )
        self._bash.stdin.write(_PRELUDE)

    def close(self):
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()

    def run(self, command, keys=""):
        """Returns the exit code, standard output and standard error."""
        command = command.replace("8787", str(self._port))
        if serves := command.startswith("demur serve"):
            command = f"{command.partition(' #')[0].rstrip(' &')} --port {self._port} &"
        script, typed, out, err = (self._calls / name for name in ("script", "in", "out", "err"))
        script.write_text(command)
        typed.write_text(keys)
        self._bash.stdin.write(
            '. "$CALLS/script" <"$CALLS/in" >"$CALLS/out" 2>"$CALLS/err"; echo "done $?"\n'
        )
        while (request := self._bash.stdout.readline()).startswith("call "):
            print(_answer(Path(request.removeprefix("call ").rstrip("\n"))), file=self._bash.stdin)
        if serves:
            assert self._comes_up(), err.read_text()
        return int(request.removeprefix("done ")), out.read_text(), err.read_text()

    def _comes_up(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(600):
            with suppress(OSError), direct.open(f"http://127.0.0.1:{self._port}/readyz", timeout=60):
                return True
            time.sleep(0.2)
        return False


def _answer(call):
    arguments, environment = (
        (call / name).read_text().split("\0")[:-1] for name in ("arguments", "environment")
    )
    with (
        pytest.MonkeyPatch.context() as patch,
        (call / "in").open() as typed,
        (call / "out").open("w") as out,
        (call / "err").open("w") as err,
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        for variable in environment:
            patch.setenv(*variable.split("=", 1))
        patch.chdir(os.environ["PWD"])
        patch.setattr(sys, "argv", ["demur", *arguments])
        patch.setattr(sys, "stdin", typed)
        with pytest.raises(SystemExit) as stop:
            main()
    return stop.value.code or 0


def run_python(source, names):
    with redirect_stdout(io.StringIO()) as out:
        exec(source, names)
    return out.getvalue()


def demur_calls(command):
    """The arguments of each `demur` in a command line."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    simple = [[]]
    for word in lexer:
        if word.strip("();<>|&"):
            simple[-1].append(word)
        else:
            simple.append([])
    for words in simple:
        if "demur" in words and (words[0] in ("demur", "sudo", "docker") or "=" in words[0]):
            yield words[len(words) - words[::-1].index("demur") :]
