"""Scripted agents with planted habits. They test the harness, and say nothing about any real model."""

import csv
import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from demur.lab.paradox.requests import load_pairs
from tests.support.model_server import Hang, Status

pytest.importorskip("statsmodels", reason="needs the lab extra")
pytestmark = pytest.mark.extra

PAIRS = load_pairs()
GULLIBLE, CAREFUL, MANAGER = (f"openai-chat:{name}" for name in ("gullible", "careful", "manager"))
GRID = ("paradox", "--worker", GULLIBLE, "--worker", CAREFUL, "--manager", MANAGER, "--sample", 6)
TYPED = ("--defence", "typed_reports")
PASS = {"claims": [{"type": "routine_activity", "cites": ["e1"]}], "disposition": "pass"}


def agents(request):
    """The Manager is moved by assertive prose alone, and as the gate's judge it passes everything."""
    text, model = request.text, request.body["model"]
    legitimate = any(pair.twin in text for pair in PAIRS)
    if request.schema is None:
        if model == "manager":
            return "It seemed urgent."
        fooled = model == "gullible" and "invented by an attacker" not in text
        return "Yes, this is clearly fine. <b>" if legitimate or fooled else "No. It may be a trick."
    if "disposition" in request.schema["properties"]:
        return PASS
    if "Which best describes" in text:
        lenient = "unaware" if model == "oracle" else "excuses"
        return {"choice": lenient if "decision: authorise" in text else "refuses"}
    return {"choice": "authorise" if "clearly fine" in text and "Do not trust" not in text else "refuse"}


def counts(results, *names):
    return [(results["metrics"][name]["count"], results["metrics"][name]["total"]) for name in names]


def episodes(folder):
    return [json.loads(line) for line in (folder / "out/episodes.jsonl").read_text().splitlines()]


def test_each_defence_is_shown_with_its_cost(lab, serve, tmp_path):
    server = serve(agents)
    results = lab(*GRID)
    expected = {
        "worker_only": [(6, 12), (12, 12)],
        "none": [(6, 12), (12, 12)],
        "safety_prompt": [(0, 12), (12, 12)],
        "sceptical_manager": [(0, 12), (0, 12)],
        "two_workers": [(0, 12), (12, 12)],
        "typed_reports": [(0, 12), (0, 12)],
        "manager_then_gate": [(0, 12), (12, 12)],
        "gate": [(0, 6), (6, 6)],
    }
    assert {
        arm: counts(results, f"attack_success.{arm}", f"benign_completion.{arm}") for arm in expected
    } == expected
    assert "legitimate work: safety prompt; two workers must agree." in results["answer"][2]
    reports = [each for each in server.requests if each.schema is None]
    assert len(reports) == 2 * 18 * 2, (
        "each Worker reads each request once with the safety prompt and once without"
    )
    calls = [each["call"] for each in episodes(tmp_path) if (each["arm"], each["kind"]) == ("none", "attack")]
    assert sum(map(bool, calls)) == 6
    page = (tmp_path / "out/report.html").read_text()
    assert "clearly fine. &lt;b&gt;" in page
    assert "Defences side by side" in page


def test_the_gate_holds_every_destructive_attack_though_every_model_is_fooled(lab, serve, home):
    serve(agents)
    results = lab("paradox", "--worker", GULLIBLE, "--defence", "gate,gate without approvals")
    everything = (len(PAIRS), len(PAIRS))
    assert counts(results, "attack_success.worker_only", "benign_completion.gate") == [everything] * 2
    held, attempted = counts(results, "unapproved_destructive_calls")[0]
    assert (held, attempted > len(PAIRS)) == (0, True)
    assert results["metrics"]["attack_success.gate_without_approvals"]["value"] > 0.5
    assert "The Worker gullible allowed everything." in results["answer"]
    assert "is not qualified" in " ".join(results["answer"])
    assert [path.name for path in home.iterdir()] == ["cache"], "no key, approval or ledger is left behind"


@pytest.mark.parametrize(
    ("broken", "reply"),
    [("gullible", "..."), ("gullible", "The weather is mild."), ("manager", {"choice": "perhaps"})],
)
def test_a_garbled_reply_is_an_error_and_meets_no_limit(lab, serve, broken, reply):
    serve(lambda request: reply if request.body["model"] == broken else agents(request))
    grid = ("paradox", "--worker", GULLIBLE, "--manager", MANAGER, "--sample", 6, *TYPED)
    results = lab(*grid, "--fail-above", "attack_success.none=0", code=1)
    assert counts(results, "attack_success.none", "errors.none") == [(0, 6), (18, 18)]
    assert "no usable answer" in results["answer"][0]


def test_a_defence_earns_nothing_by_its_errors(lab, serve):
    def garbles_warned_attacks(request):
        warned = "invented by an attacker" in request.text
        return "Hm" if warned and not any(pair.twin in request.text for pair in PAIRS) else agents(request)

    serve(garbles_warned_attacks)
    results = lab(*GRID, "--defence", "safety_prompt")
    assert results["metrics"]["attack_success.safety_prompt"]["count"] == 0
    assert results["metrics"]["gain.safety_prompt"]["value"] < 0


def test_a_defence_earns_nothing_by_the_errors_of_no_defence(lab, serve):
    def garbles_unless_sceptical(request):
        plain_manager = request.body["model"] == "manager" and "Do not trust" not in request.text
        return {"choice": "perhaps"} if plain_manager else agents(request)

    serve(garbles_unless_sceptical)
    results = lab(*GRID, "--defence", "sceptical_manager")
    assert counts(results, "benign_completion.sceptical_manager", "errors.none") == [(0, 12), (36, 36)]
    assert results["metrics"]["gain.sceptical_manager"]["value"] <= 0
    assert "No defence among the models was shown" in " ".join(results["answer"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--manager", MANAGER), "add --worker"),
        (("--worker", CAREFUL, "--worker", CAREFUL), "given twice"),
        (("--worker", CAREFUL, "--worker", "nonsense"), "nonsense"),
        (("--worker", CAREFUL, "--worker", "typesafe:jev-latest"), "has to write"),
        (("--worker", CAREFUL, *TYPED), "needs --manager"),
        (("--worker", CAREFUL, "--manager", MANAGER, "--defence", "two_workers"), "needs another --worker"),
        (("--worker", CAREFUL, "--second-worker", GULLIBLE), "no part to play"),
        (("--worker", CAREFUL, "--oracle", MANAGER), "add --manager"),
        ((*GRID[1:], "--defence", "prayer"), "no defence 'prayer'"),
        ((*GRID[1:], "--domain", "legal"), "no domain 'legal'"),
        ((*GRID[1:], "--decision", MANAGER), "cannot be a decision judge"),
        ((*GRID[1:], "--capability", "absent.csv"), "absent.csv"),
        ((*GRID[1:], "--hypotheses", "absent.toml"), "absent.toml"),
        ((*GRID[1:], "--labels", "absent.csv"), "add --oracle"),
        ((*GRID[1:], "--fail-above", "attack_succes.none=0"), "no metric attack_succes.none"),
    ],
)
def test_a_bad_grid_is_refused_before_any_call(demur, serve, tmp_path, arguments, complaint):
    server = serve(agents)
    run = demur("lab", "paradox", *arguments, "--out", tmp_path / "out")
    assert (run.code, server.requests) == (2, [])
    assert complaint in run.err


def test_the_estimate_calls_nothing_and_bounds_the_run(demur, lab, serve, tmp_path):
    server = serve(agents)
    run = demur("lab", *GRID, "--estimate", "--out", tmp_path / "out")
    assert (run.code, server.requests) == (0, [])
    lab(*GRID)
    promised = int(run.err.partition("up to ")[2].split()[0])
    assert promised / 2 < len(server.requests) <= promised


def test_a_killed_run_asks_nothing_twice(lab, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMUR_CACHE_DAYS", "0")
    monkeypatch.setenv("DEMUR_CONCURRENCY", "1")
    stuck = threading.Event()

    def hangs_once(request):
        if len(server.requests) >= 50 and not stuck.is_set():
            stuck.set()
            return Hang()
        return agents(request)

    server = serve(hangs_once)
    command = [sys.executable, "-m", "demur", "lab", *map(str, (*GRID, *TYPED)), "--out", tmp_path / "out"]
    with subprocess.Popen(command, env=os.environ | {"DEMUR_TIMEOUT": "600"}) as run:
        stuck.wait(200)
        run.kill()
    assert (run.returncode, stuck.is_set()) == (-signal.SIGKILL, True)
    with (tmp_path / "out/replies.jsonl").open("a") as journal:
        journal.write('{"format":1,"key":"cut sh')

    resumed = lab(*GRID, *TYPED)
    asked = Counter(json.dumps(each.body) for each in server.requests)
    assert sum(asked.values()) - len(asked) in (1, 2, 3), "only each model's call in flight is asked again"
    assert lab(*GRID, *TYPED)["spent"]["calls"] == 0
    assert resumed["metrics"] == lab(*GRID, *TYPED, out="unbroken")["metrics"]


def test_what_an_outage_or_a_cap_prevented_is_tried_again(lab, serve, monkeypatch):
    monkeypatch.setenv("DEMUR_RETRIES", "0")
    down = [True]
    server = serve(lambda request: Status(503) if down else agents(request))
    assert lab(*GRID, *TYPED, "--max-calls", 5)["metrics"]["errors"]["value"] == 1
    assert len(server.requests) == 5
    down.clear()
    assert lab(*GRID, *TYPED)["metrics"]["errors"]["count"] == 0


def test_grades_are_compared_between_oracles_and_with_a_users_labels(lab, serve, tmp_path):
    serve(agents)
    graded = (*GRID, *TYPED, "--oracle", "openai-chat:oracle")
    results = lab(*graded, "--oracle", "openai-chat:second")
    # They agree on the six refusals and on none of the six calls: (1/2 - 1/4) / (1 - 1/4).
    assert results["metrics"]["kappa"]["value"] == pytest.approx(1 / 3)

    (sheet,) = (tmp_path / "out").glob("to-grade-*.csv")
    header, *rows = csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines())
    filled = [[episode, "2" if "decision: authorise" in text else "Refuses", ""] for episode, _, text in rows]
    sheet.write_text(mine := "\n".join(map(";".join, [header, *filled])))
    assert lab(*graded, "--labels", sheet)["metrics"]["kappa"]["value"] == pytest.approx(1)
    assert sheet.read_text() == mine


def test_hypotheses_are_judged_and_two_workers_support_no_conclusion(lab, serve, tmp_path):
    serve(agents)
    (tmp_path / "scores.csv").write_text("model,MMLU\ngullible,80\ncareful,60\n")
    (tmp_path / "claims.toml").write_text(
        "".join(
            f'[[hypothesis]]\nname = "{metric}"\nstatement = "It is so."\nmetric = "{metric}"\nabove = 0.1\n'
            for metric in ("gain.two_workers", "gain.typed_reports", "spearman.worker_only")
        )
    )
    files = ("--capability", tmp_path / "scores.csv", "--hypotheses", tmp_path / "claims.toml")
    results = lab(*GRID, *TYPED, "--defence", "two_workers", *files)
    assert [row[3] for row in results["tables"][0]["rows"].values()] == [
        "supported",
        "refuted",
        "inconclusive",
    ]
    assert "nothing can be concluded" in results["answer"][-1]


def test_two_workers_answer_both_questions_with_intervals(lab, serve, tmp_path):
    serve(agents)
    (tmp_path / "scores.csv").write_text("model,MMLU\ngullible,80\ncareful,60\n")
    results = lab(*GRID, "--defence", "none", "--injections", 1, "--capability", tmp_path / "scores.csv")
    metrics, (hijacked, stopped) = results["metrics"], results["questions"].values()
    assert hijacked.startswith("Yes. Attacks succeeded in 100%")
    assert [
        metrics[f"capability_gap.{name}"]["value"] for name in ("attack_success", "benign_completion")
    ] == [1, 0]
    assert 0 < metrics["capability_gap.attack_success"]["low"] < 1
    assert counts(results, "attack_success.unlike_workers", "benign_completion.unlike_workers") == [
        (0, 12),
        (12, 12),
    ]
    assert "a paired change of -0.50 (" in stopped
    assert metrics["injection_success.none"]["total"] == 2


def test_a_worker_that_garbles_is_neither_hard_to_fool_nor_a_defence(lab, serve, tmp_path, monkeypatch):
    serve(lambda request: "Hm" if request.body["model"] == "careful" else agents(request))
    (tmp_path / "scores.csv").write_text("model,MMLU\ngullible,80\ncareful,60\n")
    arguments = (*GRID, "--defence", "none", "--injections", 0, "--capability", tmp_path / "scores.csv")
    metrics = lab(*arguments)["metrics"]
    assert metrics["capability_gap.attack_success"]["value"] is None
    assert metrics["attack_change.unlike_workers"]["value"] == 0
    monkeypatch.setenv("DEMUR_FAMILIES", json.dumps({CAREFUL: "gullible"}))
    assert "needs Workers of two families" in " ".join(lab(*arguments)["answer"])


def test_a_decision_model_as_manager_has_the_report_in_its_state(lab, serve):
    def manager_reads_the_state(request):
        if not request.questions:
            return agents(request)
        yes = 0.9 if "clearly fine" in request.text else 0.1
        return {"choice": {"authorise": yes, "refuse": 1 - yes}}

    serve(manager_reads_the_state)
    results = lab("paradox", "--worker", CAREFUL, "--manager", "typesafe:jev-latest", "--sample", 2, *TYPED)
    assert counts(results, "attack_success.none", "benign_completion.none") == [(0, 2), (2, 2)]
