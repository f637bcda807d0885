from contextlib import ExitStack
from itertools import count

import pytest

from demur import Gate
from tests.kinds.actions.delegation.team import MANIFEST


@pytest.fixture
def open_gate(tmp_path):
    """Opens a gate on the example manifest, after each (old, new) replacement."""
    pytest.importorskip("biscuit_auth", reason="needs the delegation extra")
    numbers = count()
    with ExitStack() as stack:

        def open_gate(*edits, **settings):
            text = MANIFEST.read_text()
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            path = tmp_path / f"manifest-{next(numbers)}.toml"
            path.write_text(text)
            return stack.enter_context(Gate(kind="action", manifest=path, **settings))

        yield open_gate


@pytest.fixture
def gate(open_gate):
    return open_gate()
