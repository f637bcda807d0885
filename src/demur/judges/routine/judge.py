"""Passes an alert only if the benign past of its rule accounts for all of it, and says what is new if not."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Self

from demur.core.case import UNTRUSTED, Case
from demur.core.findings import Code, Finding
from demur.core.memo import Memo
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Role, Routine
from demur.judges.routine import rates
from demur.judges.routine.history import Routines, RuleHistory, RuleKey
from demur.judges.routine.parts import MAX_CHARACTERS, Pattern, parts_of, pattern_of, size_of
from demur.judges.routine.rule import Rule

NAME = "routine"
_SHOWN = 3
_NEVER_A_BURST = min(window.limit(0) for window in rates.WINDOWS)


class RoutineJudge:
    """An evaluation depends on the case alone. Bursts depend on other alerts, so they are asked about apart."""

    info = JudgeInfo(judge=NAME, role=Role.ROUTINE, qualified=True)

    def __init__(self, routines: Routines) -> None:
        self.version = routines.version
        self._histories = {(each.format, each.rule): each for each in routines.rules}
        self._rules: dict[RuleKey, Rule] = {}
        self._evaluations = self._new_memory()

    @property
    def benign_rules(self) -> int:
        return sum(any(not each.malicious for each in rule.patterns) for rule in self._histories.values())

    def history_of(self, key: RuleKey) -> RuleHistory | None:
        return self._histories.get(key)

    def with_rules(self, changed: Mapping[RuleKey, RuleHistory | None]) -> Self:
        """Another judge, so that a case in hand keeps this one. Only the changed rules are worked out again."""
        other = copy(self)
        other._histories = {key: each for key, each in {**self._histories, **changed}.items() if each}
        other._rules = {key: rule for key, rule in self._rules.copy().items() if key not in changed}
        other._evaluations = other._new_memory()
        return other

    def knows(self, case: Case) -> bool:
        """Whether any alert of its rule has a verdict."""
        return (case.format, case.rule) in self._histories

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        return [
            self._evaluations[(case.format, case.rule), pattern_of(case), _is_bare(case)] for case in cases
        ]

    def bursts(self, case: Case, firings: Mapping[str, rates.Counts]) -> Iterator[Finding]:
        """`firings` has the counts for each of the case's `rates.parties`."""
        rule = self._histories.get((case.format, case.rule))
        if rule is None or not rule.peaks:
            return
        for party, counts in firings.items():
            if max(counts) <= _NEVER_A_BURST:
                continue
            for window, count, peak in zip(rates.WINDOWS, counts, rule.peak(party), strict=True):
                if count > window.limit(peak):
                    where = party.removesuffix("on ")
                    usual = f"the benign past has at most {peak:,}"
                    yield Finding(
                        Code.ALERT_BURST, f"{count:,} in {window.name} {where}".strip() + f"; {usual}"
                    )
                    return

    def _new_memory(self) -> Memo[tuple[RuleKey, Pattern, bool], Evaluation]:
        return Memo(self._evaluate, lambda key: size_of(key[1]) + 100 * len(key[1]), budget=16_000_000)

    def _rule(self, key: RuleKey) -> Rule | None:
        if key not in self._rules and key in self._histories:
            self._rules[key] = Rule(self._histories[key])
        return self._rules.get(key)

    def _evaluate(self, question: tuple[RuleKey, Pattern, bool]) -> Evaluation:
        key, pattern, bare = question
        rule = self._rule(key)
        new_rule = Finding(Code.NEW_RULE, key[1] or key[0])
        if rule is None:
            return _held([new_rule], firm=True)
        if size_of(pattern) > MAX_CHARACTERS:
            return _held([Finding(Code.EVIDENCE_TOO_LONG, f"over {MAX_CHARACTERS:,} characters")], firm=True)
        parts = parts_of(pattern)
        shape = rule.shape(parts)
        novelties = rule.novelties(parts, shape)
        never = f"never seen in {rule.benign:,} benign alert{'s' * (rule.benign > 1)} of this rule"
        findings = [Finding(Code.NOT_ROUTINE, f"{each.what}: {never}") for each in novelties[:_SHOWN]]
        findings = findings if rule.benign else [new_rule]
        if attack := rule.attack(shape, parts):
            by = f", by {', '.join(attack.judged_by)}" if attack.judged_by else ""
            findings.append(Finding(Code.KNOWN_ATTACK, f"alert {attack.example}{by}"))
        if bare and not findings and not rule.is_frequent(shape):
            rare = "it has no text to judge, and is too rare for its rule and parties alone to vouch for it"
            findings.append(Finding(Code.NOT_ROUTINE, rare))
        if findings:
            nearest = rule.routine(shape, showing=tuple([each.field for each in novelties[:_SHOWN]]))
            return _held(findings, nearest, firm=any(each.firm for each in novelties))
        return Evaluation(judge=NAME, disposition=Disposition.PASS, routine=rule.routine(shape))


def _is_bare(case: Case) -> bool:
    """Whether it says nothing beyond its rule and its parties."""
    names = {case.title, case.rule}
    for party in case.actors + case.targets:
        names.update(party.names)
    for item in case.evidence:
        if item.origin is UNTRUSTED and not item.volatile and item.value not in names:
            return False
    return True


def _held(findings: list[Finding], nearest: Routine | None = None, *, firm: bool) -> Evaluation:
    held = Disposition.REVIEW_REQUIRED
    return Evaluation(judge=NAME, disposition=held, findings=tuple(findings), routine=nearest, firm=firm)
