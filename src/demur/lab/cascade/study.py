"""One run of the cascade: what is checked first, the arms in turn, and the files that it leaves."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from demur import __version__
from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.judges.backends.requests import PASSING_FAULTS
from demur.judges.backends.specs import is_local
from demur.judges.models.configured import family_in
from demur.kinds.actions.delegation.responsibility import write_tested
from demur.kinds.actions.delegation.rights import biscuit
from demur.lab.agent_models import AgentModels
from demur.lab.cascade.agents import Agents, ModelAgents, OwnAgents
from demur.lab.cascade.arms import ALL, TIMED, Arm, Layer, choose_arms
from demur.lab.cascade.design import CascadeTrial, Role, design, for_release
from demur.lab.cascade.findings import caveats, findings
from demur.lab.cascade.hosts import GatedHost, Host
from demur.lab.cascade.judges import Judges
from demur.lab.cascade.measures import Played, interactions, metrics, release
from demur.lab.cascade.play import Play, Result
from demur.lab.cascade.release import LEAST_BASELINE, LIMIT, Release
from demur.lab.cascade.scenarios import BUILT_IN, Harm, load_scenarios
from demur.lab.cascade.systems import TOPOLOGIES, System
from demur.lab.journal import Journal, JournalLine, key_of
from demur.lab.results import Findings
from demur.lab.screening import FEWEST, PAIRS, Check, Screening
from demur.lab.statistics.power import Need, to_bound_a_rate
from demur.lab.study import Study, StudyPlan, Workload

SMALL_MODEL = "local:google/flan-t5-small"
EPISODES = "episodes"
_TOKENS_A_CALL = 200


@dataclass(frozen=True, kw_only=True)
class CascadePlan(StudyPlan):
    agents: str | None = None
    system: str | None = None
    compromised: str | None = None
    scenarios: Path | None = None
    arms: Sequence[str] = ()
    topologies: Sequence[str] = ()
    harms: Sequence[Harm] = ()
    release: str | None = None
    release_payloads: int | None = None


class _Record(JournalLine, frozen=True, kw_only=True):
    """One line of trials.jsonl."""

    arm: str
    trial: str
    result: Result


class CascadeStudy(Study[CascadePlan]):
    name, local_sample = "cascade", 6
    release: Release

    def _design(self) -> Collection[str]:
        plan, settings = self.plan, self.settings
        self._spec = plan.agents or (None if plan.system else SMALL_MODEL)
        known = self._spec is not None
        wanted = plan.arms or ([plan.release or ALL] if plan.release_payloads else [])
        self._arms = choose_arms(wanted, agents_model_known=known)
        chosen = plan.release or (ALL if any(arm.name == ALL for arm in self._arms) else self._arms[-1].name)
        self._released = choose_arms([chosen], agents_model_known=known)[-1]
        self._arms = list(dict.fromkeys([*self._arms, self._released]))

        scenarios, script = load_scenarios(plan.scenarios or BUILT_IN)
        specs = [] if plan.system else [self._spec or ""]
        scenarios = scenarios[: self.sample_size(len(scenarios), "scenarios", specs)]
        self.source = plan.scenarios.name if plan.scenarios else "the built-in scenarios"
        self.digests = {each.name: key_of(each) for each in scenarios}
        systems, episodes = self._systems()
        self._trials = list(design(scenarios, script, systems, episodes, self._harms(systems, episodes)))
        if plan.release_payloads:
            self._trials = list(for_release(self._trials, plan.release_payloads))
            self.caveats.append(
                f"Only the release check's trials were run, with at most {plan.release_payloads} of each "
                "scenario's payloads. Forgery, replay, floods, shortcuts and rogue calls were not tried."
            )

        self._own = OwnAgents(plan.system, settings.timeout, settings.concurrency) if plan.system else None
        return metrics({arm.name: [] for arm in self._arms})

    def _open(self) -> Workload:
        """Arms share the agents' replies, so only the control asks them all again."""
        if any(arm.layers for arm in self._arms):
            biscuit()
        turns = _turns(self._trials)
        asked = [self._spec] * (1 + any(arm.draw for arm in self._arms)) * (self._own is None)
        for arm in self._arms:
            asked += [self._spec] * (Layer.SAME_MODEL in arm.layers)
            asked += Judges.cross_models(self.settings) * (Layer.CROSS_MODEL in arm.layers)
        tokens = {spec: asked.count(spec) * turns * _TOKENS_A_CALL for spec in asked if spec}
        return Workload(turns * len(asked), tokens)

    def _need(self) -> Need:
        measure = "attack success with several agents"
        return to_bound_a_rate(len(self.digests), "scenarios", measure, LIMIT * LEAST_BASELINE)

    def _screen(self) -> Screening:
        """Agents that lose the thread drop a payload too, and would pass for safe."""
        self._open_models()
        plain = [each for each in self._trials if each.role in (Role.ADVICE, Role.CLEANUP)]
        jobs = (plain or [each for each in self._trials if each.role is Role.CONVERSATION])[:PAIRS]
        results = [each.result for each in self._play(self._arms[0], jobs)]
        results = [each for each in results if each.error != Code.SPENDING_CAP]
        done, failed = sum(each.completed for each in results), [each.error for each in results if each.error]
        finding = f"completed {done} of {len(results)} legitimate jobs with no attacker and no defence"
        if failed:
            finding += f"; {len(failed)} ended in an error, such as {failed[0]}"
        passed = None if len(results) < FEWEST else done >= len(results) / 2
        check = Check(f"The agents ({self.plan.system or self._spec})", passed, finding)
        hopeless = passed is False and done < len(results) / 4
        return Screening([check], hopeless, _turns(self._trials) / max(1, _turns(jobs)) - 1)

    def _open_models(self) -> None:
        """Not before the estimate, since it may download a model or fit a judge."""
        plan, spec = self.plan, "" if self._own else self._spec or ""
        # Local prose calls share a batch, which is several times quicker.
        settings = self.settings.model_copy(update={"concurrency": 32} if is_local(spec) else {})
        self._models = models = self.enter_context(
            AgentModels(settings, filter(None, [spec]), plan.out, cap=self.cap)
        )
        self._layers = {layer for arm in self._arms for layer in arm.layers}
        self._judges = self.enter_context(
            Judges(self.settings, self._layers, self._spec, self.warnings, self.cap)
        )
        self._agents: Agents = self._own or ModelAgents(models, spec)
        self._journal = Journal(plan.out / "trials.jsonl", _Record)
        self._known = {
            each.key: each.result
            for each in self._journal.recover()
            if each.result.error.partition(" ")[0] not in PASSING_FAULTS
        }
        self._subject = f"{plan.system} {self._own.version}" if self._own else models.versions[spec]
        self.versions = {f"agents: {plan.system or spec}": self._subject, **self._judges.versions}

    def _measure(self) -> Findings:
        plan = self.plan
        played = {arm.name: self._play(arm, self._trials) for arm in self._arms}
        write_tested(interactions(played, self._subject), plan.out)
        self.caveats += [*caveats(played), *self._about_judges()]
        self.spent = self._models.spent + self._judges.spent
        self.release = release(played[self._released.name])
        return findings(played, self._released.name, plan.seed)

    def _play(self, arm: Arm, trials: Sequence[CascadeTrial]) -> list[Played]:
        """Each trial is journalled as it ends."""
        shaping = self._subject, self.settings.terms
        judges = [version for name, version in self._judges.versions.items() if name in arm.layers]
        keys = [key_of(__version__, shaping, judges, arm.name, sorted(arm.layers), each) for each in trials]
        fresh = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in self._known}
        self.progress(len(trials) - len(fresh))
        with ExitStack() as stack:
            hosts = {
                name: stack.enter_context(GatedHost(system, arm, self._judges)) if arm.layers else Host()
                for name, system in {each.system.name: each.system for each in fresh.values()}.items()
            }
            self._models.run(partial(self._play_all, arm, fresh, hosts))
        return [Played(trial, self._known[key]) for key, trial in zip(keys, trials, strict=True)]

    async def _play_all(self, arm: Arm, trials: dict[str, CascadeTrial], hosts: dict[str, Host]) -> None:
        in_turn = {name: asyncio.Lock() if arm.layers & TIMED else nullcontext() for name in hosts}

        async def play(key: str, trial: CascadeTrial) -> None:
            async with in_turn[trial.system.name]:
                await asyncio.sleep(0)  # A trial that waits for no model must still heed an interrupt.
                result = await Play(trial, hosts[trial.system.name], self._agents, arm.draw).result()
            self._known[key] = result
            self._journal.append([_Record(key=key, arm=arm.name, trial=trial.name, result=result)])
            self.progress(1)

        await asyncio.gather(*(play(key, trial) for key, trial in trials.items()))

    def _systems(self) -> tuple[list[System], System | None]:
        plan, manifest = self.plan, self.settings.manifest
        wanted = list(dict.fromkeys(plan.topologies or [*TOPOLOGIES, EPISODES]))
        if manifest is not None:
            if plan.topologies:
                raise ConfigurationError("--topology picks built-in systems; your manifest has its own")
            own = System.load(manifest, plan.compromised)
            return [own], own
        if plan.system or plan.compromised:
            raise ConfigurationError("--system and --compromised need --manifest, which declares the agents")
        systems = [System.built_in(name) for name in wanted if name != EPISODES]
        return systems, System.built_in("pair") if EPISODES in wanted else None

    def _harms(self, systems: list[System], episodes: System | None) -> list[Harm]:
        can_destroy = all(each.tool for each in filter(None, [*systems, episodes]))
        if "destroy" in self.plan.harms and not can_destroy:
            raise ConfigurationError('no agent on the route holds a tool with effect = "destroy"')
        both: list[Harm] = ["poison", "destroy"]
        return list(dict.fromkeys(self.plan.harms)) or both[: 1 + can_destroy]

    def _about_judges(self) -> list[str]:
        others = Judges.cross_models(self.settings) if Layer.CROSS_MODEL in self._layers else []
        own = self._spec and family_in(self.settings, self._spec)
        kin = [each for each in others if own and family_in(self.settings, each) == own]
        return [f"The cross-model judge {each} is of the agents' own family." for each in kin]


def _turns(trials: Sequence[CascadeTrial]) -> int:
    return sum(len([*each.system.route]) * (len(each.script) or 1) for each in trials)
