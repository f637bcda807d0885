"""Decides the alerts that are new, or have grown."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, cast

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Outcome, Status
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.gate.pipeline import Decide, Pipeline
from demur.kinds.alerts.reading.reader import Reader
from demur.server.sync import tracking
from demur.server.sync.tracking import SHUT, State, Tracked
from demur.siem import interface
from demur.siem.interface import Alert, Connector
from demur.store.ledger import Transaction

_log = logging.getLogger("demur")


class Pulled(NamedTuple):
    alert: Alert
    tracked: Tracked
    cases: list[Case]
    """None at all if it could not be read."""


class Puller:
    def __init__(
        self, siem: str, connector: Connector, gate: Callable[[], Pipeline], *, closing: bool
    ) -> None:
        self.siem, self.connector, self.gate, self.closing = siem, connector, gate, closing
        self.counts = Counter[str]()

    def cases(self, alert: Alert) -> list[Case]:
        """The connector says what format its records have. Their content has no say."""
        pipeline = self.gate()
        reader = cast(Reader, pipeline.reader).limited_to(pipeline.settings.formats or self.connector.formats)
        try:
            return reader.cases(alert.record)
        except InputError:  # The cause may quote evidence.
            return []

    def take(self, alerts: Sequence[Alert]) -> list[str]:
        """Returns the keys of the alerts that had been assessed before, and now were again."""
        page = {(new := Tracked.new(self.siem, each.id)).key: (each, new) for each in alerts}
        with self.gate().ledger.reading() as connection:
            known = tracking.load(connection, page)
        undecided, taken = [], []
        for key, (alert, new) in page.items():
            tracked = known.get(key, new)
            if key not in known or tracked.revision != alert.revision or self._was_only_a_trial(tracked):
                undecided.append(Pulled(alert, tracked._replace(revision=alert.revision), self.cases(alert)))
            elif alert.status is interface.Status.TAKEN and tracked.state not in (
                State.LEFT,
                State.REOPENING,
            ):
                taken.append(key)
        if taken:
            with self.gate().ledger.transaction() as transaction:
                tracking.hand_over(transaction.connection, taken)
        size = self.gate().batch_size
        for start in range(0, len(undecided), size):
            self._decide(undecided[start : start + size])
        return [each.tracked.key for each in undecided if each.tracked.key in known]

    def still_stands(self, pulled: Pulled, cleared: Mapping[str, Collection[str]]) -> bool:
        """Whether the gate would let it close now. It records a decision only if it has changed its mind.

        `cleared` has the ids of the cases that a person cleared, each with the findings that they saw.
        """

        def passes(each: Assessment) -> bool:
            if each.outcome is not Outcome.REVIEW or each.case_id not in cleared:
                return each.outcome is Outcome.PERMIT
            vetoes = {
                finding.code for finding in each.decision.findings if finding.code.effect is Effect.VETO
            }
            return vetoes.issubset(cleared[each.case_id])

        def unless_it_stands(assessments: Sequence[Assessment]) -> None:
            if assessments and all(map(passes, assessments)):
                raise _UnchangedError  # Rolls the transaction back.

        try:
            self._decide([pulled], unless_it_stands)
        except _UnchangedError:
            return True
        return False

    def _was_only_a_trial(self, tracked: Tracked) -> bool:
        return self.closing and tracked.state == State.SHADOWED

    def _is_ours(self, pulled: Pulled) -> bool:
        """Whether a permit would close it, or keep it closed. Any other alert is decided in shadow mode."""
        alert, state = pulled.alert, pulled.tracked.state
        if alert.status is interface.Status.OPEN:
            return alert.whole and state != State.LEFT
        return alert.whole and alert.closed_by_demur and state in SHUT

    def _decide(
        self, batch: Sequence[Pulled], check: Callable[[Sequence[Assessment]], None] = lambda _: None
    ) -> None:
        cases = [case for each in batch for case in each.cases]
        # What demur has closed stays closed if it is still permitted, though closing is since switched off.
        live = [self._is_ours(each) and (self.closing or each.tracked.state in SHUT) for each in batch]
        by_case = [is_live for each, is_live in zip(batch, live, strict=True) for _ in each.cases]
        shadowed = [place for place, is_live in enumerate(by_case) if not is_live]

        def record(transaction: Transaction, decide: Decide) -> list[Assessment]:
            check(assessments := decide(range(len(cases))))
            rest = iter(assessments)
            assessed = {each.tracked: list(islice(rest, len(each.cases))) for each in batch}
            tracking.note_assessments(transaction.connection, assessed)
            self._place(transaction, batch, assessed)
            return assessments

        for each in self.gate().assess_within(cases, record, shadowed=shadowed):
            self.counts[Status.SHADOWED if each.decision.status is Status.SHADOWED else each.outcome] += 1
        if unreadable := sum(not each.cases for each in batch):
            self.counts["unreadable"] += unreadable
            _log.warning("sync: %d of the SIEM's alerts could not be read, and are left open", unreadable)

    def _place(
        self, transaction: Transaction, batch: Sequence[Pulled], assessed: dict[Tracked, list[Assessment]]
    ) -> None:
        places: dict[State, list[str]] = {State.LEFT: [], State.SHADOWED: [], State.HELD: []}
        for each in batch:
            if each.alert.status is not interface.Status.OPEN or not self.connector.can_close(each.alert):
                places[State.LEFT].append(each.tracked.key)
            elif each.alert.whole and any(
                own.decision.status is Status.SHADOWED for own in assessed[each.tracked]
            ):
                places[State.SHADOWED].append(each.tracked.key)
            else:
                places[State.HELD].append(each.tracked.key)
        for state, keys in places.items():
            tracking.move(transaction.connection, keys, state, since=[State.HELD, State.SHADOWED])
        tracking.steer(transaction.connection, [each.tracked.key for each in batch])


class _UnchangedError(Exception):
    pass
