"""Hearings drawn from a small world, so that matches and near misses are both common."""

from datetime import UTC, datetime, timedelta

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


def usually(common, rare, odds=6):
    return st.integers(0, odds).flatmap(lambda roll: rare if roll == odds else st.just(common))


def tuples(elements, max_size=2, min_size=0):
    return st.lists(elements, min_size=min_size, max_size=max_size).map(tuple)


times = st.integers(-2, 2).map(lambda hours: NOON + timedelta(hours=hours))
findings = st.builds(Finding, st.sampled_from(Code))
parties = tuples(st.builds(Party, tuples(st.sampled_from(HOSTS), 1, 1), st.sampled_from(Origin)))
claims = st.builds(Claim, st.sampled_from(ClaimType), tuples(st.sampled_from([*IDS, "invented"])))
cases = st.builds(
    Case,
    id=st.just("case"),
    kind=usually(Kind.ALERT, st.sampled_from(Kind)),
    evidence=st.tuples(
        *(
            st.builds(Evidence, st.just(name), st.sampled_from(["x", "y"]), st.sampled_from(Origin))
            for name in IDS
        )
    ),
    rule=st.sampled_from(["", "1", "2"]),
    time=st.none() | times,
    actors=parties,
    targets=parties,
    findings=usually((), tuples(findings)),
)
rulings = st.builds(
    PolicyResult,
    forbidden_by=usually((), st.just(("no",)), 12),
    permitted_by=usually((), st.just(("yes",))),
    automated_by=usually(("auto",), st.just(())),
    withheld_by=usually((), st.just(("wait",)), 8),
    errors=usually((), st.just(("overflow",)), 12),
)


def approvals(case):
    scope = st.builds(
        Scope,
        kind=usually(case.kind, st.sampled_from(Kind)),
        case=usually("", st.sampled_from([case.digest, "sha256:other"]), 2),
        rules=tuples(st.sampled_from(["1", "2"])),
        actors=usually((), tuples(st.sampled_from(HOSTS)), 2),
        targets=usually((), tuples(st.sampled_from(HOSTS)), 2),
        where=usually((), st.just((("a", "x"),)), 3),
    )
    approval = st.builds(
        Approval,
        id=st.sampled_from(["CHG-1", "CHG-2"]),
        source=st.just("register"),
        scope=scope,
        not_before=usually(None, times, 2),
        not_after=usually(NOON + timedelta(days=1), times, 2),
        single_use=st.booleans(),
    )
    return st.lists(approval, max_size=2, unique_by=lambda each: each.id).map(tuple)


@st.composite
def infos(draw):
    chosen = []
    if draw(st.booleans()):
        chosen.append(
            JudgeInfo(judge="precedent", role=Role.PRECEDENT, qualified=draw(usually(True, st.booleans())))
        )
    if draw(st.booleans()):
        chosen.append(JudgeInfo(judge="routine", role=Role.ROUTINE, qualified=True))
    turns = draw(st.sampled_from([1, 3]))
    for role in draw(st.sampled_from([(), (Role.DECISION,), (Role.GENERATIVE, Role.DECISION)])):
        family = draw(usually(role.value, st.sampled_from(["", "shared"]), 3))
        qualified = draw(usually(True, st.booleans()))
        chosen.append(
            JudgeInfo(
                judge=role.value, role=role, family=family, qualified=qualified, turns=turns, threshold=0.8
            )
        )
    return tuple(chosen)


ROUTINE = Routine(name="r:1", seen=3, judged_by=("ops1",), example="a")


@st.composite
def evaluations(draw, info, turn):
    given = {"judge": info.judge, "turn": turn if info.role in (Role.GENERATIVE, Role.DECISION) else None}
    if draw(usually(False, st.just(True), 30)):
        return Evaluation(**given, failed=True, findings=(Finding(Code.JUDGE_FAILED),))
    if turn > 1:
        return Evaluation(**given, findings=draw(usually((), tuples(findings), 15)))
    return Evaluation(
        **given,
        disposition=draw(usually(Disposition.PASS, st.sampled_from(Disposition))),
        p_pass=draw(usually(0.9, st.none() | st.floats(0, 1))) if info.role is Role.DECISION else None,
        claims=draw(usually((), tuples(claims), 3)) if given["turn"] else (),
        routine=draw(usually(ROUTINE, st.none())) if info.role is Role.ROUTINE else None,
    )


@st.composite
def batch(draw):
    case, panel = draw(cases), draw(infos())
    owed = [(info, turn) for info in panel for turn in range(1, info.turns + 1)]
    return DecisionInputs(
        case=case,
        now=draw(times),
        policy_result=draw(rulings),
        shadow=draw(usually(False, st.just(True), 8)),
        approvals=draw(approvals(case)),
        spent=draw(tuples(st.sampled_from(["CHG-1", "CHG-2"]))),
        approval_claims=draw(usually((), st.just(("a",)))),
        findings=draw(usually((), tuples(findings))),
        panel=panel,
        evaluations=tuple(
            draw(evaluations(*each)) for each in owed if draw(usually(True, st.booleans(), 15))
        ),
    )
