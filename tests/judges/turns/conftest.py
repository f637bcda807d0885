import pytest

from tests.support.records import json_lines


@pytest.fixture
def assess(demur, tmp_path):
    def assess(records, *arguments):
        path = tmp_path / "alerts.jsonl"
        path.write_text(json_lines(*records))
        run = demur("assess", path, "--json", *arguments)
        assert run.code == 0, run.err
        return run.json

    return assess
