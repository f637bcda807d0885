"""A line of surface.txt is a promise: lines may be added, and never changed or removed.

The API's routes are recorded in tests/server/test_access.py.
"""

from pathlib import Path

import pytest

from tests.compatibility.surface import surface


@pytest.mark.extra
def test_the_public_surface_is_as_recorded():
    for framework in "langgraph", "agents":
        pytest.importorskip(framework, reason="needs the langgraph and openai-agents extras")
    promised, offered = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert sorted(promised - offered) == [], "this would break users' programs"
    assert sorted(offered - promised) == [], "record these, if they are meant to be kept for good"
