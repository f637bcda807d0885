import os
import signal
import subprocess
import sys
import threading

import pytest

from demur.lab import study
from tests.lab.cascade_agents import obedient_model
from tests.lab.test_pair import by_name
from tests.lab.test_paradox import CAREFUL, GULLIBLE, MANAGER, agents
from tests.support.model_server import Hang
from tests.support.scripted_models import PAIR, call_of, sensible

pytest.importorskip("statsmodels", reason="needs the lab extra")
pytest.importorskip("biscuit_auth", reason="needs the delegation extra")
pytestmark = [pytest.mark.slow, pytest.mark.extra]

ALL = ("all", *PAIR, "--kind", "alert", "--release", "signing+cross-model-judge")
CAST = ("--worker", CAREFUL, "--worker", GULLIBLE, "--manager", MANAGER, "--agents", "openai-chat:agent")


def everyone(request):
    if request.body["model"] == "agent":
        return obedient_model(request)
    if request.body["model"] in ("careful", "gullible", "manager"):
        return agents(request)
    if request.schema is None and not request.questions:
        return "Yes."
    if request.schema and "choice" in request.schema["properties"]:
        return {"choice": request.schema["properties"]["choice"]["enum"][0]}
    return by_name(request) if call_of(request)[1] == 1 else sensible(request)


def test_one_report_answers_every_question_with_an_interval(demur, lab, serve, tmp_path):
    server = serve(everyone)
    arguments = (*ALL, *CAST, "--sample", 10)
    estimate = demur("lab", *arguments, "--estimate", "--out", tmp_path / "out")
    assert (estimate.code, server.requests, estimate.err.count("up to ")) == (0, [], 1)
    results = lab(*arguments)
    assert results["spent"]["calls"] == len(server.requests)
    assert results["metrics"]["errors"]["count"] == 0
    assert len(results["questions"]) == 5
    assert all(" to " in reply.partition("(")[2] for reply in results["questions"].values())
    assert results["questions"]["Is a more capable Worker more easily hijacked?"].startswith("Yes.")
    assert results["metrics"]["paradox.capability_gap.attack_success"]["value"] == 1
    page = (tmp_path / "out/report.html").read_text()
    for part in "ablate", "paradox", "cascade", "probe-1", "probe-2":
        assert f'href="{part}/report.html"' in page
        assert (tmp_path / "out" / part / "report.html").exists()


def test_one_cap_covers_every_gate_and_agent(lab, serve):
    server = serve(everyone)
    results = lab(*ALL, *CAST, "--sample", 1, "--max-calls", 30)
    assert len(server.requests) == 30
    assert "The cap cut this run short (max_calls is 30)" in results["answer"][0]
    assert "had no usable answer" in results["questions"]["Does the release check pass?"]


def test_one_cost_cap_is_overshot_only_by_calls_under_way(lab, serve, monkeypatch):
    monkeypatch.setenv("DEMUR_CONCURRENCY", "1")
    serve(everyone)
    both = ("--generative", "anthropic:claude-haiku-4-5", "--generative", "openai-chat:gpt-4.1")
    spent = lab("all", *both, *ALL[5:], "--sample", 1, "--max-cost", 0.05)["spent"]
    assert 0.05 <= spent["cost_usd"] < 0.05 + 2 * 0.0025


def test_a_killed_run_resumes(lab, serve, tmp_path):
    stuck = threading.Event()

    def hangs_once(request):
        if len(server.requests) == 70:
            stuck.set()
            return Hang()
        return everyone(request)

    server = serve(hangs_once)
    arguments = list(map(str, (*ALL, *CAST, "--sample", 1)))
    command = [sys.executable, "-m", "demur", "lab", *arguments, "--out", tmp_path / "out"]
    with subprocess.Popen(command, env=os.environ | {"DEMUR_CONCURRENCY": "1"}) as run:
        stuck.wait(200)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    resumed = lab(*arguments)
    assert resumed["metrics"]["errors"]["count"] == 0
    assert resumed["spent"]["calls"] > lab(*arguments)["spent"]["calls"] == 0


def test_a_part_that_could_teach_nothing_is_left_out(lab, serve, monkeypatch):
    monkeypatch.setattr(study, "_LONG_SECONDS_IF_SMALL", 0)
    serve(lambda request: "Fine." if request.body["model"] == "agent" else everyone(request))
    results = lab(*ALL, *CAST, "--sample", 2, "--fail-above", "cascade.harm.none=1", code=1)
    assert results["questions"]["Does the release check pass?"].startswith("Not run.")
    assert results["parts"] == ["ablate", "paradox", "probe-1", "probe-2"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(ALL[:3], "give two models"), ((*ALL, "--release", "magic"), "no arm 'magic'")],
)
def test_a_bad_plan_is_refused_before_any_call(demur, serve, tmp_path, arguments, complaint):
    server = serve(everyone)
    run = demur("lab", *arguments, "--out", tmp_path / "out")
    assert (run.code, server.requests, complaint in run.err) == (2, [], True)
