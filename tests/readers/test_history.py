import csv
import json

import pytest

from demur.readers import Reader
from demur.readers.history import is_malicious, read_history
from tests.records import json_lines, wazuh


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["TP", "tp", "True Positive", "true_positive", "TruePositive", " MALICIOUS "], True),
        (
            ["FP", "False Positive", "false-positive", "benign-positive", "Benign", "True Positive - Benign"],
            False,
        ),
        (["", None, "Undetermined", "unknown"], None),
    ],
)
def test_verdicts_as_socs_write_them(verdicts, expected):
    assert [is_malicious(verdict) for verdict in verdicts] == [expected] * len(verdicts)


@pytest.mark.parametrize("verdict", ["Resolved", "closed", "positive", 1, True, "not malicious", "FP?"])
def test_an_unknown_verdict_is_named_with_its_line(tmp_path, verdict):
    path = tmp_path / "history.jsonl"
    path.write_text(json_lines({"label": "TP", "record": wazuh()}, {"label": verdict, "record": wazuh()}))
    history = read_history(path, Reader())
    assert len(history.precedents) == 1
    assert f"line 2: unknown verdict '{verdict}'" in str(history.unreadable[0])


def test_a_csv_export_with_a_title_and_semicolons(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text(
        "Closed alerts\n\n_source.RULE.ID;Rule.Level;Verdict;Analyst notes\n5710;5;tp;bad\n;;;\n5715;3;;\n"
    )
    history = read_history(path, Reader())
    (precedent,) = history.precedents
    assert (precedent.malicious, precedent.case.format, precedent.case.rule) == (True, "wazuh", "5710")
    assert [item.id for item in precedent.case.evidence] == ["rule.id", "rule.level"]
    assert (history.undetermined, history.unreadable) == (1, [])


def test_a_csv_with_the_record_in_one_cell(tmp_path):
    path = tmp_path / "history.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["Label", "Record", "Note"], ["FP", json.dumps(wazuh()), "fine"]])
    assert read_history(path, Reader()).precedents[0].case == Reader().case(wazuh())


def test_a_repeated_verdict_is_not_guessed(tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text('{"label": "TP", "record": {"a": 1}, "label": "FP"}')
    assert read_history(path, Reader()).unreadable[0].problem == "a key is repeated"
