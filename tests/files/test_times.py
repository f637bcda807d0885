from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.errors import InputError
from demur.files.times import day_comes_first, parse_duration, parse_moment, parse_time, parse_when

MOMENT = datetime(2026, 3, 14, 13, 30, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T13:30:00Z",
        " 2026-03-14t13:30z ",
        "2026-03-14T13:30:00.0000000Z",
        "2026-03-14T14:30:00.000+0100",
        "2026-03-14 14:30 +01:00",
        "2026-03-14 14:30+01",
        "20260314T133000Z",
        "2026-03-14 13:30 utc",
        "2026-03-14 15:30 UTC+2",
        "2026-03-14 08:30 (GMT-05:00)",
        "2026-03-14 19:00 UTC+5:30",
        "2026-03-14 14:30 Europe/Berlin",
        "2026-03-14 09:30 america/new_york",
        "2026-03-14T14:30+01:00[Europe/Berlin]",
        "2026-03-14 14:30 CET",
        "2026-03-14 08:30:00 -0500 CDT",
        "2026/03/14 13:30 Z",
        "14/03/2026 13:30 UTC",
        "14.03.2026 13:30 UTC",
        "14-03-2026 13:30 UTC",
        "3/14/2026, 1:30:00\u202fPM UTC",
        "March 14th, 2026 at 1:30 p.m. UTC",
        "Sat, 14 Mar 2026 13:30:00 GMT",
        "Sat Mar 14 13:30:00 UTC 2026",
        "[14/Mar/2026:14:30:00 +0100]",
        1773495000,
        1773495000.0,
        "1773495000",
        1773495000000,
        "1773495000000000",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_time(text).isoformat() == MOMENT.isoformat()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-03-14 13:30", "no time zone"),
        ("2026-03-14 13:30 CST", "ambiguous"),
        ("2026-07-14 13:30 CET", "not in use"),
        ("2026-03-14 13:30 Mars/Olympus", "time zone"),
        ("2026-03-14 13:30 UTC Europe/Berlin", "two time zones"),
        ("01/02/2026 13:30 UTC", "day or the month"),
        ("01 02 2026 13:30 UTC", "which number"),
        ("14/03/26 13:30 UTC", "two-digit year"),
        ("Mar 14 13:30:00 UTC", "lacks"),
        ("March 2026 13:30 UTC", "lacks"),
        ("2026-03-29 02:30 Europe/Berlin", "daylight saving"),
        ("2026-10-25 02:30 Europe/Berlin", "daylight saving"),
        ("2026-03-14 13.30Z", "not a date"),
        ("2026-02-30T00:00Z", "not a date"),
        ("46095.5625", "not a date"),
        ("", "not a date"),
        (float("nan"), "not a date"),
    ],
)
def test_unclear_times_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text)


def test_the_assumed_zone_applies_only_where_none_is_given():
    assert parse_time("2026-03-14 14:30", assume=BERLIN) == MOMENT
    assert parse_time("2026-03-14 13:30Z", assume=BERLIN) == MOMENT
    assert parse_time("2026-03-14 19:00 IST", assume=ZoneInfo("Asia/Kolkata")) == MOMENT


def test_day_first_orders_only_dates_that_end_in_the_year():
    assert parse_time("01/02/2026", assume=UTC, day_first=True).month == 2
    assert parse_time("01/02/26", assume=UTC, day_first=False).month == 1
    assert parse_time("2026/01/02", assume=UTC, day_first=True).month == 1
    with pytest.raises(InputError, match="day first"):
        parse_time("03/14/2026", assume=UTC, day_first=True)


def test_a_file_can_prove_its_date_order():
    assert day_comes_first(["01/02/2026", "14/02/2026 09:00"]) is True
    assert day_comes_first(["01/02/2026", "2/14/2026"]) is False
    assert day_comes_first(["01/02/2026", "2026-02-14"]) is None
    assert day_comes_first(["14/02/2026", "02/14/2026"]) is None


def test_epoch_milliseconds_that_look_like_a_date():
    assert parse_time("1701011200123").year == 2023


@given(st.lists(st.sampled_from([*"0129:-/.+ TZ", "2026", "Mar", "PM", "UTC", "99999999999"])).map("".join))
def test_any_text_gives_a_utc_time_or_an_input_error(text):
    try:
        moment = parse_time(text, assume=BERLIN)
    except InputError:
        return
    assert moment.tzinfo is UTC


@pytest.mark.parametrize(("text", "minutes"), [("90m", 90), ("8H", 480), ("7 days", 10080), ("1h30m", 90)])
def test_durations(text, minutes):
    assert parse_duration(text) == timedelta(minutes=minutes)


@pytest.mark.parametrize("text", ["", "8", "0h", "-1h", "1 month"])
def test_bad_durations(text):
    with pytest.raises(InputError, match="90m"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "when"),
    [
        ("6min", timedelta(minutes=6)),
        ("1h30m", timedelta(minutes=90)),
        (" 2 Weeks ago", timedelta(days=14)),
        ("999999w", timedelta(days=36500)),
        ("1 Nov 2026", date(2026, 11, 1)),
        ("20261101", date(2026, 11, 1)),
        ("2026-11-01 00:00", datetime(2026, 10, 31, 23, tzinfo=UTC)),
        ("2026-11-01T10", datetime(2026, 11, 1, 9, tzinfo=UTC)),
        ("20261101103000", datetime(2026, 11, 1, 9, 30, tzinfo=UTC)),
        ("1793491200", datetime(2026, 11, 1, tzinfo=UTC)),
    ],
)
def test_a_point_in_the_past_is_a_period_a_day_or_a_time(text, when):
    assert parse_when(text, BERLIN, None) == when


def test_a_day_runs_from_midnight_to_midnight_in_its_zone():
    start, end = (parse_moment("2026-10-25", BERLIN, None, end=end) for end in (False, True))
    assert (start, end - start) == (datetime(2026, 10, 24, 22, tzinfo=UTC), timedelta(hours=25))
    with pytest.raises(InputError, match="too far"):
        parse_moment("9999-12-31", None, None, end=True)
