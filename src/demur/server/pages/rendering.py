"""Templates to responses. Every string that a template prints is escaped, and hides no character."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.core.objections import name_of
from demur.server.pages.marking import as_typed, spelt_out
from demur.server.review.counters import MOST_RULES
from demur.server.schemas import MAX_COMMENT

ROOT = "/review"
PAGE = 50


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}{path}?{given}" if given else f"{ROOT}{path}"


def go_to(path: str, **query: object) -> Response:
    return RedirectResponse(link(path, **query), 303)


def page(request: Request, template: str, *, status: int = 200, **values: Any) -> Response:
    session = {name: getattr(request.state, name, None) for name in ("token", "csrf")}
    return HTMLResponse(_templates.get_template(template).render(session | values, status=status), status)


def _printed(value: object) -> object:
    return spelt_out(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _gravest_first(findings: Iterable[Finding]) -> list[Code]:
    codes = dict.fromkeys(finding.code for finding in findings)
    return sorted(codes, key=lambda code: (code is not Code.UNVERIFIED_AUTHORIZATION, -code.effect.value))


def _age(time: datetime) -> str:
    minutes = int((datetime.now(UTC) - time).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min" if minutes > 0 else "now"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60)} d"


def _span(first: datetime, last: datetime) -> str:
    start, end = (
        f"{first:%Y-%m-%d %H:%M}",
        f"{last:%H:%M}" if first.date() == last.date() else f"{last:%m-%d %H:%M}",
    )
    return f"{start} UTC" if start.endswith(end) else f"{start} to {end} UTC"


_templates = Environment(
    loader=PackageLoader("demur.server.pages"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "link": link,
    "span": _span,
    "MOST_RULES": MOST_RULES,
    "PAGE": PAGE,
    "MAX_COMMENT": MAX_COMMENT,
}
_templates.globals["kind_choices"] = [
    (None, "All kinds"),
    *((each.value, f"{each.title()}s") for each in Kind),
]
_templates.filters |= {
    "age": _age,
    "as_typed": as_typed,
    "clip": lambda text, width: text if len(text) <= width else text[: width - 1] + "…",
    "counted": lambda count, one, many="": f"{count:,} {one if count == 1 else many or one + 's'}",
    "gravest_first": _gravest_first,
    "judgment": lambda judgment: name_of(judgment).replace("_", " "),
    "number": "{:,}".format,
    "percent": lambda share: f"{share:.2%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.1%}",
    "sentence": lambda text: text[:1].upper() + text[1:] + "." * (not text.endswith(".")),
    "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
}
