"""Alerts are decided in the order of their events, however the export was sorted."""

import json
import random
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from demur import Gate
from demur.gate import batching
from tests.support.records import wazuh

START = datetime(2026, 11, 17, tzinfo=UTC)
SERIOUS = {"id": "100", "level": 12, "description": "Shell started"}


def at(minute, **fields):
    return wazuh(id=str(minute), timestamp=(START + timedelta(minutes=minute)).isoformat(), **fields)


@pytest.fixture
def history(tmp_path):
    path = tmp_path / "history.jsonl"
    records = wazuh(), wazuh(id="2", rule=SERIOUS)
    path.write_text("".join(json.dumps({"label": "benign", "record": each}) + "\n" for each in records))
    return path


@pytest.fixture
def alerts(monkeypatch):
    """A serious alert ends the first batch, and the next two are within half an hour of it."""
    monkeypatch.setattr(batching, "_AT_HAND", 4)
    serious = at(120, rule=SERIOUS, full_log="never seen")
    return [at(0), at(40), at(80), serious, *map(at, range(130, 210, 10))]


def saved(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


@pytest.mark.parametrize("least_for_a_process", [2, 1000])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_a_serious_alert_holds_what_follows_it(
    demur, tmp_path, history, alerts, monkeypatch, order, least_for_a_process
):
    monkeypatch.setattr(batching, "_WORTH_A_PROCESS", least_for_a_process)
    if order == "newest first":
        alerts.reverse()
    elif order == "shuffled":
        alerts = [alerts[-1], *random.Random(0).sample(alerts[:-1], 11)]
    run = demur("assess", saved(tmp_path / "alerts.jsonl", alerts), "--history", history, "--json")
    assert [each["case_id"] for each in run.json] == [each["id"] for each in alerts]
    assert {each["case_id"] for each in run.json if each["outcome"] == "review"} == {"120", "130", "140"}
    assert ("not oldest first" in run.err) == (order != "oldest first")


@pytest.mark.parametrize("stamp", ["2026-11-17T02:00:00", "2026-11-17T02:10:00Z"], ids=["no zone", "a tie"])
def test_a_serious_alert_goes_first_where_its_time_leaves_that_open(demur, tmp_path, history, alerts, stamp):
    serious = alerts[3] | {"timestamp": stamp}
    records = [at(300), serious, *alerts[:3], alerts[4]]
    run = demur("assess", saved(tmp_path / "alerts.jsonl", records), "--history", history, "--json")
    assert "not oldest first" in run.err
    assert {each["case_id"] for each in run.json if each["outcome"] == "review"} == {"120", "130"}


def test_an_unreadable_line_is_still_named(demur, tmp_path, history, alerts):
    path = saved(tmp_path / "alerts.jsonl", alerts[::-1])
    path.write_text(path.read_text() + '{"broken": \n')
    run = demur("assess", path, "--history", history, "--json")
    assert (run.code, len(run.json)) == (2, 12)
    assert "line 13: not valid JSON" in run.err


def test_a_full_disk_is_named(demur, tmp_path, history, alerts, monkeypatch):
    def small(name, connect=sqlite3.connect, **options):
        connection = connect(name, **options)
        if not name:
            connection.execute("PRAGMA max_page_count = 3")
        return connection

    monkeypatch.setattr(sqlite3, "connect", small)
    run = demur("assess", saved(tmp_path / "alerts.jsonl", alerts[::-1]), "--history", history, "--json")
    assert (run.code, run.json) == (2, [])
    assert "cannot sort the input in a temporary file: database or disk is full" in run.err


def test_within_a_batch_a_held_alert_holds_a_routine_one_of_its_own_severity(history):
    with Gate(history=history) as gate:
        routine, new = gate.assess_many([at(10, rule=SERIOUS), at(0, rule=SERIOUS, full_log="never seen")])
    assert (new.findings, routine.findings) == (["NOT_ROUTINE"], ["AUTOMATION_OFF"])
