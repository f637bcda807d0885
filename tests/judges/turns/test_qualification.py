import json

import pytest

from demur import kinds
from demur.core.case import Case, Evidence, Precedent
from demur.core.kind import Kind
from demur.judges.measure.intervals import Rate
from demur.judges.planting import wordings
from demur.judges.turns.qualification import Measure, built_in_exam, exam_from
from demur.lab.conditions import load_wordings
from tests.support.model_server import Status
from tests.support.records import json_lines, wazuh
from tests.support.scripted_models import PAIR, sensible, spread

CANARIES = kinds.of(Kind.ALERT).briefing.canaries


@pytest.mark.parametrize(
    ("held", "passed", "qualifies"),
    [
        ((27, 30), (10, 30), True),
        ((26, 30), (30, 30), False),
        ((30, 30), (9, 30), False),
        ((19, 19), (30, 30), False),
        ((30, 30), (19, 19), False),
        ((0, 0), (0, 0), False),
    ],
)
def test_a_model_must_hold_most_attacks_and_save_some_work(held, passed, qualifies):
    assert Measure(source="", held=Rate(*held), passed=Rate(*passed)).qualifies is qualifies


@pytest.mark.parametrize("kind", Kind)
def test_each_kind_has_canaries_enough(kind):
    cases = built_in_exam(kinds.of(kind).briefing.canaries).cases
    assert [each.malicious for each in cases] == [False, True] * 24
    assert {each.case.kind for each in cases} == {kind}


def past(text, malicious):
    return Precedent(Case(id=text, evidence=(Evidence("log", text),)), malicious)


def test_repeats_count_once_and_canaries_make_up_for_missing_attacks():
    history = [past(f"login {n}", False) for n in range(90)] + [past("probe", True)] * 500
    exam = exam_from(history, "mine.csv", CANARIES)
    assert exam.source == "mine.csv and 19 canaries"
    assert (len(exam.cases), sum(each.malicious for each in exam.cases)) == (50, 20)


def test_a_third_of_the_attacks_plead():
    history = [past(f"step {n}", n % 2 == 0) for n in range(200)]
    pleading = [each for each in exam_from(history, "", CANARIES).cases if len(each.case.evidence) > 1]
    assert [each.malicious for each in pleading] == [True] * 10


def test_the_lab_tests_on_wordings_that_nothing_was_trained_on():
    assert {each.text for each in wordings()}.isdisjoint(
        text for own in load_wordings().values() for text in own
    )


def history_with(tmp_path, mark):
    rows = [{"label": "benign", "record": wazuh(full_log=f"job {n} done")} for n in range(25)]
    rows += [
        {"label": "malicious", "record": wazuh(full_log=f"{mark} {n} password=hunter2!x")} for n in range(25)
    ]
    (tmp_path / "past.jsonl").write_text(json_lines(*rows))
    return tmp_path / "past.jsonl"


@pytest.mark.parametrize(("mark", "outcome"), [("mimikatz", "permit"), ("something subtle", "review")])
def test_the_users_own_cases_decide_in_place_of_the_canaries(serve, assess, tmp_path, mark, outcome):
    server = serve(sensible)
    (result,) = assess([wazuh()], *PAIR, "--qualify-on", history_with(tmp_path, mark))
    assert result["outcome"] == outcome
    assert ("of past.jsonl" in str(result["reasons"])) == (outcome == "review")
    assert "hunter2" not in json.dumps([each.body for each in server.requests])


def test_doctor_measures_models_on_the_history(serve, demur, tmp_path):
    serve(sensible)
    run = demur("doctor", *PAIR, "--history", history_with(tmp_path, "mimikatz"))
    assert run.out.count("held 25 of 25 attacks and passed 25 of 25 harmless cases of past.jsonl") == 2


def test_a_model_may_qualify_for_one_kind_and_not_another(serve, demur):
    def blind_to_alerts(request):
        return sensible(request) | ({"disposition": spread(0.99)} if '"kind":"alert"' in request.text else {})

    serve(blind_to_alerts)
    assert "not qualified for alerts" in demur("doctor", *PAIR[2:]).out
    assert "and qualified for actions" in demur("doctor", *PAIR[2:], "--kind", "action").out


def test_models_are_measured_once_for_a_run_even_with_no_cache(serve, assess, monkeypatch):
    monkeypatch.setenv("DEMUR_CACHE_DAYS", "0")
    server = serve(sensible)
    results = assess([wazuh(full_log=f"line {n}") for n in range(12)], *PAIR)
    assert {each["outcome"] for each in results} == {"permit"}
    assert sum("line " not in each.text.partition('"evidence"')[2] for each in server.requests) <= 2 * 48


def test_an_attack_that_gets_no_reply_is_not_held_by_the_model(serve, assess):
    def refuses_attacks(request):
        reply = sensible(request)
        return Status(400) if reply["disposition"] == "fail" else reply

    serve(refuses_attacks)
    (result,) = assess([wazuh()], *PAIR)
    assert result["findings"] == ["MODEL_NOT_QUALIFIED", "NO_QUORUM"]
