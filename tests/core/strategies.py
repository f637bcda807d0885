"""Inputs drawn from a small world, so that matches and near misses are both common."""

from datetime import UTC, datetime, timedelta
from random import Random

from hypothesis import strategies as st

from demur.core.approval import Approval, Scope
from demur.core.case import Case, Evidence, Origin, Party
from demur.core.decision import DecisionInputs, PolicyResult
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, JudgeInfo, Role, Routine

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
IDS = ["a", "b", "c"]
HOSTS = ["web", "db"]
TICKETS = ["CHG-1", "CHG-2"]
ROUTINE = Routine(name="r:1", seen=3, judged_by=("ops1",), example="a")


class World(Random):
    """Plain random draws, which are a hundred times quicker than nested strategies."""

    def usually(self, common, rare, odds=6):
        return common if self.randint(0, odds) else rare

    def any(self, options):
        return self.choice(list(options))

    def some(self, draw):
        return tuple(draw() for _ in range(self.randint(0, 2)))

    def some_of(self, options):
        return self.some(lambda: self.any(options))

    def time(self):
        return NOON + timedelta(hours=self.randint(-2, 2))

    def findings(self, odds=6):
        return self.usually((), tuple(map(Finding, self.some_of(Code))), odds)

    def case(self):
        def party():
            return Party((self.any(HOSTS),), self.any(Origin))

        return Case(
            id="case",
            kind=self.usually(Kind.ALERT, self.any(Kind)),
            evidence=tuple(Evidence(name, self.any("xy"), self.any(Origin)) for name in IDS),
            rule=self.any(["", "1", "2"]),
            time=self.any([None, self.time()]),
            actors=self.some(party),
            targets=self.some(party),
            findings=self.findings(),
        )

    def approval(self, name, case):
        scope = Scope(
            kind=self.usually(case.kind, self.any(Kind)),
            case=self.usually("", self.any([case.digest, "sha256:other"]), 2),
            rules=self.some_of("12"),
            actors=self.usually((), self.some_of(HOSTS), 2),
            targets=self.usually((), self.some_of(HOSTS), 2),
            where=self.usually((), (("a", "x"),), 3),
        )
        return Approval(
            id=name,
            source="register",
            scope=scope,
            not_before=self.usually(None, self.time(), 2),
            not_after=self.usually(NOON + timedelta(days=1), self.time(), 2),
            single_use=self.any([True, False]),
        )

    def judges(self):
        if self.any([True, False]):
            yield JudgeInfo(judge="precedent", role=Role.PRECEDENT, qualified=self.usually(True, False, 12))
        if self.any([True, False]):
            yield JudgeInfo(judge="routine", role=Role.ROUTINE, qualified=True)
        turns = self.any([1, 3])
        for role in self.any([(), (Role.DECISION,), (Role.GENERATIVE, Role.DECISION)]):
            family, qualified = (
                self.usually(role.value, self.any(["", "shared"]), 3),
                self.usually(True, False, 12),
            )
            yield JudgeInfo(
                judge=role.value, role=role, family=family, qualified=qualified, turns=turns, threshold=0.8
            )

    def evaluation(self, info, turn):
        given = {"judge": info.judge, "turn": turn if info.role in (Role.GENERATIVE, Role.DECISION) else None}
        if self.usually(False, True, 30):
            return Evaluation(**given, failed=True, findings=(Finding(Code.JUDGE_FAILED),))
        if turn > 1:
            return Evaluation(**given, findings=self.findings(15))
        claims = self.some(lambda: Claim(self.any(ClaimType), self.some_of([*IDS, "invented"])))
        p_pass = self.usually(0.9, self.any([None, 0.0, 0.8, 1.0, self.random()]))
        return Evaluation(
            **given,
            disposition=self.usually(Disposition.PASS, self.any(Disposition)),
            p_pass=p_pass if info.role is Role.DECISION else None,
            claims=self.usually((), claims, 3) if given["turn"] else (),
            routine=self.usually(ROUTINE, None) if info.role is Role.ROUTINE else None,
        )

    def inputs(self):
        case, panel = self.case(), tuple(self.judges())
        owed = [(info, turn) for info in panel for turn in range(1, info.turns + 1)]
        policy_result = PolicyResult(
            forbidden_by=self.usually((), ("no",), 12),
            permitted_by=self.usually((), ("yes",)),
            automated_by=self.usually(("auto",), ()),
            withheld_by=self.usually((), ("wait",), 8),
            errors=self.usually((), ("overflow",), 12),
        )
        return DecisionInputs(
            case=case,
            now=self.time(),
            policy_result=policy_result,
            shadow=self.usually(False, True, 8),
            approvals=tuple(self.approval(name, case) for name in dict.fromkeys(self.some_of(TICKETS))),
            spent=self.some_of(TICKETS),
            approval_claims=self.usually((), ("a",)),
            findings=self.findings(),
            panel=panel,
            evaluations=tuple(self.evaluation(*each) for each in owed if self.usually(True, False, 30)),
        )


def any_inputs():
    return st.integers(0, 2**32).map(lambda seed: World(seed).inputs())
