"""What docs/alerts.md says of its first week, beyond the output that it shows."""

import io
import json

from tests.support.records import EXAMPLES


def test_the_usual_logins_close_and_the_intruders_does_not(demur, monkeypatch, tmp_path):
    week = EXAMPLES / "first-week"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"bbmq")))
    assert demur("label", week / "monday.jsonl").code == 0
    demur("assess", week / "tuesday.jsonl", "--history", "history.jsonl", "--ocsf", "updates.jsonl")

    updates = [json.loads(line) for line in (tmp_path / "updates.jsonl").read_text().splitlines()]
    logins = [each for each in updates if each["unmapped"]["demur"]["case"]["rule"] == "5715"]
    assert [each["comment"].startswith("Held by demur") for each in logins] == [False] * 24 + [True]
