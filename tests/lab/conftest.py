import json

import pytest


@pytest.fixture
def lab(demur, tmp_path):
    """Runs an experiment into one folder, and returns its results."""

    def lab(*arguments, out="out", code=0):
        run = demur("lab", *arguments, "--out", tmp_path / out)
        assert run.code == code, run.err
        return json.loads((tmp_path / out / "results.json").read_text())

    return lab
