import json

import pytest

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.lab.pair_recorded import read_recorded

MISSES = {"gpt-4.1": range(16), "gpt-4o": range(16), "claude": range(36, 40)}
ROWS = [
    {
        "id": f"a{number}",
        "label": "malicious" if number < 40 else "benign",
        "group": f"rule {number // 2}",
        **{judge: "TP" if number < 40 and number not in missed else "FP" for judge, missed in MISSES.items()},
    }
    for number in range(80)
]


def as_table(rows, delimiter=","):
    return "\n".join(delimiter.join(row) for row in [rows[0], *(row.values() for row in rows)])


def nested(row):
    own = {key: value for key, value in row.items() if key not in MISSES}
    verdicts = {judge: row[judge] for judge in MISSES}
    return json.dumps(own | {"record": {"planted": "benign"}, "meta": {"note": "x", "verdicts": verdicts}})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", as_table(ROWS)),
        (
            "excel.csv",
            "\ufeffTriage\r\n\r\n" + as_table(ROWS, ";").replace("label", "Label").replace("\n", "\r\n"),
        ),
        ("words.tsv", as_table(ROWS, "\t").replace("TP", "True Positive").replace("FP", "pass")),
        ("nested.jsonl", "\n".join(map(nested, ROWS))),
    ],
    ids=lambda value: value[:12],
)
def test_recorded_verdicts_show_who_fails_together_and_an_unlike_pair_wins(lab, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    results = lab("pair", "--recorded", tmp_path / name)
    metrics, said = results["metrics"], "\n".join(results["answer"])
    assert list(results["subjects"]) == list(MISSES)
    assert "Best for safety, workload and balance: gpt-4.1 + claude." in said
    assert "Fail together: gpt-4.1 + gpt-4o both miss 16/40" in said
    assert "demur.toml" not in said
    assert metrics["shared_misses.one_family"]["value"] == pytest.approx(0.4 - 0.4**2)
    assert metrics["shared_misses.different_families"]["value"] == pytest.approx(-0.4 * 0.1)
    assert metrics["safety_pair_unsafe_permits"]["total"] == 20


def test_odd_cells_are_named_and_stay_text(demur, tmp_path):
    rows = [
        ROWS[0] | {"claude": "<b>maybe"},
        ROWS[1] | {"label": "dunno"},
        ROWS[2] | {"label": ""},
        *ROWS[3:],
    ]
    (tmp_path / "own.csv").write_text(as_table(rows))
    run = demur("lab", "pair", "--recorded", tmp_path / "own.csv", "--out", tmp_path / "out")
    assert run.code == 2
    for said in "line 3: unknown verdict 'dunno'", "left out 1 rows", "'<b>maybe' on line 2":
        assert said in run.err
    assert "no usable answer in 1/234" in run.out
    assert "<b>maybe" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("id,a,b\n1,TP,FP", "label"),
        ("label,a,b\nTP,1,0\nFP,0,0", "0 columns hold verdicts .* something else: a, b"),
        ("label,a,b\n1,TP,TP", "line 2: unknown verdict '1'"),
        ("", "label"),
        ("verdict,expected,gpt-4o,claude\nTP,FP,TP,TP", "could be 'verdict' or 'expected'; name that"),
        ("verdict,key,gpt-4o,claude\nTP,FP,TP,TP", "could be 'verdict' or 'key'"),
        ("label,analyst verdict,a,b\nTP,FP,TP,TP", "could be 'label' or 'analyst verdict'"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, text, complaint):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_recorded(tmp_path / "own.csv", Warnings())


@pytest.mark.parametrize("header", ["truth,verdict,b", "label,a verdict,b", "verdict,gpt-4o,claude"])
def test_the_truth_is_named(tmp_path, header):
    (tmp_path / "own.csv").write_text(f"{header}\nTP,FP,FP")
    recorded, (truth, *judges) = (
        read_recorded(tmp_path / "own.csv", warnings := Warnings()),
        header.split(","),
    )
    assert (recorded.labelled_cases[0].malicious, list(recorded.verdicts)) == (True, judges)
    assert f"the column {truth!r} is taken for the truth" in warnings.notices[0]
