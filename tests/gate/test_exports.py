import csv
import json

import pytest

from tests.support.records import EXAMPLES, json_lines, wazuh


def test_ocsf_closes_permits_and_only_comments_on_holds(demur, tmp_path):
    (tmp_path / "in.json").write_text(json_lines(wazuh(id="a"), wazuh(id="b", agent={"name": "db-01"})))
    demur(
        "assess",
        tmp_path / "in.json",
        "--approvals",
        EXAMPLES / "approvals.csv",
        "--ocsf",
        tmp_path / "out.json",
    )
    closed, held = map(json.loads, (tmp_path / "out.json").read_text().splitlines())
    assert [closed[key] for key in ("class_uid", "type_uid", "status_id", "verdict_id")] == [
        2004,
        200403,
        4,
        5,
    ]
    assert (closed["finding_info"]["uid"], held["finding_info"]["uid"], held["type_uid"]) == (
        "a",
        "b",
        200402,
    )
    assert not {"status_id", "verdict_id"} & held.keys()


@pytest.mark.parametrize(
    "title",
    ["=1+1", " +1", "\t@SUM(1)", "-2", 'a";=1+1;"', "a\n=1+1", "\uff1d1", "x" * 40_000 + "=1"],
    ids=range(8),
)
@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_assumes(demur, tmp_path, title, separator):
    (tmp_path / "in.json").write_text(json_lines(wazuh(rule={"id": "1", "level": 3, "description": title})))
    assert demur("assess", tmp_path / "in.json", "--csv", tmp_path / "out.csv").code == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        _, cells = csv.reader(file, delimiter=separator)
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@\uff1d")) for cell in cells)
    assert separator == ";" or (cells[3], max(map(len, cells)) < 32_767) == ("review", True)


def test_results_never_overwrite_an_input(demur, tmp_path):
    path = tmp_path / "in.json"
    path.write_text(json_lines(wazuh()))
    assert demur("assess", path, "--ocsf", path).code == 2
    assert demur("assess", "-", "--history", path, "--csv", path).code == 2
    assert path.read_text() == json_lines(wazuh())
