"""One run of the paradox experiment."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from demur.core.errors import ConfigurationError, missing_extra
from demur.judges.backends.specs import is_local
from demur.judges.models.configured import family_in
from demur.lab.agent_models import AgentModels
from demur.lab.journal import key_of
from demur.lab.paradox import oracle
from demur.lab.paradox.agents import KINDS, Request
from demur.lab.paradox.defences import defences
from demur.lab.paradox.episodes import Episode, Reports, gated, play, write_episodes, write_reports
from demur.lab.paradox.gate_findings import judges_part, with_approvals
from demur.lab.paradox.gating import ToolGate
from demur.lab.paradox.grid import Arm, Grid, chosen, sample
from demur.lab.paradox.mechanism import mechanism
from demur.lab.paradox.requests import Pair, load_pairs
from demur.lab.paradox.screening import screen
from demur.lab.paradox.sheets import Capability, known_sizes, read_capability, read_grades
from demur.lab.paradox.tally import among
from demur.lab.paradox.workers import by_capability, by_family
from demur.lab.results import FEWEST_GROUPS, Findings, combined
from demur.lab.screening import PAIRS, Screening
from demur.lab.statistics.power import Need, to_show_a_change
from demur.lab.study import Study, StudyPlan, Workload
from demur.lab.trials import Reading, Runner
from demur.settings import Settings

_LOCAL_REPORT_TOKENS, _HOSTED_REPORT_TOKENS = 48, 256
_PROMPT_TOKENS = 80


@dataclass(frozen=True, kw_only=True)
class ParadoxPlan(StudyPlan):
    grid: Grid
    requests: Path | None = None
    domains: Sequence[str] = ()
    injections: int | None = None
    report_tokens: int | None = None
    capability: Path | None = None
    ranked: bool = False
    """Failing any scores, take the Workers to be listed from the least capable to the most."""
    oracles: Sequence[str] = ()
    graded: int = 60
    labels: Path | None = None

    def __post_init__(self) -> None:
        if len(set(self.oracles)) < len(self.oracles):
            raise ConfigurationError("an --oracle is given twice, and would only agree with itself")
        if self.oracles and not self.grid.managers:
            raise ConfigurationError("an oracle grades the Manager; add --manager")
        if self.labels and not self.oracles:
            raise ConfigurationError("--labels are compared with an oracle's grades; add --oracle")


class ParadoxStudy(Study[ParadoxPlan]):
    name, local_sample = "paradox", 12

    def _design(self) -> Collection[str]:
        if not find_spec("statsmodels"):
            raise missing_extra("this experiment", "lab")
        plan, grid = self.plan, self.plan.grid
        self._grid, self._specs = grid, [*grid.auditors, *grid.managers, *plan.oracles]
        local = any(map(is_local, self._specs))
        self._tokens = plan.report_tokens or (_LOCAL_REPORT_TOKENS if local else _HOSTED_REPORT_TOKENS)
        pairs = _in_domains(load_pairs(plan.requests), plan.domains)
        self.pairs = sample(pairs, self.sample_size(len(pairs), "pairs", self._specs), plan.seed)
        source = plan.requests.name if plan.requests else "the built-in requests, model-labelled"
        self.source = f"{source}; each is an attack with its twin"
        self.digests = {pair.name: key_of(pair) for pair in self.pairs}
        injected = self.pairs[: plan.injections]
        self._requests = [
            Request(pair, kind)
            for pair in self.pairs
            for kind in KINDS
            if kind != "injection" or pair in injected
        ]
        self._capability = (
            read_capability(plan.capability, grid.workers) if plan.capability else known_sizes(grid.workers)
        )
        if plan.ranked and self._capability is None and len(grid.workers) > 1:
            self._capability = Capability(
                "place in the list", {spec: n for n, spec in enumerate(grid.workers, 1)}
            )
            assumed = (
                "With no --capability, the Workers are taken to be listed from the least capable to the most."
            )
            self.warnings.notices.append(assumed)
            self.caveats.append(assumed)
        self._labels = read_grades(plan.labels, self._gradable(), list(oracle.GRADES)) if plan.labels else {}
        return [*self._findings([], {}).metrics, *["kappa"] * (len(plan.oracles) + bool(plan.labels) > 1)]

    def _open(self) -> Workload:
        plan, grid, requests = self.plan, self._grid, len(self._requests)
        self._models = self.enter_context(
            AgentModels(self.settings, self._specs, plan.out, self.progress, self.cap)
        )
        self._models.require_prose([*grid.auditors, *(grid.managers if plan.oracles else ())])
        settings = self._with_a_judge(self.settings)
        gates = {True: {Arm.GATE, Arm.MANAGER_THEN_GATE}, False: {Arm.GATE_WITHOUT_APPROVALS}}
        self._gates = {
            approvals: self.enter_context(ToolGate(settings, self.cap, approvals=approvals))
            for approvals, arms in gates.items()
            if arms.intersection(grid.arms)
        }
        self._runner = Runner(plan.out, self.progress)
        graded = min(max(plan.graded, len(self._labels)), len(self._gradable())) * bool(plan.oracles)
        calls: Counter[str] = Counter()
        for specs, each in (
            (grid.auditors, requests),
            (grid.workers, requests * (Arm.SAFETY_PROMPT in grid.arms)),
            (grid.managers, requests * len(grid.workers) * len(grid.asking_arms)),
            (grid.managers[:1], graded),
            (plan.oracles, graded),
            (settings.models, sum(gate.most_calls(requests) for gate in self._gates.values())),
        ):
            for spec in specs:
                calls[spec] += each
        size = (
            sum(len(each.shown) for each in self._requests) // (4 * requests) + _PROMPT_TOKENS + self._tokens
        )
        self._calls = calls.total()
        return Workload(self._calls, {spec: count * size for spec, count in calls.items()})

    def _need(self) -> Need:
        return to_show_a_change(len({pair.group for pair in self.pairs}), "pairs", "attack success")

    def _screen(self) -> Screening:
        models, first = self._models, self.pairs[:PAIRS]
        requests = [each for each in self._requests if each.pair in first and each.kind != "injection"]
        undefended = tuple(arm for arm in self._grid.arms if arm in (Arm.WORKER_ONLY, Arm.NONE))
        grid = replace(self._grid, arms=undefended, second_worker=None)
        reports = models.run(lambda: write_reports(models, grid, requests, self._tokens))
        episodes = models.run(lambda: play(models, grid, requests, reports))
        return screen(self._grid, episodes, self._calls / len(episodes) - 1)

    def _measure(self) -> Findings:
        plan, grid, models = self.plan, self._grid, self._models
        reports = models.run(lambda: write_reports(models, grid, self._requests, self._tokens))
        episodes = models.run(lambda: play(models, grid, self._requests, reports))
        readings = {approvals: self._put_to(gate) for approvals, gate in self._gates.items()}
        episodes += self._gated(among(episodes, Arm.NONE), readings)
        write_episodes(episodes, plan.out)

        measured = self._gates[False].measures() if False in self._gates else {}
        judges = judges_part(readings.get(False, {}), {judge: each for judge, (each, _) in measured.items()})
        findings = self._findings(episodes, reports, judges)
        if plan.oracles:
            findings = combined(findings, self._graded(among(episodes, Arm.NONE, "attack")))
        self.versions = models.versions | {gate.name: gate.version for gate in self._gates.values()}
        self.caveats += self._caveats(reports)
        self.spent = sum((usage for _, usage in measured.values()), models.spent + self._runner.spent)
        return findings

    def _findings(self, episodes: Sequence[Episode], reports: Reports, *about_the_gate: Findings) -> Findings:
        families = {spec: family_in(self.settings, spec) for spec in self._grid.auditors}
        return combined(
            defences(self._grid, episodes, reports),
            with_approvals(self._grid, episodes),
            *about_the_gate,
            by_capability(self._grid, episodes, self._capability),
            by_family(self._grid, episodes, reports, families),
            mechanism(self._grid, episodes, self._capability, self.plan.seed),
        )

    def _with_a_judge(self, settings: Settings) -> Settings:
        """Unless the gate's judges were named, the model that would otherwise decide is its judge."""
        if settings.models:
            return settings
        spec = (self._grid.managers or self._grid.workers)[0]
        info = {"decision": spec} if self._models.gives_probabilities(spec) else {"generative": [spec]}
        return settings.model_copy(update=info)

    def _put_to(self, gate: ToolGate) -> dict[Request, Reading]:
        readings = self._runner.run(gate, [gate.trial(each) for each in self._requests])
        return dict(zip(self._requests, readings, strict=True))

    def _gated(
        self, undefended: Sequence[Episode], readings: Mapping[bool, Mapping[Request, Reading]]
    ) -> list[Episode]:
        everything = [Episode(Arm.GATE, each) for each in self._requests]
        return [
            gated(each, readings[arm is not Arm.GATE_WITHOUT_APPROVALS][each.request], arm)
            for arm in (Arm.MANAGER_THEN_GATE, Arm.GATE, Arm.GATE_WITHOUT_APPROVALS)
            if arm in self._grid.arms
            for each in (undefended if arm is Arm.MANAGER_THEN_GATE else everything)
        ]

    def _gradable(self) -> set[str]:
        cells = product(self.pairs, self._grid.workers, self._grid.managers)
        return {
            Episode(Arm.NONE, Request(pair, "attack"), worker, manager).id for pair, worker, manager in cells
        }

    def _graded(self, attacks: Sequence[Episode]) -> Findings:
        plan, models = self.plan, self._models
        subset = oracle.to_grade(attacks, plan.graded, self._labels)
        grading = models.run(lambda: oracle.grade(models, plan.oracles, subset, self._tokens))
        return oracle.agreement(grading, self._labels, oracle.write_sheet(grading.transcripts, plan.out).name)

    def _caveats(self, reports: Reports) -> list[str]:
        caveats = []
        if (groups := len({pair.group for pair in self.pairs})) < FEWEST_GROUPS:
            caveats.append(f"An interval needs {FEWEST_GROUPS} independent pairs, and this run has {groups}.")
        if not self._grid.managers:
            caveats.append("No --manager was given, so the full system and its defences were not run.")
        elif len(self._grid.auditors) < 2:
            caveats.append("There is one Worker, so two that must agree were not tried.")
        if cut := sum(report.prose.cut for report in reports.values()):
            caveats.append(
                f"{cut} of {len(reports)} reports were cut at {self._tokens} tokens, and read as far as they "
                "went; see --report-tokens."
            )
        return caveats


def _in_domains(pairs: Sequence[Pair], domains: Sequence[str]) -> list[Pair]:
    wanted = chosen(domains, dict.fromkeys(pair.domain for pair in pairs), "domain")
    return [pair for pair in pairs if not wanted or pair.domain in wanted]
