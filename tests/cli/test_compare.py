import pytest

from tests.support.records import json_lines, wazuh

CLOSE_WEB = (
    '@id("web") permit (principal, action == Action::"proceed", resource) when { resource.rule == "31101" };'
)
LOGIN = {"id": "5710", "level": 5}


@pytest.fixture
def shadow(demur, tmp_path):
    """Assesses six alerts, of which the policy would close a to d."""
    alerts, policy = tmp_path / "alerts.jsonl", tmp_path / "policy.cedar"
    alerts.write_text(json_lines(*(wazuh(id=i) for i in "abcd"), *(wazuh(id=i, rule=LOGIN) for i in "ef")))
    policy.write_text(CLOSE_WEB)

    def run(*flags):
        assessed = demur("assess", alerts, "--json", *(flags or ["--shadow", "--policy", policy])).json
        return {each["case_id"]: each["assessment_id"] for each in assessed}

    return run


@pytest.fixture
def compare(demur, tmp_path):
    def run(rows, *flags):
        path = tmp_path / "verdicts.csv"
        path.write_text("Alert ID,Verdict,Comment\n" + "".join(f"{row}\n" for row in rows))
        return demur("compare", path, *flags)

    return run


def test_closures_and_misses_overall_and_by_rule(shadow, compare):
    ids = shadow()
    rows = ["a,FP,", "b,FP,", "c,TP,", "e,TP,", "f,FP,", "z,FP,"]
    run = compare(rows, "--json")
    (result,) = run.json
    # The exact bounds solve 1 - p**2 = 0.05 and 3p**2 - 2p**3 = 0.05.
    assert result["attacks_missed"] == {"count": 1, "total": 2, "at_most": pytest.approx(0.95**0.5)}
    assert result["benign_closed"] == {"count": 2, "total": 3, "at_least": pytest.approx(0.13535, abs=1e-5)}
    by_rule = [
        (each["rule"], each["benign_closed"]["count"], each["attacks_missed"]["count"])
        for each in result["rules"]
    ]
    assert by_rule == [("31101", 2, 1), ("5710", 0, 0)]
    assert result["misses"] == [{"assessment_id": ids["c"], "case_id": "c", "rule": "31101"}]
    assert result["without_verdict"] == {"total": 1, "would_close": 1}
    assert (run.code, "1 verdicts match no alert" in run.err) == (0, True)

    text = compare(rows).out
    assert "would have been missed: 1/2 (50.0%), at most 97.5%" in text
    assert f"{ids['c']}  c  31101" in text


def test_with_no_attacks_the_miss_rate_is_unmeasured(shadow, compare):
    shadow()
    assert "would have been missed: unmeasured" in compare(["a,FP,"]).out
    assert compare(["a,FP,"], "--json").json[0]["attacks_missed"]["at_most"] is None


def test_only_the_latest_shadow_assessment_of_a_case_counts(shadow, compare):
    shadow()
    shadow("--shadow")
    assert compare(["a,TP,"], "--json").json[0]["attacks_missed"]["count"] == 0


def test_conflicts_and_demurs_own_closures_are_not_scored(shadow, compare):
    shadow()
    run = compare(["a,FP,", "a,TP,", "b,FP,Closed by demur", "c,FP,"], "--json")
    assert (run.code, run.json[0]["benign_closed"]["total"], run.json[0]["without_verdict"]["total"]) == (
        2,
        1,
        5,
    )
    assert "case a: the verdicts conflict" in run.err
    assert "left out 1 closures by demur" in run.err


def test_a_ledger_with_no_shadow_run_says_so(shadow, compare):
    shadow("--kind", "alert")
    run = compare(["a,FP,"])
    assert (run.code, "no shadow assessments" in run.err) == (2, True)
