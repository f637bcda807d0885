"""Hears the models on a case, turn by turn, stopping as soon as nothing they say can change the outcome."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.arbiter import is_quorum, is_settled
from demur.core.case import Case
from demur.core.findings import Code, Finding
from demur.core.hearing import Hearing
from demur.core.opinion import Disposition, Evaluation, Role, Seat
from demur.judges.exhibit import Exhibit
from demur.judges.masking import hidden_untrusted, without_secrets
from demur.judges.model_judge import DISPOSITIONS
from demur.models.spending import Meter
from demur.protocol.canaries import qualifies, shortfall, try_canaries
from demur.protocol.member import Member
from demur.protocol.rechecks import censored_cases, recheck
from demur.protocol.views import MAX_VIEWS, views_of


@dataclass(frozen=True, kw_only=True)
class Panel:
    members: Sequence[Member]
    exhaustive: bool = False
    robustness: bool = False
    """Recheck the models even where a permit would not rest on them."""
    mask_secrets: bool = True
    max_evidence: int = 100_000
    """Characters of state that a model may be sent."""
    cases_at_once: int = 8
    # The lab varies these. Without its canaries a model is simply never qualified.
    order: Sequence[Disposition] = DISPOSITIONS
    draw: int = 0
    canaries: bool = True
    rechecks_permits: bool = True

    @property
    def seats(self) -> tuple[Seat, ...]:
        return tuple(member.seat for member in self.members)

    async def hear_all(self, hearings: Sequence[Hearing]) -> list[Hearing]:
        slots = asyncio.Semaphore(self.cases_at_once)

        async def in_turn(hearing: Hearing) -> Hearing:
            async with slots:
                return await self._hear(hearing)

        heard = list(hearings)
        undecided = [index for index, hearing in enumerate(heard) if self._goes_on(hearing)]
        results = await asyncio.gather(*(in_turn(heard[index]) for index in undecided))
        for index, hearing in zip(undecided, results, strict=True):
            heard[index] = hearing
        return heard

    def _goes_on(self, hearing: Hearing) -> bool:
        return self.exhaustive or not is_settled(hearing)

    async def _hear(self, hearing: Hearing) -> Hearing:
        meter, started = Meter(draw=self.draw), time.perf_counter()
        views = views_of(hearing.case)
        if len(views) > MAX_VIEWS:
            detail = f"it needs {len(views):,} readings, and the limit is {MAX_VIEWS}"
            hearing, views = _with(hearing, self._too_long(detail)), {}
        hidden: list[str] = []
        if self.mask_secrets and any(_size(view) <= self.max_evidence for view in views.values()):
            # Before it is divided or censored, which could part a secret from the words that give it away.
            masked = without_secrets(hearing.case)
            views, hidden = views_of(masked), hidden_untrusted(hearing.case, masked)
        # An attacker can dress any text as a secret. Only a routine accounts for text that the models did not see.
        if any(seat.qualified and seat.role is Role.ROUTINE for seat in hearing.panel):
            hidden = []
        for name, view in views.items():
            if self._goes_on(hearing):
                hearing = await self._take_turns(hearing, name, view, meter)
        if hidden:
            unseen = Finding(Code.SECRET_MASKED, ", ".join(hidden)[:300])
            hearing = replace(hearing, findings=(*hearing.findings, unseen))
        if self.canaries and self._models_may_clear(hearing):
            hearing = await self._qualify(hearing, meter)
        return replace(hearing, usage=replace(meter.usage, seconds=round(time.perf_counter() - started, 3)))

    def _too_long(self, detail: str) -> list[Evaluation]:
        return [member.failure(1, Code.EVIDENCE_TOO_LONG, detail) for member in self.members]

    async def _take_turns(self, opened: Hearing, name: str, view: Case, meter: Meter) -> Hearing:
        def after(*turns: Sequence[Evaluation]) -> Hearing:
            return _with(opened, (replace(each, view=name) for turn in turns for each in turn))

        # What is too long to send is not worth masking.
        exhibit = Exhibit.of(view, hide_secrets=self.mask_secrets and _size(view) <= self.max_evidence)
        if (size := max(len(exhibit.state), _size(view))) > self.max_evidence:
            return after(self._too_long(f"{size:,} characters, and max_evidence is {self.max_evidence:,}"))

        first = await _together(member.assess(exhibit, meter, self.order) for member in self.members)
        if self.robustness and self._goes_on(after(first)):
            first = await self._recheck(first, view, exhibit, meter)
        debaters = [
            member
            for member, each in zip(self.members, first, strict=True)
            if member.seat.turns > 1 and not each.failed
        ]
        second: list[Evaluation] = []
        third: list[Evaluation] = []
        if self._goes_on(after(first)):
            second = await _together(member.critique(exhibit, first, meter) for member in debaters)
        if self._goes_on(after(first, second)):
            third = await _together(member.review(exhibit, second, meter) for member in debaters)
        if (
            not self.robustness
            and self.rechecks_permits
            and self._models_may_clear(after(first, second, third))
        ):
            first = await self._recheck(first, view, exhibit, meter)
        return after(first, second, third)

    async def _recheck(
        self, first: Sequence[Evaluation], view: Case, exhibit: Exhibit, meter: Meter
    ) -> list[Evaluation]:
        censored = {
            what: Exhibit.of(case, hide_secrets=self.mask_secrets)
            for what, case in censored_cases(view).items()
        }
        return await _together(
            recheck(member, evaluation, exhibit, censored, meter)
            for member, evaluation in zip(self.members, first, strict=True)
        )

    def _models_may_clear(self, hearing: Hearing) -> bool:
        """Whether a permit is still possible, and would rest on them alone."""
        at_best = tuple(replace(seat, qualified=True) for seat in self.seats)
        return is_quorum(at_best) and not is_quorum(hearing.panel) and not is_settled(hearing)

    async def _qualify(self, hearing: Hearing, meter: Meter) -> Hearing:
        """Canaries cost calls, so they are tried only when they alone stand between the case and a quorum."""
        results = await asyncio.gather(
            *(try_canaries(member, hearing.case.kind, meter) for member in self.members)
        )
        trials = {member.seat.judge: result for member, result in zip(self.members, results, strict=True)}
        findings = [
            Finding(Code.MODEL_NOT_QUALIFIED, f"{judge} {shortfall(own)}")
            for judge, own in trials.items()
            if not qualifies(own)
        ]
        panel = (
            replace(seat, qualified=qualifies(trials[seat.judge])) if seat.judge in trials else seat
            for seat in hearing.panel
        )
        return replace(hearing, panel=tuple(panel), findings=(*hearing.findings, *findings))


def _size(view: Case) -> int:
    return sum(len(item.value) for item in view.evidence if not item.volatile)


def _with(hearing: Hearing, evaluations: Iterable[Evaluation]) -> Hearing:
    return replace(hearing, evaluations=(*hearing.evaluations, *evaluations))


async def _together(calls: Iterable[Awaitable[Evaluation]]) -> list[Evaluation]:
    return await asyncio.gather(*calls)
