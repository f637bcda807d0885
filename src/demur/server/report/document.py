"""A report as HTML. It has no script and no style attribute, so the review pages can show it as it is."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from math import ceil
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from demur.server.pages.marking import spelt_out
from demur.server.report import drift
from demur.server.report.figures import Headline, Report
from demur.server.report.period import spelt
from demur.server.review import rates

_MOST_BARS = 92
_SERIES = {"closed": "closed", "shadowed": "would have closed", "held": "held"}
_WORDS = ("One rule", "Two rules", "Three rules", "Four rules", "Five rules")


def whole_file(report: Report) -> str:
    static = files("demur.server.pages") / "static"
    styles = "".join((static / name).read_text("utf-8") for name in ("review.css", "report.css"))
    made = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    return _render("file.html", head=report.headline, body=body(report), styles=Markup(styles), made=made)  # noqa: S704


def body(report: Report) -> Markup:
    head = report.headline
    counts = {day: {**each.alerts, "closed": each.closed} for day, each in report.by_day.items()}
    series = {key: name for key, name in _SERIES.items() if key != "shadowed" or head.whole.alerts[key]}
    chart = bars(counts, series, head.period.first, head.period.last)
    return _render("report.html", report=report, head=head, summary=summary(head), chart=chart, drift=drift)


def summary(head: Headline) -> list[str]:
    """Work saved never comes without what is known of its cost."""
    whole, said = head.whole, []
    if whole.closed:
        said.append(
            f"demur closed {whole.closed:,} of {_counted(whole.total, 'alert')}, "
            f"which saved {percent(whole.work_saved)} of the work."
        )
        if whole.unanswered:
            said.append(f"{whole.unanswered:,} of those went back to the queue, and have no verdict.")
        missed = f"{_counted(whole.missed, 'closure')} proved to be malicious"
        missed = missed if whole.missed else "No closure is known to be an attack"
        if (bound := whole.bound) is None:
            said.append(f"{missed}, but no audit has a verdict yet, so the true number is unmeasured.")
        else:
            audits = _counted(whole.audited, "audit")
            said.append(f"{missed}. Going by {audits}, at most {at_most(bound)} of closures were attacks.")
    if would := whole.alerts["shadowed"]:
        said.append(f"In shadow mode it would have closed {would:,} of {_counted(whole.total, 'alert')}.")
        if (bound := whole.shadow_bound) is None:
            said.append("None of those has a verdict yet, so what it would have missed is unmeasured.")
        else:
            said.append(
                f"Analysts judged {whole.judged['shadowed']:,} of those and found "
                f"{_counted(whole.malicious['shadowed'], 'attack')}: at most {at_most(bound)}, "
                "if the rest are like them."
            )
    if not said:
        said.append(
            f"demur held all {whole.total:,}." if whole.total else "There is no alert in this period."
        )
    if whole.missed and not whole.closed:
        said.append(f"It had closed {_counted(whole.missed, 'attack')} before deciding again.")
    if (attacks := whole.malicious["shadowed"]) and not would:
        said.append(f"In shadow mode it would have closed {_counted(attacks, 'attack')}.")
    return [*said, *filter(None, [noise(head)])]


def noise(head: Headline) -> str:
    if not 0 < head.noisy < head.rules:
        return ""
    return f"{_WORDS[head.noisy - 1]} of {head.rules:,} made {percent(head.noisy_share)} of the alerts."


def bars(
    counts: Mapping[date, Mapping[str, int]], series: Mapping[str, str], first: date, last: date
) -> Markup:
    """Stacked by day. Only the bars stretch with the page, so the labels stay readable on a phone."""
    days = (last - first).days + 1
    per_bar = ceil(days / _MOST_BARS)
    stacks = {first + timedelta(at): Counter[str]() for at in range(0, days, per_bar)}
    for day, each in counts.items():
        stacks[day - timedelta((day - first).days % per_bar)].update(
            {key: each.get(key, 0) for key in series}
        )
    top = round_up(max(each.total() for each in stacks.values()))
    return _render("bars.html", stacks=stacks, series=series, top=top, per_bar=per_bar)


def round_up(value: float) -> int:
    """The end of an axis whose quarters are round numbers."""
    ends: Iterator[int] = (4 * step * 10**power for power in range(20) for step in (1, 2, 3, 4, 5, 6, 8))
    return next(end for end in ends if end >= value)


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.1%}"


def at_most(bound: float) -> str:
    """Rounded up, so that it stays a bound."""
    steps = 10_000 if bound < 0.01 else 1000
    return percent(ceil(round(bound * steps, 6)) / steps)


def _counted(count: int, one: str) -> str:
    return f"{count:,} {one}{'s' * (count != 1)}"


def _short(count: int) -> str:
    for size, letter in (10**6, "M"), (10**3, "k"):
        if count >= size:
            return f"{count / size:g}{letter}"
    return str(count)


def _render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))  # noqa: S704 - the template escapes


_templates = Environment(
    loader=PackageLoader("demur.server.report"),
    autoescape=True,
    finalize=lambda value: spelt_out(value) if type(value) is str else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["next_bound"] = rates.next_bound
_templates.filters |= {"at_most": at_most, "counted": _counted, "percent": percent, "short": _short}
_templates.filters |= {"number": "{:,.0f}".format, "spelt": spelt}
