from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from demur import Gate
from tests.support.gates import give

TOOLS = """
version = 1
[tools]
search = { effect = "read" }
"note*" = { effect = "write", targets = [] }
deploy = { effect = "write", targets = [], risk = 7 }
"pay*" = { effect = "send", targets = [] }
mail = { effect = "send" }
wipe = { effect = "destroy" }
delegate = { effect = "send", targets = [] }
[limits]
"""


class Clocked:
    """A real gate whose clock stands still until told."""

    def __init__(self, gate, demur):
        self.gate, self._demur = gate, demur
        self.now = datetime.now(UTC)
        give(gate, clock=lambda: self.now)

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def assess(self, tool="note", agent="ada", episode="", key="", **arguments):
        call = {"tool": tool, "arguments": arguments, "agent": agent, "episode": episode}
        return self.gate.assess(call | {"idempotency_key": key})

    def answer(self, *args, **kwargs):
        """`permit`, or the codes that stopped the call."""
        assessment = self.assess(*args, **kwargs)
        return "permit" if assessment.outcome == "permit" else " ".join(assessment.findings)

    def permits(self, tries, *args, **kwargs):
        return [self.answer(*args, **kwargs) for _ in range(tries)].count("permit")

    def approve(self, assessment):
        assert assessment.outcome == "review"
        self._demur("keys", "new", "grace")
        assert self._demur("approve", "--case", assessment.id, "--expires", "7d").code == 0


@pytest.fixture
def manifest(tmp_path):
    def write(limits=""):
        path = tmp_path / "manifest.toml"
        path.write_text(TOOLS + limits, encoding="utf-8")
        return path

    return write


@pytest.fixture
def limited(manifest, demur):
    with ExitStack() as stack:
        yield lambda limits="", **settings: Clocked(
            stack.enter_context(Gate(kind="action", manifest=manifest(limits), **settings)), demur
        )
