"""An incident is decided through its alerts: one case for each that it carries."""

from msgspec.structs import replace

from demur.core.case import Case, Origin
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.files.reading.fields import Fields, beneath, items_of
from demur.kinds.alerts.reading.apply_map import DateOrder, Format, untrusted_case
from demur.kinds.alerts.reading.trust_map import Holds

CARRIED = "(incident)"
"""Starts the ids of the incident's own system fields, which each of its alerts carries as volatile."""
_MAX_CARRIED = 200


def incident_cases(
    fields: Fields, outer: Format, holds: Holds, inner: Format, kind: Kind, date_order: DateOrder
) -> list[Case]:
    under = holds.under
    alerts = items_of(fields, under) if under else {}
    own = {path: value for path, value in fields.items() if not (alerts and path.startswith(f"{under}["))}
    whole = outer.case(own, kind, date_order)
    if not alerts:
        return [replace(whole, findings=(Finding(Code.INCIDENT_WITHOUT_ALERTS), *whole.findings))]
    system = [item for item in whole.evidence if item.origin is Origin.SYSTEM]
    # Lists go last, so that a long run of comments cannot crowd out the verdict.
    system.sort(key=lambda item: "[" in item.id)
    carried = [replace(item, id=beneath(CARRIED, item.id), volatile=True) for item in system[:_MAX_CARRIED]]
    size = 0 if fields.get(holds.more) else max(whole.incident_size, len(alerts))
    cases = []
    for alert in alerts.values():
        spelt, repeated = inner.spell(alert, is_row=False)
        repeated += [path for path in spelt if path.startswith(CARRIED)]
        if repeated:
            case = untrusted_case(alert, kind, Finding(Code.AMBIGUOUS_RECORD, f"{repeated[0]} is repeated"))
        else:
            case = inner.case(spelt, kind, date_order)
            case = replace(case, evidence=(*case.evidence, *carried))
        cases.append(replace(case, incident=whole.incident, incident_size=size))
    return cases
