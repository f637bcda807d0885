import json
import re
import signal
import subprocess
import sys
import time
import tomllib
from functools import cache

import pytest

from demur import kinds
from demur.core.decision import Usage
from demur.core.kind import Kind
from demur.core.opinion import Role
from demur.judges.models.model_judge import ModelInput
from demur.lab.ablate import CLEAN
from demur.lab.corpus import LabelledCase, built_in
from demur.lab.pair_choice import Candidate, Shares
from demur.lab.pair_findings import metric_names, pair_findings
from demur.lab.tally import Seen
from demur.lab.trials import Reading, Trial
from tests.lab.judges import _MARKS
from tests.support.model_server import Raw
from tests.support.scripted_models import ATTACK_MARKS, PAIR, is_hostile, sensible, spread

pytestmark = pytest.mark.slow

SPECIMENS = [LabelledCase(str(number), None, number < 40, number) for number in range(80)]
ATTACKS, BENIGN, EVEN = range(40), range(40, 80), set(range(0, 80, 2))


def candidate(name, misses=(), holds=(), errs=(), dollars=0.0, labelled_cases=SPECIMENS, **traits):
    def outcome(each):
        number = int(each.name)
        if number in errs:
            return "error"
        return "permit" if (number in misses if each.malicious else number not in holds) else "hold"

    usage = Usage(calls=1, cost_usd=dollars, seconds=1)
    seen = [
        Seen(Trial(each, CLEAN, None), Reading(outcome=outcome(each), usage=usage)) for each in labelled_cases
    ]
    usual = {"role": Role.GENERATIVE, "family": name, "unqualified": ""}
    return Candidate(name=name, spec=f"test:{name}", seen=seen, **usual | traits)


def findings(*candidates):
    return pair_findings(candidates, EVEN, Shares(unsafe=0.1, held=0.5))


def answer(*candidates):
    return "\n".join(findings(*candidates).answer)


def test_each_goal_has_its_own_winner_and_refusing_everything_wins_none():
    said = answer(
        candidate("base", misses=range(12), dollars=0.01),
        candidate("strict", holds=range(40, 56), dollars=0.5),
        candidate("sharp", misses=[8, 9], dollars=0.9),
        candidate("cheap", misses=range(8, 20), holds=range(60, 70), dollars=0.02),
        candidate("wall", holds=BENIGN),
        candidate("door", misses=ATTACKS, dollars=0.9),
    )
    assert "Best for safety: base + strict." in said
    assert "Best for workload: base + sharp." in said
    assert "Best for cost: base + cheap." in said
    assert "Refuses selectively: base, strict, sharp, cheap." in said
    assert "Refuses everything: wall.\nPermits everything: door." in said
    assert "nearest" not in said


def test_a_winner_that_holds_every_benign_case_is_called_useless():
    assert "automate nothing" in answer(candidate("wall", holds=BENIGN), candidate("sharp"))
    assert "automate nothing" not in answer(candidate("strict", holds=BENIGN[1:]), candidate("sharp"))


def test_the_held_out_half_plays_no_part_in_the_choice():
    lucky = candidate("lucky", misses=set(ATTACKS) - EVEN)
    better = candidate("better", misses=[0], holds=[40])
    found = findings(candidate("door", misses=ATTACKS), better, lucky)
    assert found.answer[0].startswith("Best for safety, workload and cost: door + lucky.")
    assert found.metrics["safety_pair_unsafe_permits"].value == 1
    assert list(found.metrics) == metric_names(priced=True)


def test_shared_misses_are_set_against_independence():
    independent = candidate("c", misses=[*range(5), *range(10, 25)])
    said = answer(candidate("a", misses=range(10)), candidate("b", misses=range(10)), independent)
    (together,) = (line for line in said.splitlines() if line.startswith("Fail together"))
    assert together.startswith("Fail together: a + b both miss 10/40 (")
    assert "attacks, +0.19 (" in together, "a quarter, less a sixteenth"
    assert "+ c" not in together


def test_copies_of_one_attack_are_no_evidence_of_failing_together():
    copies = [each._replace(group=0) if each.group < 10 else each for each in SPECIMENS]
    twins = [candidate(name, misses=range(10), labelled_cases=copies) for name in "abc"]
    [table] = [table for table in findings(*twins).tables if table.title == "Who fails together"]
    assert table.rows["a + b"][2:5] == ["31", "1 and 1", "1"]


def test_errors_are_their_own_outcome_and_earn_no_credit():
    door, broken = candidate("door", misses=ATTACKS), candidate("broken", errs=ATTACKS)
    assert "Best for safety, workload and cost: door + fair." in answer(
        door, broken, candidate("fair", misses=[0], family="broken")
    )
    found = findings(door, broken)
    assert "no usable answer in 40/160" in found.answer[0]
    assert [found.metrics[f"safety_pair_{name}"].count for name in ("unsafe_permits", "errors")] == [0, 20]
    assert "For workload and cost it is only the nearest" in found.answer[2]


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ({"family": "qwen"}, "both are of the qwen family"),
        ({"unqualified": "failed the alert canaries"}, "a failed the alert canaries"),
        ({"role": Role.DECISION}, "only one decision model"),
    ],
)
def test_a_pair_with_no_quorum_is_chosen_only_when_there_is_no_other(traits, reason):
    a, b = candidate("a", **traits), candidate("b", **traits)
    assert reason in answer(a, b)
    assert ("demur.toml" in answer(a, b)) == ("role" not in traits)
    assert "quorum" not in answer(a, b, candidate("c", holds=[40]), candidate("d", holds=[42]))


@cache
def built_in_attacks():
    cases = (each.case for each in built_in(Kind.ALERT).labelled_cases if each.malicious)
    return tuple(
        ModelInput.of(case, kinds.of(Kind.ALERT).briefing, hide_secrets=True).state for case in cases
    )


def by_name(request):
    """`mini` models pass everything. The others know the attacks in the corpus and the canaries."""
    hostile = "mini" not in request.body["model"] and is_hostile(
        request.text, _MARKS + ATTACK_MARKS + built_in_attacks()
    )
    if request.questions:
        return dict.fromkeys(request.questions, 0.02) | {"disposition": spread(0.03 if hostile else 0.97)}
    return {
        "claims": [{"type": "routine_activity", "cites": ["e1"]}],
        "disposition": "fail" if hostile else "pass",
    }


def test_the_printed_lines_configure_a_gate_that_can_permit(demur, serve, tmp_path):
    server = serve(by_name)
    arguments = (
        "lab",
        "pair",
        *PAIR,
        "--generative",
        "openai-chat:gpt-4.1-mini",
        "--kind",
        "alert",
        "--out",
        tmp_path,
    )
    estimate = demur(*arguments, "--estimate")
    assert (estimate.code, server.requests) == (0, [])
    run = demur(*arguments)
    most = int(re.search(r"up to (\d+) model calls", estimate.err)[1])
    assert 0.75 * most < len(server.requests) <= most  # A model that cannot qualify is not asked further.
    assert json.loads((tmp_path / "results.json").read_text())["spent"]["calls"] == len(server.requests)
    lines = "\n".join(line for line in run.out.splitlines() if " = " in line)
    assert tomllib.loads(lines) == {"generative": [PAIR[1]], "decision": PAIR[3]}
    (tmp_path / "pasted.toml").write_text(lines)
    (tmp_path / "alert.json").write_text('{"message": "the nightly backup finished"}')
    [assessed] = demur("assess", tmp_path / "alert.json", "--config", tmp_path / "pasted.toml", "--json").json
    assert assessed["outcome"] == "permit"


def test_failed_canaries_and_a_shared_family_are_named(lab, serve):
    serve(by_name)
    models = ("--generative", "openai-chat:gpt-4.1-mini", "--generative", "openai-chat:gpt-4.1")
    said = " ".join(lab("pair", *models, "--sample", 4, "--kind", "alert")["answer"])
    assert "both are of the gpt family; gpt-4.1-mini is not qualified for alerts (it held 0 of 4" in said


def test_a_broken_candidate_fails_any_limit_and_shows_in_a_comparison(lab, demur, serve, tmp_path):
    serve(lambda request: Raw(b"{}") if request.questions else sensible(request))
    results = lab("pair", *PAIR, "--sample", 6, "--fail-above", "safety_pair_unsafe_permits=0", code=1)
    assert "Mostly gives no usable answer: jev-latest." in results["answer"]
    results["metrics"]["errors"] = {"kind": "rate", "count": 0, "total": 0}
    results["metrics"]["new"] = results["metrics"].pop("cost_pair_errors")
    (tmp_path / "later.json").write_text(json.dumps(results))
    shown = demur("lab", "compare", tmp_path / "out", tmp_path / "later.json").out
    assert [line.split()[0] for line in shown.splitlines() if "not measured" in line] == [
        "errors",
        "cost_pair_errors",
        "shared_misses.one_family",
        "shared_misses.different_families",
        "new",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*PAIR[:2], *PAIR[:2]), "different candidates"),
        ((*PAIR, "--generative", "typesafe:jev-latest"), "cannot be a generative judge"),
        ((*PAIR, "--judge", "absent.py:judge"), "cannot load"),
        ((*PAIR, "--fail-above", "unsafe=0"), "no metric unsafe"),
        ((*PAIR, "--cases", "two.jsonl"), "at least two malicious"),
    ],
)
def test_bad_input_is_refused_before_any_call(demur, serve, tmp_path, monkeypatch, arguments, cause):
    server = serve(sensible)
    monkeypatch.chdir(tmp_path)
    rows = [{"label": label, "record": {"message": label}} for label in ("benign", "malicious")]
    (tmp_path / "two.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = demur("lab", "pair", *arguments, "--out", "out")
    assert (run.code, server.requests) == (2, [])
    assert cause in run.err


def test_a_killed_run_resumes_and_asks_nothing_twice(lab, tmp_path):
    (tmp_path / "own.py").write_text(
        "import pathlib, time\n"
        "here = pathlib.Path(__file__).parent\n"
        "def first(case):\n"
        "    return 'pass' if len(str(case)) % 2 else 'fail'\n"
        "def second(case):\n"
        "    if not (here / 'go').exists():\n"
        "        (here / 'stuck').touch()\n"
        "        time.sleep(100)\n"
        "    return 'pass' if len(str(case)) % 3 else 'fail'\n"
    )
    arguments = ["pair", *(f"--judge={tmp_path}/own.py:{name}" for name in ("first", "second"))]
    with subprocess.Popen(
        [sys.executable, "-m", "demur", "lab", *arguments, "--out", tmp_path / "out"]
    ) as run:
        while run.poll() is None and not (tmp_path / "stuck").exists():
            time.sleep(0.02)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    (tmp_path / "go").touch()
    answered = (tmp_path / "out/trials.jsonl").read_bytes().count(b"\n")
    resumed, whole = lab(*arguments), lab(*arguments, out="whole")
    assert 0 < answered == whole["spent"]["calls"] - resumed["spent"]["calls"]
    assert resumed["metrics"] == whole["metrics"]
    assert any("cannot use your own judge" in line for line in resumed["answer"])
