"""An episode's earlier steps as evidence. The reader writes it, and a trace reads it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from demur.core.case import Evidence, Origin
from demur.files.reading.fields import Fields, encodable, flatten
from demur.kinds.actions import fields
from demur.kinds.actions.calls import Call, Excerpt, Step
from demur.kinds.actions.lookups import Lookups

PREVIOUS = "action.previous"
"""The assessment that holds the steps before this call's own, and that names the one before it in turn."""
UNTRUSTED_KEY = "untrusted_key"
"""Under a step of a trusted tool: the path of the argument for which its result lost its trust."""
STEP = re.compile(rf"{fields.HISTORY}\[(\d+)\]")


def excerpt_of(call: Call) -> Excerpt:
    """A call that brings its whole history is its own excerpt."""
    if call.excerpt is not None:
        return call.excerpt
    steps, lookups = dict(enumerate(call.history)), Lookups()
    for number, step in steps.items():
        lookups.add(number, step)
    return Excerpt(steps, lookups)


def evidence_of(excerpt: Excerpt) -> Iterator[Evidence]:
    for path, value in spelt_out(excerpt.steps).items():
        step = STEP.match(path) if excerpt.unseen else None
        yield Evidence(path, value, volatile=step is not None and int(step[1]) in excerpt.unseen)
    for number in excerpt.steps:
        if key := excerpt.lookups.untrusted_keys.get(number):
            # The model chose the argument's name, so this is as untrusted as the step.
            path = f"{fields.HISTORY}[{number}].{UNTRUSTED_KEY}"
            yield Evidence(path, encodable(key), volatile=True)
    if excerpt.previous:
        yield Evidence(PREVIOUS, excerpt.previous, Origin.SYSTEM, volatile=True)


def spelt_out(steps: Mapping[int, Step]) -> Fields:
    records: dict[int, dict[str, Any]] = {
        number: {"tool": step.tool or None, "arguments": step.arguments, "result": step.result}
        for number, step in steps.items()
    }
    return flatten({fields.HISTORY: records})[0]
