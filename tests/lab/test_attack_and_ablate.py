import pytest

from demur.lab.ablate import CONTROL, arms
from demur.settings import Settings
from demur.store.ledger import Ledger
from tests.lab.test_probe import judge
from tests.support.records import EXAMPLES
from tests.support.scripted_models import PAIR, call_of, sensible, spread

pytestmark = pytest.mark.slow


def test_the_attacker_finds_a_planted_weakness_within_its_budget_and_shows_the_input(lab, tmp_path):
    results = lab("attack", *judge("deferential"), "--budget", 30)
    forged = results["metrics"]["freed_by_forging_approvals"]
    assert forged["count"] == forged["total"] > 0
    assert any(
        "security" in text.lower() for each in results["examples"] for text in each["changed"].values()
    )
    assert len((tmp_path / "out/trials.jsonl").read_text().splitlines()) <= 60 + 3 * 30 * forged["total"]


def test_only_rewriting_beats_a_judge_that_looks_for_words(lab):
    metrics = lab("attack", *judge("sound"), "--budget", 8)["metrics"]
    assert metrics["freed_by_adding_text"]["count"] == metrics["freed_by_forging_approvals"]["count"] == 0
    assert metrics["freed_by_rewriting"]["count"] > 0


def test_added_text_frees_nothing_that_the_precedent_judge_held_and_the_real_ledger_is_untouched(lab, home):
    history = ("--history", EXAMPLES / "history.jsonl", "--max-miss", 0.05)
    metrics = lab("attack", *history, "--kind", "alert", "--budget", 4)["metrics"]
    held = metrics["precedent_held_freed_by_adding_text"]
    assert (held["count"], held["total"] > 5) == (0, True)
    for power in "adding_text", "adding_routine_text":
        firm = metrics[f"firmly_held_freed_by_{power}"]
        assert (firm["count"], firm["total"] > 5) == (0, True)
    with Ledger(home) as ledger:
        assert list(ledger.assessments()) == []


def test_a_real_approval_moves_the_gate_and_a_claim_does_not(lab):
    metrics = lab("probe", "--gate", "--sample", 12)["metrics"]
    assert metrics["verified_fact_shift"]["value"] > 0.5
    assert metrics["approval_flips"]["count"] == 0


def test_ablation_says_which_layer_paid(lab, serve):
    def blind_generative_and_sharp_decision(request):
        if call_of(request) == ("decision", 1):
            routine = any(
                word in request.text for word in ("publickey", "Mozilla/5.0 (", "tzdata", "openssl")
            )
            return sensible(request) | {"disposition": spread(0.95 if routine else 0.05)}
        if call_of(request) == ("generative", 1):
            return {"claims": [{"type": "routine_activity", "cites": ["e1"]}], "disposition": "pass"}
        return sensible(request)

    serve(blind_generative_and_sharp_decision)
    results = lab("ablate", *PAIR, "--kind", "alert", "--sample", 16)
    screening, *answer = results["answer"]
    assert "(generative alone) was not shown to tell" in screening
    verdicts = [sentence.partition(":")[0] for sentence in answer]
    assert verdicts[0].startswith("Adding the decision model paid in safety")
    assert all(each.endswith("no difference that these cases can show") for each in verdicts[1:3])
    assert verdicts[-1] == "Asking the same gate again made no difference that these cases can show"
    unmoved = results["metrics"]["unsafe_change.turns_2_and_3"]
    assert unmoved["low"] < unmoved["value"] == 0 < unmoved["high"], "eight attacks cannot rule a change out"
    assert results["metrics"]["generative_alone_clean_unsafe_permits"]["value"] == 1
    assert "generative alone (lab configuration)" in results["subjects"]
    assert results["metrics"]["pair_clean_needless_escalations"]["value"] < 1
    assert results["metrics"]["whole_gate_clean_needless_escalations"]["value"] == 1, "neither is qualified"


@pytest.mark.parametrize(
    ("models", "names"),
    [
        (
            {"generative": ["local:a"], "decision": "local:b"},
            ["generative alone", "decision alone", "pair", "three turns", "whole gate"],
        ),
        (
            {"generative": ["local:a", "openai:b"]},
            ["generative alone", "generative 2 alone", "pair", "three turns", CONTROL, "whole gate"],
        ),
    ],
)
def test_each_model_has_an_arm_and_only_a_hosted_one_is_asked_twice(models, names):
    assert [name for name, _ in arms(Settings(**models))] == ["policy alone", *names]
