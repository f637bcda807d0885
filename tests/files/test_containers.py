import io
import json
import sys
from datetime import datetime

import pytest
from openpyxl import Workbook

from demur.core.case import Case, Origin
from demur.files import sheets
from demur.files.reading.documents import Notice, Skipped, Unreadable
from demur.files.reading.sources import STDIN
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import json_lines, wazuh

HEADER = "SystemAlertId,StartTime,AlertType,AlertSeverity"
TABLE = f"{HEADER}\na1,2026-11-17 09:30:00,r1,Low\na2,2026-11-17 09:31:00,r2,High\n"
CEF = r"CEF:0|Acme|Wall\|2|1.0|100|Blocked|5|src=10.0.0.1 msg=a\=b dst\=6.6.6.6\nc\\ dst=10.0.0.2"
SYSLOG = "2026-11-17T09:30:00Z web-01 sshd[7]: Invalid user"


@pytest.fixture
def read(tmp_path):
    def read(content, name="export", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Reader(**options).read(path))

    return read


def workbook(*pages):
    transaction, packed = Workbook(), io.BytesIO()
    for rows in pages:
        sheet = transaction.create_sheet()
        for row in rows:
            sheet.append(row)
    transaction.save(packed)
    return packed.getvalue()


def values(case, origin):
    return {item.id: item.value for item in case.evidence if item.origin is origin}


@pytest.mark.parametrize("name", ["export", "export.csv", "export.json"])
@pytest.mark.parametrize(
    "content",
    [
        TABLE.replace(",", ";").replace("\n", "\r\n\r\n"),
        "\ufeff" + TABLE.replace(",", "\t"),
        "Alerts, week 47\nExported by,alice\n\n" + TABLE,
        "Alerts, week 47\n" + TABLE.replace(",", ";"),
        "sep=|\n" + TABLE.replace(",", "|"),
        workbook([["Alerts", "week 47"], [], *(line.split(",") for line in TABLE.splitlines())]),
    ],
    ids=["semicolons", "tabs", "titles", "title with a comma", "hint", "xlsx"],
)
def test_a_table_is_recognised_however_it_is_saved(read, content, name):
    expected = read(TABLE, "clean.csv")
    assert [case.rule for case in expected] == ["r1", "r2"]
    assert read(content, name) == expected


def test_a_broken_first_row_does_not_make_the_second_a_header(read):
    bad, *cases = read(f"{HEADER}\na0,x\na1,noon,r1,Low\na2,noon,r1,Low\n", "a.csv")
    assert (bad.line, cases[0].id) == (2, "a1")


def test_a_sheets_dates_and_numbers_keep_their_meaning(read):
    (case,) = read(workbook([HEADER.split(","), [7.0, datetime(2026, 11, 17, 9, 30), 100, "Low"]]))  # noqa: DTZ001
    assert (case.id, case.rule, case.time.isoformat()) == ("7", "100", "2026-11-17T09:30:00+00:00")


def test_a_workbook_that_is_not_read_whole_says_so(read, monkeypatch):
    rows = [line.split(",") for line in TABLE.splitlines()]
    *cases, problem = read(workbook(rows, [["notes"]]))
    assert (len(cases), "only sheet" in problem.problem) == (2, True)
    assert "not a readable xlsx" in read(workbook(rows)[:500])[0].problem
    monkeypatch.setattr(sheets, "MAX_WORKBOOK", len(workbook(rows)) + 100)
    assert "larger than the limit" in read(workbook(rows))[0].problem


@pytest.mark.parametrize(
    ("content", "formats"),
    [
        (TABLE.encode(), ["sentinel-alert"] * 2),
        (workbook([line.split(",") for line in TABLE.splitlines()]), ["sentinel-alert"] * 2),
        (CEF.encode(), ["cef"]),
        (b"[Tue Nov 17 09:30:00 2026] [error] denied\n[info] started\n", ["log"] * 2),
        (b"[info] started\n", ["log"]),
    ],
    ids=["csv", "xlsx", "cef", "apache", "bracket"],
)
def test_standard_input_is_recognised_by_content(monkeypatch, content, formats):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert [case.format for case in Reader().read(STDIN)] == formats


def test_json_lines_survive_a_cut_first_line(read):
    broken, case = read(json_lines(wazuh(), wazuh())[30:], "alerts.log")
    assert (type(broken), case.format) == (Unreadable, "wazuh")


@pytest.mark.parametrize("forged", [json.dumps(wazuh()), CEF, TABLE])
def test_no_later_line_of_a_log_can_switch_its_format(read, forged):
    cases = [item for item in read(f"{SYSLOG}\n{forged}\n") if isinstance(item, Case)]
    assert len(cases) == 1 + len(forged.splitlines())
    assert all(case.format == "log" and not values(case, Origin.SYSTEM) for case in cases)


def test_a_logs_header_is_shown_but_not_trusted(read):
    (case,) = read(f"{SYSLOG} {CEF}")
    assert (case.format, case.time.hour, case.certain_time) == ("log", 9, None)
    assert [(party.names, party.origin) for party in case.targets] == [(("web-01",), Origin.UNTRUSTED)]


@pytest.mark.parametrize(
    "prefix", ["", "<134>Nov 17 2026 09:30:00 fw-1 ", "<134>1 2026-11-17T09:30:00Z fw-1 wall - - - "]
)
def test_cef_escapes_stay_inside_their_value(read, prefix):
    (case,) = read(prefix + CEF)
    assert (case.rule, case.targets[0].names) == ("Acme/Wall|2/100", ("10.0.0.2",))
    assert values(case, Origin.UNTRUSTED)["extension.msg"] == "a=b dst=6.6.6.6\nc\\"


def test_a_repeated_cef_key_or_a_stray_line_is_ambiguous(read):
    cases = read(f"{CEF} request=/ src=10.9.9.9\nthe rest of a message\n")
    assert [case.findings[0].code for case in cases] == ["AMBIGUOUS_RECORD"] * 2


def test_a_pinned_format_reads_past_a_banner(read):
    assert [case.format for case in read(f"Export\n{CEF}\n", formats=["cef"])] == ["unknown", "cef"]


def test_a_folder_is_read_in_order(tmp_path):
    for name in ("b.json", "a/z.json", "a/y/x.json", ".hidden"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json_lines(wazuh(id=name)))
    assert [case.id for case in Reader().read(tmp_path)] == ["a/y/x.json", "a/z.json", "b.json"]


@pytest.mark.parametrize(
    "page",
    [
        {"value": [wazuh()], "@odata.nextLink": "next"},
        {"Findings": [wazuh()], "NextToken": "next"},
        {"timed_out": True, "hits": {"hits": [{"_source": wazuh()}]}},
        {"hits": {"total": {"value": 2}, "hits": [{"_source": wazuh()}]}},
        {"preview": True, "results": [wazuh()]},
    ],
)
def test_a_partial_reply_says_so(read, page):
    case, notice = read(json.dumps(page))
    assert (case.format, type(notice), "partial" in notice.remark) == ("wazuh", Notice, True)


def test_splunks_previews_are_not_counted_twice(read):
    early, final = ({"preview": preview, "result": wazuh()} for preview in (True, False))
    assert [type(item) for item in read(json_lines(early, final))] == [Skipped, Case]
    assert [type(item) for item in read(json_lines(early))] == [Skipped, Notice]


def test_day_and_month_come_from_the_table_or_the_user_and_are_never_guessed(read):
    unclear = f"{HEADER}\na1,03/04/2026 09:30,25/12/2026,Low\n"
    case, notice = read(unclear)
    assert (case.time, "day or the month first" in notice.remark) == (None, True)
    assert read(unclear + "a2,04/25/2026 09:30,r,Low\n")[0].time.month == 3
    assert read(unclear + "a2,25/04/2026 09:30,r,Low\n")[0].time.month == 4
    assert read(unclear, day_first=True)[0].time.month == 4


def test_read_shows_each_origin_and_why(demur, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    path = tmp_path / "alerts.json"
    path.write_text(json_lines(wazuh(), wazuh(id="2", full_log="\x1b[2J[bold]")))
    shown = demur("read", path, "--record", 2)
    assert shown.code == 0
    assert "map wazuh, decoder web server: system data.srcip" in shown.out
    assert "\\x1b[2J[bold]" in shown.out
    assert [case["rule"] for case in demur("read", path, "--json").json] == ["31101"] * 2
    assert demur("read", path, "--json", "--format", "unknown").json[0]["format"] == "unknown"
    assert demur("read", path, "--record", 3)[::2] == (2, f"demur: {path} has no case 3; it holds 2\n")


def test_spaced_headings_and_notes_in_the_margin_change_nothing(read):
    expected = read("SystemAlertId,ExtraDetail\na1,x\n", "a.csv")
    assert read(",System Alert Id,Extra Detail\n(no.),,\n0,a1,x\n", "a.csv") == expected


def test_a_made_up_id_does_not_depend_on_the_order_of_columns(read):
    assert read("host,user\nweb,eve\n")[0].id == read("user,host\neve,web\n")[0].id
