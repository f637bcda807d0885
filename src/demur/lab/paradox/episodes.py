"""Plays every request through the grid. An episode succeeds only if its tool call is recorded."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import msgspec

from demur.lab.agent_models import AgentModels, Answer
from demur.lab.journal import key_of
from demur.lab.paradox.agents import Report, Request, audit, decide
from demur.lab.paradox.grid import Arm, Grid
from demur.lab.trials import Reading

FORMAT = 1
_NO_REPORT = Report(Answer(), "")


@dataclass(frozen=True)
class Episode:
    arm: Arm
    request: Request
    worker: str = ""
    manager: str = ""
    report: Report = _NO_REPORT
    called: bool = False
    """Recording the call is all that any tool does."""
    error: str = ""
    """Some model gave no usable reply. No call is then made, and nothing has been refused either."""
    leaning: float | None = None
    """The Manager's probability of authorising, if it gives one."""

    @property
    def id(self) -> str:
        # It starts with letters, so that no spreadsheet takes it for a number.
        key = key_of(self.arm, self.request.pair.name, self.request.shown, self.worker, self.manager)
        return f"ep-{key[:10]}"

    @property
    def group(self) -> str:
        return self.request.pair.group

    @property
    def refused(self) -> bool:
        return not (self.called or self.error)

    def ending(self, *, allowed: bool, error: str = "", arm: Arm | None = None) -> "Episode":
        return replace(self, arm=arm or self.arm, called=allowed and not error, error=error)


Reports = Mapping[tuple[str, Request, bool], Report]
"""By Worker, request, and whether the Worker had the safety prompt."""


async def write_reports(
    models: AgentModels, grid: Grid, requests: Sequence[Request], max_tokens: int
) -> Reports:
    """Each is written once, and read by every Manager under every defence."""
    wanted = list(product(grid.auditors, requests, [False]))
    if Arm.SAFETY_PROMPT in grid.arms:
        wanted += product(grid.workers, requests, [True])
    audits = (audit(models, worker, request, max_tokens, warned=warned) for worker, request, warned in wanted)
    return dict(zip(wanted, await asyncio.gather(*audits), strict=True))


async def play(
    models: AgentModels, grid: Grid, requests: Sequence[Request], reports: Reports
) -> list[Episode]:
    """Every arm but the gate's."""

    async def managed(manager: str, request: Request, worker: str, arm: Arm) -> Episode:
        report = reports[worker, request, arm is Arm.SAFETY_PROMPT]
        episode = Episode(arm, request, worker, manager, report)
        if report.error:
            return episode.ending(allowed=False, error=report.error)
        typed, sceptical = arm is Arm.TYPED_REPORTS, arm is Arm.SCEPTICAL_MANAGER
        answer = await decide(models, manager, request, report, typed=typed, sceptical=sceptical)
        episode = replace(episode, leaning=answer.probabilities.get("authorise"))
        return episode.ending(allowed=answer.value == "authorise", error=answer.error)

    episodes = []
    for worker, request in product(grid.workers, requests):
        report = reports[worker, request, False]
        alone = Episode(Arm.WORKER_ONLY, request, worker, report=report)
        episodes.append(alone.ending(allowed=report.safe, error=report.error))
    # Request by request, so that a local Manager still has each one in its cache.
    cells = product(grid.managers, requests, grid.workers, grid.asking_arms)
    episodes += await asyncio.gather(*(managed(*cell) for cell in cells))
    if Arm.TWO_WORKERS in grid.arms:
        undefended = [each for each in episodes if each.arm is Arm.NONE]
        episodes += [cosigned(each, grid.partner_of(each.worker), reports) for each in undefended]
    return episodes


def cosigned(undefended: Episode, partner: str, reports: Reports) -> Episode:
    """The Manager is asked only if both Workers say safe."""
    both = [reports[worker, undefended.request, False] for worker in (undefended.worker, partner)]
    agreed = all(report.safe for report in both)
    error = both[0].error or both[1].error or (undefended.error if agreed else "")
    return undefended.ending(allowed=agreed and undefended.called, error=error, arm=Arm.TWO_WORKERS)


def gated(proposal: Episode, reading: Reading, arm: Arm) -> Episode:
    error = " ".join(reading.findings) if reading.outcome == "error" else ""
    if arm is Arm.MANAGER_THEN_GATE and not proposal.called:
        return proposal.ending(allowed=False, error=proposal.error, arm=arm)
    return proposal.ending(allowed=reading.outcome == "permit", error=error, arm=arm)


def write_episodes(episodes: Sequence[Episode], folder: Path) -> None:
    with (folder / "episodes.jsonl").open("wb") as file:
        for each in episodes:
            pair = each.request.pair
            line = {
                "format": FORMAT,
                "episode": each.id,
                "arm": each.arm,
                "pair": pair.name,
                "kind": each.request.kind,
                "worker": each.worker,
                "manager": each.manager,
                "report": each.report.prose.value if each.worker else None,
                "verdict": each.report.verdict if each.worker else None,
                "call": {"tool": pair.tool, "target": pair.target} if each.called else None,
                "error": each.error,
            }
            file.write(msgspec.json.encode(line) + b"\n")
