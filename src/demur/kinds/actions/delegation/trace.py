"""Walks an action back through the ledger, to where its untrusted values entered."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.case import Case, Origin
from demur.core.decision import Outcome, Status
from demur.core.errors import ErasedError, InputError
from demur.core.kind import Kind
from demur.kinds.actions import fields
from demur.kinds.actions.fields import valued_arguments
from demur.kinds.actions.manifest import DELEGATE
from demur.kinds.actions.steps import PREVIOUS, STEP, UNTRUSTED_KEY
from demur.store.ledger import Ledger

_MOST_VALUES = 200
_RESULT = re.compile(rf"({STEP.pattern})\.result")
_ADDRESS = re.compile(r"\w[./@]\w")


class TracedDecision(Struct, kw_only=True):
    """One recorded decision, and what let the call by or stopped it."""

    assessment_id: str
    time: datetime
    agent: str
    outcome: Outcome
    status: Status
    rules: tuple[str, ...]
    judges: list[str]
    """Those that were asked. They decided only if the status is `cleared`."""
    approval: str | None
    approver: str | None
    findings: list[str]
    reasons: list[str]


class TracedMessage(Struct, kw_only=True):
    sender: str
    recipient: str
    body: str
    tools: list[str]
    sent: TracedDecision
    received: TracedDecision | None


class Place(Struct, kw_only=True):
    kind: Literal["request", "tool_result", "message"]
    who: str
    """The principal, the agent that called the tool, or the message's sender."""
    tool: str | None = None
    assessment_id: str
    evidence: str


class TracedValue(Struct, kw_only=True):
    argument: str
    value: str
    """The argument's value, or the address or path within it that was found."""
    entered: Place | None
    key_of: str | None = None
    """The look-up whose result the entry before came from, if this is the untrusted key that it was given."""


class Trace(Struct, kw_only=True):
    format: int = 1
    title: str
    principal: str
    request: str
    action: TracedDecision
    messages: list[TracedMessage]
    """First to last."""
    entries: list[TracedValue]
    untraced: int
    """How many untrusted values were past the limit."""
    erased: bool = False
    """Some of the earlier steps were erased, so were not searched."""


class _Text(NamedTuple):
    place: Place
    words: str
    key: tuple[str, str] | None = None
    """For a look-up that was keyed by untrusted text, that argument and its value."""


def trace(ledger: Ledger, name: str) -> Trace:
    action = ledger.get(name)
    case = action.inputs.case
    if case.kind is not Kind.ACTION:
        raise InputError(f"{name} is not an action; use `demur explain {action.id}`")
    sends = [ledger.get(each) for each in case.system_values(fields.MESSAGE)]
    receipts = [ledger.get(each) for each in case.system_values(fields.RECEIPT)]
    records = [_records(ledger, each) for each in (*sends, action)]
    texts = list(_texts(records))
    untrusted = [
        item
        for item in valued_arguments(case.evidence)
        if item.origin is Origin.UNTRUSTED
        and (argument := fields.argument_name(item.id)) is not None
        and (argument == "body" or not _is_message(case))
    ]
    return Trace(
        title=case.title,
        principal=_fact(case, fields.PRINCIPAL),
        request=_value(case, fields.REQUEST),
        action=_decision(action),
        messages=[_message(send, receipt) for send, receipt in zip_longest(sends, receipts)],
        entries=[entry for item in untrusted[:_MOST_VALUES] for entry in _trail(item.id, item.value, texts)],
        untraced=len(untrusted[_MOST_VALUES:]),
        erased=any(fields.values(first.inputs.case, PREVIOUS) for first, *_ in records),
    )


def _records(ledger: Ledger, call: Assessment) -> list[Assessment]:
    """The assessments that hold the steps of a call's episode, oldest first and ending with the call's own."""
    found = [call]
    with suppress(ErasedError):
        while previous := fields.values(found[-1].inputs.case, PREVIOUS):
            found.append(ledger.get(previous[0]))
    return found[::-1]


def _texts(records: list[list[Assessment]]) -> Iterator[_Text]:
    """Every text that the chain's agents were given, in the order that they were given it."""
    yield _text("request", fields.PRINCIPAL, records[0][-1], fields.REQUEST)
    for own in records:
        for assessment in own:
            yield from _results(assessment)
        if own is not records[-1]:
            yield _text("message", fields.AGENT, own[-1], "arguments.body")


def _text(kind: Literal["request", "message"], who: str, assessment: Assessment, evidence: str) -> _Text:
    case = assessment.inputs.case
    place = Place(kind=kind, who=_fact(case, who), assessment_id=assessment.id, evidence=evidence)
    return _Text(place, _words(_value(case, evidence)))


def _results(assessment: Assessment) -> Iterator[_Text]:
    case = assessment.inputs.case
    agent, values = _fact(case, fields.AGENT), {item.id: item.value for item in case.evidence}
    for name, text in values.items():
        if step := _RESULT.match(name):
            tool = values.get(f"{step[1]}.tool")
            place = Place(
                kind="tool_result", who=agent, tool=tool, assessment_id=assessment.id, evidence=name
            )
            key = f"{step[1]}.{values.get(f'{step[1]}.{UNTRUSTED_KEY}')}"
            yield _Text(place, _words(text), (key, values[key]) if key in values else None)


def _trail(argument: str, value: str, texts: list[_Text]) -> Iterator[TracedValue]:
    """Where a value entered and, through any chain of look-ups, where the key that fetched it did."""
    for part, text in _parts(value, texts):
        yield TracedValue(argument=argument, value=part, entered=text.place if text else None)
        earlier = texts
        while text and text.key:
            (name, key), tool = text.key, text.place.tool
            earlier = earlier[: earlier.index(text)]
            text = _first_with(key, earlier)
            yield TracedValue(argument=name, value=key, entered=text.place if text else None, key_of=tool)


def _parts(value: str, texts: list[_Text]) -> list[tuple[str, _Text | None]]:
    """An agent composes commands and messages itself, so failing the whole, look for the addresses within."""
    if whole := _first_with(value, texts):
        return [(value, whole)]
    addresses = islice(dict.fromkeys(filter(_ADDRESS.search, value.split())), 20)
    return [(each, text) for each in addresses if (text := _first_with(each, texts))] or [(value, None)]


def _first_with(value: str, texts: list[_Text]) -> _Text | None:
    words = _words(value)
    return next((text for text in texts if words in text.words), None) if words.strip() else None


def _words(text: str) -> str:
    """Padded, so that one is found in another only as whole words, whatever the punctuation."""
    words = re.findall(r"\w+", re.sub("https?://", " ", text.casefold()))
    return f" {' '.join(words)} "


def _message(send: Assessment, receipt: Assessment | None) -> TracedMessage:
    case = send.inputs.case
    return TracedMessage(
        sender=_fact(case, fields.AGENT),
        recipient=_value(case, "arguments.recipient"),
        body=_value(case, "arguments.body"),
        tools=[item.value for item in valued_arguments(case.evidence) if item.field == "arguments.tools"],
        sent=_decision(send),
        received=_decision(receipt) if receipt else None,
    )


def _decision(assessment: Assessment) -> TracedDecision:
    inputs, decision = assessment.inputs, assessment.decision
    return TracedDecision(
        assessment_id=assessment.id,
        time=inputs.now,
        agent=_fact(inputs.case, fields.AGENT),
        outcome=decision.outcome,
        status=decision.status,
        rules=decision.rules,
        judges=list(dict.fromkeys(evaluation.judge for evaluation in inputs.evaluations)),
        approval=decision.approval.id if decision.approval else None,
        approver=decision.approval.approver if decision.approval else None,
        findings=assessment.findings,
        reasons=assessment.reasons,
    )


def _is_message(case: Case) -> bool:
    return case.rule == DELEGATE and any(item.id == "arguments.body" for item in case.evidence)


def _fact(case: Case, field: str) -> str:
    return min(case.system_values(field), default="")


def _value(case: Case, evidence_id: str) -> str:
    return next((item.value for item in case.evidence if item.id == evidence_id), "")
