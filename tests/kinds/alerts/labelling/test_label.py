import io
import json
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from demur.gate.policy import Policy
from demur.kinds.alerts.history.reader import read_history
from demur.kinds.alerts.reading.reader import Reader
from tests.support import ROOT
from tests.support.records import json_lines, wazuh
from tests.support.sysmon import COMMANDS, START, sysmon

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
    assert run.out.index("--history history.jsonl") < run.out.index("--policy draft.cedar")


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
    [
        ('"system"', '"verified"', "verified"),
        ('"demur_read":2', '"demur_read":3', "newer"),
        ('"hours":1', '"hours":-1', "hours"),
    ],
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


def findings(demur, records):
    EXPORT.write_text(json_lines(*records))
    run = demur("assess", EXPORT, "--history", HISTORY, "--json")
    return [None if each["outcome"] == "permit" else each["findings"] for each in run.json]


def at(seconds, text, **changes):
    time = START + timedelta(seconds=seconds)
    return wazuh(id=f"{seconds}.{text}", timestamp=time.isoformat(), full_log=text, **changes)


def test_sysmon_takes_a_key_for_each_activity_and_the_history_closes_them(label, demur):
    run = label("b" * 100, [sysmon(number) for number in range(1024)])
    assert "100% covered" in run.out
    assert run.out.count("Benign.") == len(COMMANDS)
    later = [sysmon(number) for number in range(2000, 2048)]
    assert findings(demur, [*later, sysmon(2048, "net user eve /add")]) == [None] * 48 + [["NOT_ROUTINE"]]


def test_the_usual_rate_is_no_burst_and_a_flood_is(label, demur):
    def minute(day, count):
        return [at(86_400 * day + number / 10, f"backup {'ab'[number % 2]} done") for number in range(count)]

    label("bb", minute(0, 40))
    assert findings(demur, minute(1, 90)) == [None] * 90
    assert findings(demur, minute(2, 91))[-1] == ["ALERT_BURST"]


def test_a_scan_does_not_raise_its_rules_usual_rate(label):
    label("mb", [*(at(number / 10, f"GET /p{number}") for number in range(99)), at(5, "backup is done")])
    assert [each.peak for each in read_history(HISTORY, Reader()).precedents if not each.malicious] == [
        (1, 1)
    ]


def test_names_that_vary_freely_are_learned_again_from_the_sample(label, demur):
    def saved(number):
        return at(600 * number, f"saved tmp{number * 7919 % 9000 + 1000}.dat")

    label("b", [saved(number) for number in range(400)])
    assert len(verdicts()) == 200
    assert findings(demur, [saved(500), at(400_000, "saved tmp1234.exe")]) == [None, ["NOT_ROUTINE"]]


def test_names_that_keep_returning_stay_a_closed_list(label, demur):
    users = [f"user{letter}" for letter in "abcdefghijklmnopqrstuvwxy"]
    label("b" * 25, [at(600 * number, f"login of {users[number % 25]}") for number in range(250)][::-1])
    assert findings(demur, [at(1e6, "login of usera"), at(2e6, "login of userz")]) == [None, ["NOT_ROUTINE"]]


@pytest.mark.parametrize(("hours", "held"), [(30, None), (3, ["NOT_ROUTINE"])])
def test_an_alert_with_no_text_closes_if_it_was_frequent(label, demur, hours, held):
    def bare(hour):
        evidence = [{"id": "host", "value": "web-1", "origin": "system"}]
        time = (START + timedelta(hours=hour)).isoformat()
        return {"demur_case": 1, "id": str(hour), "rule": "7", "time": time, "evidence": evidence}

    label("b", [bare(hour) for hour in range(hours)])
    assert findings(demur, [bare(100)]) == [held]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_history_is_resumed(label, release):
    saved = (ROOT / "tests" / "compatibility" / release / "labels.jsonl").read_bytes()
    HISTORY.write_bytes(saved)
    before = read_history(HISTORY, Reader()).precedents
    assert [each.count for each in before] == [
        sum(json.loads(line)["stands_for"].values()) for line in saved.splitlines()
    ]
    assert label("b").code == 0
    assert HISTORY.read_bytes().startswith(saved)
    assert verdicts()[-1] == ("backup done", False)
