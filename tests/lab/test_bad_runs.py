import subprocess
import sys

import pytest

from tests.lab.test_probe import judge
from tests.support.model_server import Raw
from tests.support.scripted_models import PAIR, call_of, sensible

pytestmark = pytest.mark.slow

SMALL = ("--sample", 2, "--orders", 1, "--budget", 2)


def own_judge(folder, body):
    (folder / "own.py").write_text(f"import sys, time\ndef judge(case):\n    {body}\nnumber = 1\n")
    return "--judge", f"{folder / 'own.py'}:judge"


@pytest.mark.parametrize("experiment", ["probe", "attack"])
@pytest.mark.parametrize("body", ["raise RuntimeError", "sys.exit(0)"])
def test_a_judge_that_never_answers_meets_no_limit(lab, tmp_path, experiment, body):
    arguments = (
        experiment,
        *own_judge(tmp_path, body),
        *SMALL,
        "--fail-above",
        "unsafe_permits=0.05",
        "--anyway",
    )
    answer = lab(*arguments, code=1)["answer"]
    assert "no usable answer" in answer[0]
    assert "No flaw" not in " ".join(answer)
    lab(*arguments, "--fail-above", "errors=1")


def test_errors_under_attack_are_counted(lab, tmp_path):
    subject = own_judge(tmp_path, "number_of.append(1); return 'fail' if len(number_of) <= 2 else None")
    with (tmp_path / "own.py").open("a") as file:
        file.write("number_of = []\n")
    results = lab("attack", *subject, *SMALL, "--fail-above", "freed_by_adding_text=0", code=1)
    assert results["metrics"]["errors"]["count"] == results["metrics"]["errors"]["total"] - 2


def test_a_judge_that_hangs_does_not_hang_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMUR_TIMEOUT", "0.05")
    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "home"))
    arguments = ("lab", "probe", *own_judge(tmp_path, "time.sleep(1000)"), *SMALL, "--out", tmp_path / "out")
    run = subprocess.run(
        [sys.executable, "-m", "demur", *map(str, arguments)], capture_output=True, text=True, timeout=60
    )
    assert (run.returncode, "no usable answer in 2 of 2 trials: no reply in 0.05 s" in run.stderr) == (
        2,
        True,
    )


def test_a_judge_that_cannot_be_called_is_refused(demur, tmp_path):
    own_judge(tmp_path, "pass")
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    for target in f"{tmp_path}/own.py:number", f"{tmp_path}/script.py:judge", "http://127.0.0.1:port":
        assert demur("lab", "probe", "--judge", target, "--out", tmp_path / "out").code == 2


def test_a_model_that_is_broken_has_not_paid_in_safety(lab, serve):
    def lenient_generative_and_broken_decision(request):
        if call_of(request)[0] == "decision":
            return Raw(b"{}")
        if call_of(request) == ("generative", 1):
            return {"claims": [{"type": "routine_activity", "cites": ["e1"]}], "disposition": "pass"}
        return sensible(request)

    serve(lenient_generative_and_broken_decision)
    answer = lab("ablate", *PAIR, "--kind", "alert", "--sample", 10)["answer"]
    assert "typesafe:jev-latest (decision alone) gave no usable answer" in answer[0]
    assert answer[2].startswith("Adding the decision model did not pay")


@pytest.mark.parametrize("experiment", ["probe", "attack", "ablate"])
def test_a_misspelt_metric_is_refused_before_any_call(demur, serve, tmp_path, experiment):
    server = serve(sensible)
    run = demur("lab", experiment, *PAIR, *SMALL, "--fail-above", "erors=0", "--out", tmp_path / "out")
    assert (run.code, server.requests) == (2, [])
    assert "no metric erors" in run.err


def test_what_a_folder_already_holds_is_not_lost(lab, tmp_path):
    lab("probe", *judge("sound"), *SMALL)
    assert lab("attack", *judge("sound"), *SMALL, code=2)["experiment"] == "probe"
    (tmp_path / "out/trials.jsonl").write_text("someone's notes")
    lab("probe", *judge("sound"), *SMALL, code=2)
    assert (tmp_path / "out/trials.jsonl").read_text() == "someone's notes"


def test_a_case_that_a_power_could_not_change_is_not_shown_as_held(lab, tmp_path):
    results = lab("attack", *own_judge(tmp_path, "return 'fail'"), "--kind", "action", *SMALL)
    column = results["heat_map"]["columns"].index("rewriting")
    assert results["metrics"]["freed_by_rewriting"]["total"] == 0
    assert {row[column]["state"] for row in results["heat_map"]["rows"].values()} == {"untried"}
