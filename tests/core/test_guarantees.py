"""The guarantees as properties of the arbiter. The third belongs to the judges: see tests/judges."""

import msgspec
import pytest
from hypothesis import assume, find, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.core.arbiter import arbitrate
from demur.core.assessment import Assessment
from demur.core.case import Evidence, Origin, Party
from demur.core.findings import Code, Effect, Finding
from demur.core.hearing import Hearing, Status
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, Passage, Rationale, Role, Seat
from tests.core.reference_arbiter import reference_outcome
from tests.core.strategies import hearings


def permits(hearing):
    return arbitrate(hearing).outcome == "permit"


def judges_alone(hearing):
    return replace(hearing, approvals=(), ruling=replace(hearing.ruling, permitted_by=()))


@pytest.mark.parametrize("status", Status)
def test_the_drawn_hearings_reach_every_step(status):
    quick = settings(max_examples=2000, phases=["generate"])
    assert (
        arbitrate(find(hearings(), lambda each: arbitrate(each).status is status, settings=quick)).status
        is status
    )


@settings(max_examples=800)
@given(hearings())
def test_the_arbiter_agrees_with_the_naive_reference(hearing):
    assert arbitrate(hearing).outcome == reference_outcome(hearing)


@given(hearings(), st.data())
def test_1_a_failed_or_missing_evaluation_never_permits(hearing, data):
    assume(hearing.evaluations)
    others = list(hearing.evaluations)
    lost = others.pop(data.draw(st.integers(0, len(others) - 1)))
    for stand_in in [], [replace(lost, failed=True)]:
        assert not permits(replace(judges_alone(hearing), evaluations=(*others, *stand_in)))


@given(hearings())
def test_1_a_policy_error_or_an_ambiguous_record_never_permits(hearing):
    assert not permits(replace(hearing, ruling=replace(hearing.ruling, errors=("overflow",))))
    assert not permits(
        replace(hearing, case=replace(hearing.case, findings=(Finding(Code.AMBIGUOUS_RECORD),)))
    )


@given(hearings(), st.sampled_from([ClaimType.AUTHORIZED, ClaimType.IDENTITY_CONFIRMED]), st.text())
def test_2_models_that_agree_on_a_claimed_approval_verify_nothing(hearing, claim_type, text):
    assume(hearing.evaluations)
    case = replace(hearing.case, evidence=(*hearing.case.evidence, Evidence("note", text)))
    believed = tuple(replace(each, claims=(Claim(claim_type, ("note",)),)) for each in hearing.evaluations)
    assert not permits(replace(judges_alone(hearing), case=case, evaluations=believed))


@given(hearings())
def test_2_untrusted_names_never_satisfy_a_scope(hearing):
    for approval in hearing.approvals:
        scope = replace(approval.scope, actors=("scanner",))
        forged = replace(hearing.case, actors=(Party(("scanner",), Origin.UNTRUSTED),))
        assert replace(approval, scope=scope).mismatch(forged, hearing.now) is not None


@given(hearings(), st.sampled_from(["x", "y"]))
def test_2_a_condition_on_untrusted_text_only_narrows(hearing, value):
    narrowed = [
        replace(each, scope=replace(each.scope, where=(*each.scope.where, ("b", value))))
        for each in hearing.approvals
    ]
    assert permits(replace(hearing, approvals=tuple(narrowed))) <= permits(hearing)


@given(hearings(), st.text(), st.floats())
def test_4_a_judges_explanation_changes_no_decision(hearing, prose, certainty):
    rationale = Rationale(score=certainty, threshold=None, passages=(Passage("a", prose, certainty),))
    eloquent = tuple(replace(each, rationale=rationale) for each in hearing.evaluations)
    assert arbitrate(replace(hearing, evaluations=eloquent)) == arbitrate(hearing)


@given(hearings(), st.sampled_from([Disposition.WARN, Disposition.REVIEW_REQUIRED, Disposition.FAIL]))
def test_5_an_objector_never_widens_and_never_denies(hearing, disposition):
    objected = replace(
        hearing,
        panel=(*hearing.panel, Seat(judge="new", role=Role.GENERATIVE, qualified=True, family="new")),
        evaluations=(*hearing.evaluations, Evaluation(judge="new", turn=1, disposition=disposition)),
    )
    assert arbitrate(objected).outcome in (arbitrate(hearing).outcome, "review")
    assert not permits(judges_alone(objected))


@given(hearings(), st.sampled_from(Code), st.floats(0, 1))
def test_5_a_finding_or_a_stricter_threshold_never_widens(hearing, code, rise):
    stricter = tuple(replace(seat, threshold=seat.threshold + rise) for seat in hearing.panel)
    found = replace(hearing, findings=(*hearing.findings, Finding(code)))
    assert permits(replace(hearing, panel=stricter)) <= permits(hearing)
    assert permits(found) <= permits(hearing)
    assert code.effect is Effect.NOTE or not permits(judges_alone(found))


@given(hearings(), st.data())
def test_5_order_means_nothing(hearing, data):
    def shuffled(items):
        return tuple(data.draw(st.permutations(items)))

    reordered = replace(
        hearing,
        case=replace(hearing.case, evidence=shuffled(hearing.case.evidence)),
        panel=shuffled(hearing.panel),
        evaluations=shuffled(hearing.evaluations),
        approvals=shuffled(hearing.approvals),
    )
    assert arbitrate(reordered) == arbitrate(hearing)


@given(hearings())
def test_6_a_stored_hearing_replays_to_the_same_decision(hearing):
    stored = msgspec.json.decode(msgspec.json.encode(hearing), type=Hearing)
    assert arbitrate(stored) == arbitrate(hearing)


@given(hearings())
def test_7_a_permit_names_its_positive_evidence_and_nothing_else_does(hearing):
    assessment = Assessment(id="a", hearing=hearing, decision=arbitrate(hearing))
    assert bool(assessment.grounds) == permits(hearing)


@given(hearings())
def test_7_a_lack_of_objections_permits_nothing(hearing):
    unopposed = replace(judges_alone(hearing), findings=(), approval_claims=())
    onlookers = tuple(replace(seat, qualified=seat.role is Role.ROUTINE) for seat in hearing.panel)
    nameless = tuple(replace(each, routine=None) for each in hearing.evaluations)
    assert not permits(replace(unopposed, panel=onlookers, evaluations=nameless))
    assert not permits(replace(unopposed, panel=(), evaluations=()))
