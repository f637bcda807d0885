import re
import subprocess
import sys

import pytest


@pytest.fixture
def out(tmp_path):
    return tmp_path / "report.html"


@pytest.mark.parametrize(
    ("given", "alerts"),
    [
        (["--since", "2026-01-06"], 6),
        (["--since", "6 January 2026"], 6),
        (["--since", "Jan 6, 2026"], 6),
        (["--since", "06/01/2026", "--dates", "day-first"], 6),
        (["--since", "2026-01-06", "--until", "2026-01-06"], 2),
        (["--since", "2 days"], 6),
        (["--since", "2d", "--until", "2026-01-06"], 3),
        (["--since", "1w"], 7),
        (["--since", "0001-01-01"], 7),
        (["--since", "yesterday"], 7),  # None happened then, but all were decided since.
    ],
)
def test_dates_as_people_type_them(soc, demur, out, given, alerts):
    for day, times in (5, 1), (6, 2), (7, 4):
        soc.closes(times, day=day)
    assert f"closed {alerts} of {alerts} alerts" in demur("report", *given, "--out", out).out


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (["--since", "soon"], "is not a date"),
        (["--since", "06/01/2026"], "day"),
        (["--since", "3m"], "minutes or months"),
        (["--since", "2026-02-01", "--until", "2026-01-01"], "after its end"),
        (["--out", "alerts.jsonl"], "ends in .html"),
        (["--out", "nowhere/report.html"], "no such folder"),
    ],
)
def test_a_slip_is_named_and_nothing_is_written(soc, demur, out, given, complaint):
    run = demur("report", "--out", out, *given)
    assert (run.code, complaint in run.err, out.exists()) == (2, True, False)


def test_an_empty_period_says_where_the_alerts_are(soc, demur, out):
    assert "No alert has been decided yet" in demur("report", "--out", out).out
    soc.closes()
    run = demur("report", "--since", "2025-01-01", "--until", "2025-02-01", "--out", out)
    assert "run from 5 January 2026" in run.out


def test_the_file_stands_alone_and_text_stays_text(soc, demur, out, words):
    soc.closes(9, title="<script>alert(1)</script>\u202e\0", host="<img src=x>")
    soc.holds(1, rule="200")
    demur("report", "--out", out)
    page = out.read_text("utf-8")
    assert not re.search(r"<script|<img|<link|url\(|\u202e|\x00", page)
    assert "<script>alert(1)</script>⟨U+202E⟩" in words(page)
    assert "One rule of 2 made 90.0% of the alerts" in words(page)


@pytest.mark.slow
def test_it_needs_no_web_framework(soc, out):
    soc.closes()
    program = "import sys; sys.modules['fastapi'] = sys.modules['starlette'] = None; import demur.__main__"
    subprocess.run([sys.executable, "-c", program, "report", "--out", out], check=True, capture_output=True)
    assert out.exists()
