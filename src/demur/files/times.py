"""Times as people and tools spell them. One that could mean two moments is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from demur.core.errors import InputError

_EXAMPLE = "write it like 2026-03-01T09:00Z"
_MAX_LENGTH = 100
# `fromisoformat` alone would also take 09.30 as a fraction of a second, and some epoch times as dates.
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?[0-5]\d)?")
_EPOCH = re.compile(r"(?:\d{9,10}|\d{13}|\d{16}|\d{19})(?:\.\d+)?")
# Windows PowerShell's JSON. The number is UTC, whatever offset follows it.
_DOT_NET = re.compile(r"\\?/?Date\((\d{12,13})(?:[+-]\d{4})?\)\\?/?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_YEARLESS = re.compile(r"([A-Z][a-z]{2} +\d\d?) (\d\d:\d\d:\d\d(?:\.\d+)?)")
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?|\d ?[ap]m\b|T\d{4,6}", re.IGNORECASE)
_ZONE_NAME = re.compile(r"[\[(]?\b([A-Za-z]{2,}(?:/[A-Za-z][\w+-]*){1,2})[\])]?")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_ZONE_AFTER_CLOCK = re.compile(
    rf" ?\(?((?:{_OFFSET.pattern})(?![\d:])|(?!{_MONTH})[a-z]+)\)?",
    re.IGNORECASE,
)
# Abbreviations with one meaning. CST, IST, BST, PST and others have several.
_ABBREVIATIONS = {
    name: zone
    for zone, names in {
        "Europe/Berlin": ("CET", "CEST"),
        "Europe/Athens": ("EET", "EEST"),
        "Europe/Lisbon": ("WET", "WEST"),
        "America/New_York": ("EDT",),
        "America/Denver": ("MDT",),
        "America/Los_Angeles": ("PDT",),
        "Asia/Tokyo": ("JST",),
        "Australia/Sydney": ("AEST", "AEDT"),
        "Pacific/Auckland": ("NZST", "NZDT"),
    }.items()
    for name in names
}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION_PART = (
    r"(\d{1,6}(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) ?"
)
_DURATION = re.compile(f"(?:{_DURATION_PART})+")
_UNCLEAR_PERIOD = re.compile(r"\d{1,6}(?:\.\d{1,6})? *(|m|mos?|months?|y|yrs?|years?)")
_PERIOD_EXAMPLE = "write it like 30min, 8h or 180d"
_LONGEST_PERIOD = timedelta(days=36500)
_NAMED_DAYS = {"today": 0, "yesterday": 1}


class _UnclearError(Exception):
    """Why a text names no single moment, and the fix."""


def parse_time(
    text: str | int | float, *, assume: tzinfo | None = None, day_first: bool | None = None
) -> datetime:
    """The moment in UTC. `assume` is the zone of a time that names none."""
    spelling = str(text).strip()
    try:
        if _ISO.fullmatch(spelling):
            moment = datetime.fromisoformat(spelling)
            return (moment if moment.tzinfo else _localise(moment, assume)).astimezone(UTC)
        if _EPOCH.fullmatch(spelling):
            digits = len(spelling.partition(".")[0])
            return datetime.fromtimestamp(float(spelling) / 10 ** max(digits - 10, 0), UTC)
        if wrapped := _DOT_NET.fullmatch(spelling):
            return datetime.fromtimestamp(int(wrapped[1]) / 1000, UTC)
        return _parse_spelling(" ".join(spelling.split()), assume, day_first).astimezone(UTC)
    except _UnclearError as error:
        raise InputError(f"{spelling[:_MAX_LENGTH]!r} {error}") from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{spelling[:_MAX_LENGTH]!r} is not a date and time; {_EXAMPLE}") from error


def parse_absolute(text: str) -> datetime | None:
    """The quick way for what most sensors write: ISO 8601 in UTC, or epoch seconds. None for anything else."""
    try:
        if text[-1:] == "Z" and _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        return datetime.fromtimestamp(int(text), UTC) if len(text) == 10 and text.isdecimal() else None
    except ValueError:
        return None


def parse_yearless(text: str, now: datetime, zone: tzinfo) -> datetime | None:
    """Syslog's `Feb 12 14:10:21`, in the latest year that does not put it over a day after `now`."""
    if stamp := _YEARLESS.fullmatch(text):
        for year in range(now.year + 1, now.year - 8, -1):  # As far back as any 29 February.
            with suppress(InputError):
                moment = parse_time(f"{stamp[1]} {year} {stamp[2]}", assume=zone)
                if moment <= now + timedelta(days=1):
                    return moment
    return None


def parse_zone(text: str) -> tzinfo:
    """`UTC`, an offset such as `+02:00` or `UTC+2` (east of Greenwich), or a name such as `Europe/Berlin`."""
    name = text.strip()
    if name.upper() in {"Z", "UTC", "GMT"}:
        return UTC
    if (offset := _OFFSET.fullmatch(name)) and int(offset[2]) <= 14:
        distance = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(distance if offset[1] == "+" else -distance)
    if known := _zone_names().get(name.lower().replace(" ", "_")):
        return ZoneInfo(known)
    raise InputError(
        f"{name[:_MAX_LENGTH]!r} is not one clear time zone; use UTC, an offset or a name like Europe/Berlin"
    )


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """The order that one file's dates prove, as 25/03/2026 does. None if they prove neither, or both."""
    dates = ((int(found[1]), int(found[3])) for text in texts if (found := _YEAR_LAST.search(text)))
    orders = {first > 12 for first, second in dates if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def order_matters(text: str) -> bool:
    """Whether the date is written with its year last, so that `day_first` has a say."""
    return text[4:5] != "-" and _YEAR_LAST.search(text) is not None


def parse_period(text: str) -> timedelta:
    """How far a command looks back. Months are as likely as minutes there, so `6m` is refused."""
    spelling = text.strip().lower().removesuffix(" ago")
    if unclear := _UNCLEAR_PERIOD.fullmatch(spelling):
        cause = {"": "has no unit", "m": "could be minutes or months"}.get(unclear[1], "has no fixed length")
        raise InputError(f"{text.strip()!r} {cause}; {_PERIOD_EXAMPLE}")
    if not _DURATION.fullmatch(spelling):
        raise InputError(f"{text[:_MAX_LENGTH]!r} is not a period; {_PERIOD_EXAMPLE}")
    return min(parse_duration(spelling), _LONGEST_PERIOD)


def parse_when(text: str, zone: tzinfo | None, day_first: bool | None) -> timedelta | date | datetime:
    """A point in the past as every command takes it: so long ago, a whole day, or a time. The usual zone is UTC."""
    spelling, zone = text.strip().lower().removesuffix(" ago"), zone or UTC
    if _DURATION.fullmatch(spelling) or _UNCLEAR_PERIOD.fullmatch(spelling):
        return parse_period(text)
    if (back := _NAMED_DAYS.get(spelling)) is not None:
        return datetime.now(zone).date() - timedelta(back)
    if not (_CLOCK.search(spelling) or _EPOCH.fullmatch(spelling)):
        plain = parse_time(text, assume=UTC, day_first=day_first)
        if plain.time() == datetime.min.time():
            return plain.date()
    return parse_time(text, assume=zone, day_first=day_first)


def parse_moment(text: str, zone: tzinfo | None, day_first: bool | None, *, end: bool = False) -> datetime:
    """`parse_when` as one moment. A whole day stands for its start, or for its `end`."""
    when = parse_when(text, zone, day_first)
    if isinstance(when, timedelta):
        return datetime.now(UTC) - when
    if isinstance(when, datetime):
        return when
    try:
        return datetime.combine(when + timedelta(end), datetime.min.time(), zone or UTC).astimezone(UTC)
    except OverflowError as error:
        raise InputError(f"{text.strip()!r} is too far from today") from error


def parse_duration(text: str) -> timedelta:
    """A length of time such as `90m`, `8h`, `7d` or `1h30m`."""
    spelling = text.strip().lower()
    if len(spelling) <= _MAX_LENGTH and _DURATION.fullmatch(spelling):
        parts = re.findall(_DURATION_PART, spelling)
        if total := sum((timedelta(**{_UNITS[unit[0]]: float(n)}) for n, unit in parts), timedelta()):
            return total
    raise InputError(f"{text[:_MAX_LENGTH]!r} is not a length of time; write it like 90m, 8h or 7d")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() if "/" in name}


def _parse_spelling(text: str, assume: tzinfo | None, day_first: bool | None) -> datetime:
    if len(text) > _MAX_LENGTH:
        raise ValueError("too long")
    # Web server logs join the date to the time with a colon, Suricata with a dash and Kibana with an @.
    text, zones = _take_zones(re.sub(r"(/\d{4})[:-]", r"\1 ", text).replace(" @ ", " "))
    local = _parse_local(text, day_first)
    if not zones:
        return _localise(local, assume)
    # An offset settles what a name or abbreviation beside it leaves open.
    offsets = {parse_zone(zone) for zone in zones if _OFFSET.fullmatch(zone)}
    moments = {local.replace(tzinfo=offset) for offset in offsets}
    moments = moments or {_in_named_zone(local, zone, assume) for zone in zones}
    if len(moments) > 1:
        raise _UnclearError("names two time zones; keep one")
    return moments.pop()


def _take_zones(text: str) -> tuple[str, list[str]]:
    """Zones are read here because dateutil inverts `UTC+2` and takes abbreviations from the host."""
    zones = _ZONE_NAME.findall(text)
    text = _ZONE_NAME.sub("", text)
    if clock := _CLOCK.search(text):
        end = clock.end()
        while zone := _ZONE_AFTER_CLOCK.match(text, end):
            zones.append(zone[1].strip())
            end = zone.end()
        text = f"{text[: clock.end()]} {text[end:]}"
    elif re.search(r"\d\.\d\d\b", _YEAR_LAST.sub("", text)) and not re.fullmatch(r"\d{4}(\.\d\d){2}", text):
        raise ValueError("a clock time or serial number written with a dot")
    return text.strip("[] "), zones


def _parse_local(text: str, day_first: bool | None) -> datetime:
    text = _YEAR_LAST.sub(lambda found: _year_first(found, day_first), text)
    # Whatever dateutil had to make up or choose differs between these two readings.
    first, second = (
        parser.parse(text, default=default, yearfirst=year_first, tzinfos=_refuse_zone)
        for default, year_first in (
            (datetime(2000, 1, 1), False),  # noqa: DTZ001
            (datetime(2004, 3, 2), day_first is None),  # noqa: DTZ001
        )
    )
    if first != second:
        raise _UnclearError(f"lacks a day, a month or a four-digit year; {_EXAMPLE}")
    if re.match(r"\d\d? \d\d? \d|\d{6}\b", text):
        raise _UnclearError(f"does not show which number is the month; {_EXAMPLE}")
    return first


def _refuse_zone(name: str | None, offset: int | None) -> None:
    if name is not None or offset is not None:
        raise _UnclearError(f"has a zone that does not follow a time of day; {_EXAMPLE}")


def _year_first(found: re.Match[str], day_first: bool | None) -> str:
    first, second, year = int(found[1]), int(found[3]), found[4]
    if day_first is None:
        if len(year) == 2:
            raise _UnclearError(f"has a two-digit year, so its order is unclear; {_EXAMPLE}")
        if first != second and max(first, second) <= 12:
            raise _UnclearError(f"could have the day or the month first; {_EXAMPLE}")
        day_first = first > 12
    day, month = (first, second) if day_first else (second, first)
    if month > 12:
        raise _UnclearError(f"is not a date with the {'day' if day_first else 'month'} first; {_EXAMPLE}")
    return f"{year if len(year) == 4 else '20' + year}-{month:02}-{day:02}"


def _in_named_zone(local: datetime, name: str, assume: tzinfo | None) -> datetime:
    abbreviation = name.upper()
    if "/" in name or abbreviation in {"Z", "UTC", "GMT"}:
        return _localise(local, parse_zone(name))
    usual = ZoneInfo(_ABBREVIATIONS[abbreviation]) if abbreviation in _ABBREVIATIONS else None
    for zone in filter(None, (assume, usual)):
        for fold in (0, 1):
            if (moment := local.replace(tzinfo=zone, fold=fold)).tzname() == abbreviation:
                return moment
    raise _UnclearError(
        f"has a zone, {name}, that is ambiguous or not in use on that date;"
        " use UTC, an offset or a name like Europe/Berlin"
    )


def _localise(local: datetime, zone: tzinfo | None) -> datetime:
    if zone is None:
        raise _UnclearError("has no time zone; add Z, an offset like +01:00 or a name like Europe/Berlin")
    moment = local.replace(tzinfo=zone)
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise _UnclearError(f"is skipped or repeated by daylight saving in {zone}; give its offset instead")
    return moment
