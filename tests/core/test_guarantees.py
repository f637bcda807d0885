"""The guarantees as properties of the arbiter. The third belongs to the judges: see tests/judges."""

import msgspec
import pytest
from hypothesis import assume, find, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.core.arbiter import arbitrate
from demur.core.assessment import Assessment
from demur.core.case import Evidence, Origin, Party
from demur.core.decision import DecisionInputs, Status
from demur.core.findings import Code, Effect, Finding
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, JudgeInfo, Passage, Rationale, Role
from tests.core.reference_arbiter import reference_outcome
from tests.core.strategies import any_inputs


def permits(inputs):
    return arbitrate(inputs).outcome == "permit"


def judges_alone(inputs):
    return replace(inputs, approvals=(), policy_result=replace(inputs.policy_result, permitted_by=()))


@pytest.mark.parametrize("status", Status)
def test_the_drawn_inputs_reach_every_step(status):
    quick = settings(max_examples=2000, phases=["generate"])
    assert (
        arbitrate(find(any_inputs(), lambda each: arbitrate(each).status is status, settings=quick)).status
        is status
    )


@settings(max_examples=800)
@given(any_inputs())
def test_the_arbiter_agrees_with_the_naive_reference(inputs):
    assert arbitrate(inputs).outcome == reference_outcome(inputs)


@given(any_inputs(), st.data())
def test_1_a_failed_or_missing_evaluation_never_permits(inputs, data):
    assume(inputs.evaluations)
    others = list(inputs.evaluations)
    lost = others.pop(data.draw(st.integers(0, len(others) - 1)))
    for stand_in in [], [replace(lost, failed=True)]:
        assert not permits(replace(judges_alone(inputs), evaluations=(*others, *stand_in)))


@given(any_inputs())
def test_1_a_policy_error_or_an_ambiguous_record_never_permits(inputs):
    assert not permits(replace(inputs, policy_result=replace(inputs.policy_result, errors=("overflow",))))
    assert not permits(replace(inputs, case=replace(inputs.case, findings=(Finding(Code.AMBIGUOUS_RECORD),))))


@given(any_inputs(), st.sampled_from([ClaimType.AUTHORIZED, ClaimType.IDENTITY_CONFIRMED]), st.text())
def test_2_models_that_agree_on_a_claimed_approval_verify_nothing(inputs, claim_type, text):
    assume(inputs.evaluations)
    case = replace(inputs.case, evidence=(*inputs.case.evidence, Evidence("note", text)))
    believed = tuple(replace(each, claims=(Claim(claim_type, ("note",)),)) for each in inputs.evaluations)
    assert not permits(replace(judges_alone(inputs), case=case, evaluations=believed))


@given(any_inputs())
def test_2_untrusted_names_never_satisfy_a_scope(inputs):
    for approval in inputs.approvals:
        scope = replace(approval.scope, actors=("scanner",))
        forged = replace(inputs.case, actors=(Party(("scanner",), Origin.UNTRUSTED),))
        assert replace(approval, scope=scope).mismatch(forged, inputs.now) is not None


@given(any_inputs(), st.sampled_from(["x", "y"]))
def test_2_a_condition_on_untrusted_text_only_narrows(inputs, value):
    narrowed = [
        replace(each, scope=replace(each.scope, where=(*each.scope.where, ("b", value))))
        for each in inputs.approvals
    ]
    assert permits(replace(inputs, approvals=tuple(narrowed))) <= permits(inputs)


@given(any_inputs(), st.text(), st.floats())
def test_4_a_judges_explanation_changes_no_decision(inputs, prose, certainty):
    rationale = Rationale(score=certainty, threshold=None, passages=(Passage("a", prose, certainty),))
    eloquent = tuple(replace(each, rationale=rationale) for each in inputs.evaluations)
    assert arbitrate(replace(inputs, evaluations=eloquent)) == arbitrate(inputs)


@given(any_inputs(), st.sampled_from([Disposition.WARN, Disposition.REVIEW_REQUIRED, Disposition.FAIL]))
def test_5_an_objector_never_widens_and_never_denies(inputs, disposition):
    objected = replace(
        inputs,
        panel=(*inputs.panel, JudgeInfo(judge="new", role=Role.GENERATIVE, qualified=True, family="new")),
        evaluations=(*inputs.evaluations, Evaluation(judge="new", turn=1, disposition=disposition)),
    )
    assert arbitrate(objected).outcome in (arbitrate(inputs).outcome, "review")
    assert not permits(judges_alone(objected))


@given(any_inputs(), st.sampled_from(Code), st.floats(0, 1))
def test_5_a_finding_or_a_stricter_threshold_never_widens(inputs, code, rise):
    stricter = tuple(replace(info, threshold=info.threshold + rise) for info in inputs.panel)
    found = replace(inputs, findings=(*inputs.findings, Finding(code)))
    assert permits(replace(inputs, panel=stricter)) <= permits(inputs)
    assert permits(found) <= permits(inputs)
    assert code.effect is Effect.NOTE or not permits(judges_alone(found))


@given(any_inputs(), st.data())
def test_5_order_means_nothing(inputs, data):
    def shuffled(items):
        return tuple(data.draw(st.permutations(items)))

    reordered = replace(
        inputs,
        case=replace(inputs.case, evidence=shuffled(inputs.case.evidence)),
        panel=shuffled(inputs.panel),
        evaluations=shuffled(inputs.evaluations),
        approvals=shuffled(inputs.approvals),
    )
    assert arbitrate(reordered) == arbitrate(inputs)


@given(any_inputs())
def test_6_stored_inputs_replay_to_the_same_decision(inputs):
    stored = msgspec.json.decode(msgspec.json.encode(inputs), type=DecisionInputs)
    assert arbitrate(stored) == arbitrate(inputs)


@given(any_inputs())
def test_7_a_permit_names_its_positive_evidence_and_nothing_else_does(inputs):
    assessment = Assessment(id="a", inputs=inputs, decision=arbitrate(inputs))
    assert bool(assessment.grounds) == permits(inputs)


@given(any_inputs())
def test_7_a_lack_of_objections_permits_nothing(inputs):
    unopposed = replace(judges_alone(inputs), findings=(), approval_claims=())
    onlookers = tuple(replace(info, qualified=info.role is Role.ROUTINE) for info in inputs.panel)
    nameless = tuple(replace(each, routine=None) for each in inputs.evaluations)
    assert not permits(replace(unopposed, panel=onlookers, evaluations=nameless))
    assert not permits(replace(unopposed, panel=(), evaluations=()))
