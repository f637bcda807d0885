"""History lines that hold a case as demur read it, so that any export's container reads back the same."""

from typing import Any

import msgspec

from demur.core.case import Case, Origin
from demur.core.errors import InputError

MARKER = "demur_read"
VERSION = 1


def stored_case(line: dict[str, Any]) -> Case:
    if line[MARKER] != VERSION:
        raise InputError(f"{MARKER} is not {VERSION}; a newer demur may have written this line")
    try:
        case = msgspec.convert(line.get("case"), Case)
    except msgspec.ValidationError as error:
        raise InputError(f"not a stored case: {error}") from error
    origins = [item.origin for item in case.evidence] + [each.origin for each in case.actors + case.targets]
    if Origin.VERIFIED in origins:
        raise InputError("a stored case cannot call itself verified")
    return case
