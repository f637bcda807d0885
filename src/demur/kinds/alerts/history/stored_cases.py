"""History lines that hold a case as demur read it, so that any export's container reads back the same."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from demur.core.case import Case, Origin, Precedent
from demur.core.errors import InputError

MARKER = "demur_read"
VERSION = 2
READABLE = (1, VERSION)

_Count = Annotated[int, Meta(ge=0, le=10**12)]
_Time = Annotated[datetime, Meta(tz=True)]


class Traffic(Struct, frozen=True, forbid_unknown_fields=True):
    """What one sampled alert cannot show of the alerts that it stands for. Version 1 has none."""

    peak: tuple[_Count, _Count]
    hours: _Count
    span: tuple[_Time, _Time]


class Sample(Struct, frozen=True):
    """The alerts that a stored case stands for. By default, only itself."""

    stands_for: dict[str, _Count] = {}
    traffic: Traffic | None = None

    def precedent(self, case: Case, malicious: bool, judged_by: str) -> Precedent:
        alerts = sum(self.stands_for.values()) or 1
        if traffic := self.traffic:
            return Precedent(case, malicious, judged_by, alerts, traffic.peak, traffic.hours, traffic.span)
        return Precedent(case, malicious, judged_by, alerts)


def stored_case(line: dict[str, Any]) -> tuple[Case, Sample]:
    if line[MARKER] not in READABLE:
        raise InputError(f"{MARKER} is not {VERSION}; a newer demur may have written this line")
    try:
        case, sample = msgspec.convert(line.get("case"), Case), msgspec.convert(line, Sample)
    except msgspec.ValidationError as error:
        raise InputError(f"not a stored case: {error}") from error
    origins = [item.origin for item in case.evidence] + [each.origin for each in case.actors + case.targets]
    if Origin.VERIFIED in origins:
        raise InputError("a stored case cannot call itself verified")
    return case, sample
