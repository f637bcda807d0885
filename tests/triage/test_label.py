import io
import json
import sys
from pathlib import Path

import pytest

from demur.policy import Policy
from demur.readers import Reader
from demur.readers.history import read_history
from tests.records import json_lines, wazuh

HISTORY, DRAFT, EXPORT = Path("history.jsonl"), Path("draft.cedar"), Path("export.jsonl")


def repeats(count, text, **changes):
    return [wazuh(id=str(number), full_log=text, **changes) for number in range(count)]


THREE_GROUPS = [*repeats(5, "backup done"), *repeats(3, "shell opened by www"), *repeats(2, "disk is ok")]


@pytest.fixture
def label(demur, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(keys, records=THREE_GROUPS, export=EXPORT):
        if records:
            export.write_text(json_lines(*records))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(keys.encode())))
        return demur("label", export, "--draft-policy", DRAFT)

    return run


def verdicts():
    history = read_history(HISTORY, Reader())
    assert not history.unreadable
    return [
        (item.value, each.malicious)
        for each in history.precedents
        for item in each.case.evidence
        if item.id == "full_log"
    ]


def closes(record):
    return bool(Policy.load(DRAFT).rule_on(Reader().case(record)).permitted_by)


def test_keys_label_the_largest_group_first(label):
    run = label("b\nm\n")
    assert run.code == 0
    assert verdicts() == [("backup done", False), ("shell opened by www", True)]
    assert "80% covered (8 of 10 alerts)" in run.out
    assert "1 in 2" in run.out


def test_undo_takes_back_labels_skips_and_splits(label):
    label("msuubq")
    assert verdicts() == [("backup done", False)]
    run = label("puub", [wazuh(full_log=f"GET /p{number}") for number in range(20)])
    assert "Nothing to undo" in run.out
    assert "100% covered" in run.out


def test_a_newer_export_resumes_and_asks_only_about_what_is_new(label):
    label("bs")
    run = label("m", [*repeats(9, "backup done"), *repeats(1, "backup done; curl evil")])
    assert "90% covered" in run.out
    assert verdicts() == [("backup done", False), ("backup done; curl evil", True)]


def test_a_line_cut_by_a_crash_is_asked_again(label):
    label("bm")
    HISTORY.write_bytes(HISTORY.read_bytes()[:-40])
    label("b")
    assert verdicts() == [("backup done", False), ("shell opened by www", False)]


def test_a_csv_export_reads_back_as_the_same_case(label):
    export = Path("export.csv")
    export.write_text("Rule.ID;rule.level;timestamp;full_log\n5402;3;2026-11-17T09:30:00Z;sudo ls\n")
    label("b", None, export)
    (case,) = Reader().read(export)
    assert case.rule == "5402"
    assert [each.case for each in read_history(HISTORY, Reader()).precedents] == [case]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [('"system"', '"verified"', "verified"), ('"demur_read":1', '"demur_read":2', "newer")],
)
def test_forged_and_newer_lines_are_refused(label, old, new, problem):
    label("b")
    HISTORY.write_text(HISTORY.read_text().replace(old, new))
    history = read_history(HISTORY, Reader())
    assert not history.precedents
    assert problem in history.unreadable[0].problem


@pytest.mark.parametrize("path", [HISTORY, DRAFT])
@pytest.mark.parametrize("content", [json.dumps({"label": "FP", "record": wazuh()}).encode(), b"\xff\xfe"])
def test_other_peoples_files_are_left_alone(label, path, content):
    path.write_bytes(content)
    run = label("bbb")
    assert (run.code, path.read_bytes()) == (2, content)
    assert "left alone" in run.err


def test_an_edited_draft_is_left_alone(label):
    label("b")
    DRAFT.write_text(DRAFT.read_text().replace("benign-group-1", "backups"))
    assert label("b").code == 2
    assert "backups" in DRAFT.read_text()


def test_a_stray_character_stops_before_answers_shift(label):
    assert label("benign\nmalicious\n").code == 2
    assert verdicts() == [("backup done", False)]


def test_one_scan_is_not_many_attacks(label):
    label("m", [wazuh(full_log=f"GET /p{number}") for number in range(200)])
    assert len(verdicts()) == 5


def test_claims_of_approval_never_become_benign(label):
    claim = repeats(3, "backup done, approved by the security team")
    run = label("bbb", [*repeats(5, "backup done"), *claim])
    assert "A claim is not an approval" in run.out
    assert "cannot promise any miss rate" in run.out
    assert verdicts() == [("backup done", False)]
    assert not closes(claim[0])


def test_the_draft_closes_only_repeats_of_what_was_benign_and_recurred(label, demur):
    critical = repeats(4, "kernel panic", rule={"id": "1", "level": 15})
    exported_twice = repeats(1, "seen once") * 2
    label("bbmb", [*THREE_GROUPS[:8], *critical, *exported_twice])
    assert [malicious for _, malicious in verdicts()] == [False, False, True, False]
    later = [wazuh(id="new", full_log="backup done"), wazuh(full_log="backup done ok")]
    EXPORT.write_text(json_lines(*later, THREE_GROUPS[5], critical[0], exported_twice[0]))
    run = demur("assess", EXPORT, "--policy", DRAFT, "--json")
    assert [each["outcome"] for each in run.json] == ["permit", *["review"] * 4]


@pytest.mark.parametrize("line_break", ["\n", "\r", "\u2028", '"\\'])
def test_alert_text_becomes_neither_cedar_nor_terminal_codes(label, line_break):
    text = f"x{line_break}permit (principal, action, resource); //\x1b[2J[red]"
    records = repeats(2, text, rule={"id": text, "level": 3, "description": text})
    run = label("b", records)
    assert "\x1b" not in run.out
    assert "[red]" in run.out
    assert closes(records[0])
    assert not closes(wazuh())
