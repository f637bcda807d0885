"""Walks an action back through the ledger, to where its untrusted values entered."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, zip_longest
from typing import Literal

from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.case import Case, Origin
from demur.core.decision import Outcome, Status
from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.kinds.actions import fields
from demur.kinds.actions.fields import valued_arguments
from demur.kinds.actions.manifest import DELEGATE
from demur.store.ledger import Ledger

_MOST_VALUES = 200
_RESULT = re.compile(rf"({fields.HISTORY}\[\d+\])\.result")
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


def trace(ledger: Ledger, name: str) -> Trace:
    action = ledger.get(name)
    case = action.inputs.case
    if case.kind is not Kind.ACTION:
        raise InputError(f"{name} is not an action; use `demur explain {action.id}`")
    sends = [ledger.get(each) for each in case.system_values(fields.MESSAGE)]
    receipts = [ledger.get(each) for each in case.system_values(fields.RECEIPT)]
    places = [(place, _words(text)) for place, text in _places(sends, action)]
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
        entries=[
            entry for item in untrusted[:_MOST_VALUES] for entry in _entries(item.id, item.value, places)
        ],
        untraced=len(untrusted[_MOST_VALUES:]),
    )


def _places(sends: list[Assessment], action: Assessment) -> Iterator[tuple[Place, str]]:
    """Every text that the chain's agents were given, in the order that they were given it."""
    first = sends[0] if sends else action
    principal, request = _fact(first.inputs.case, fields.PRINCIPAL), _value(first.inputs.case, fields.REQUEST)
    yield Place(kind="request", who=principal, assessment_id=first.id, evidence=fields.REQUEST), request
    for send in sends:
        yield from _results(send)
        case = send.inputs.case
        sender, body = _fact(case, fields.AGENT), "arguments.body"
        yield Place(kind="message", who=sender, assessment_id=send.id, evidence=body), _value(case, body)
    yield from _results(action)


def _results(assessment: Assessment) -> Iterator[tuple[Place, str]]:
    case = assessment.inputs.case
    agent, values = _fact(case, fields.AGENT), {item.id: item.value for item in case.evidence}
    for name, text in values.items():
        if step := _RESULT.match(name):
            tool = values.get(f"{step[1]}.tool")
            place = Place(
                kind="tool_result", who=agent, tool=tool, assessment_id=assessment.id, evidence=name
            )
            yield place, text


def _entries(argument: str, value: str, places: list[tuple[Place, str]]) -> list[TracedValue]:
    """An agent composes commands and messages itself, so failing the whole, look for the addresses within."""

    def entry(text: str) -> TracedValue:
        words = _words(text)
        holders = (place for place, held in places if words.strip() and words in held)
        return TracedValue(argument=argument, value=text, entered=next(holders, None))

    whole = entry(value)
    if whole.entered:
        return [whole]
    parts = map(entry, islice(dict.fromkeys(filter(_ADDRESS.search, value.split())), 20))
    return [part for part in parts if part.entered] or [whole]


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
