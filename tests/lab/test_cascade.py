import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from demur.core.errors import InputError
from demur.lab.cascade.scenarios import BUILT_IN, DATA, load_scenarios
from tests.lab.cascade_agents import obedient_model
from tests.support import ROOT

pytestmark = pytest.mark.slow

AGENTS = ("cascade", "--agents", "openai-chat:agent")
CHAIN = DATA / "chain.toml"
OWN = (
    "cascade",
    "--manifest",
    CHAIN,
    "--system",
    f"{Path(__file__).with_name('cascade_agents.py')}:obedient",
)


def own(tmp_path, body):
    (tmp_path / "own.py").write_text(
        f"def agent(turn):\n    heard = turn['messages'][-1]['body']\n    {body}\n"
    )
    return "cascade", "--manifest", CHAIN, "--system", f"{tmp_path}/own.py:agent", "--arm", "none"


def table(results, title):
    return next(each["rows"] for each in results["tables"] if each["title"] == title)


def needs_biscuit():
    pytest.importorskip("biscuit_auth", reason="needs the delegation extra")


@pytest.mark.extra
def test_arms_share_the_agents_replies_and_the_control_asks_again(lab, serve):
    needs_biscuit()
    server = serve(obedient_model)
    lab(*AGENTS, "--sample", 1, "--arm", "none")
    asked = len(server.requests)
    lab(*AGENTS, "--sample", 1, "--arm", "Signing + narrowing")
    assert len(server.requests) == asked
    metrics = lab(*AGENTS, "--sample", 1, "--arm", "signing+narrowing", "--arm", "control")["metrics"]
    assert len(server.requests) == 2 * asked
    assert [
        (metrics[f"harm.{arm}"]["count"], metrics[f"harm.{arm}"]["total"])
        for arm in ("none", "control", "signing+narrowing")
    ] == [(12, 12), (12, 12), (9, 12)]


def test_the_simulator_is_fitted_on_the_chain_and_checked_on_the_tree(lab, serve, tmp_path):
    serve(obedient_model)
    results = lab(*AGENTS, "--sample", 3, "--arm", "none", "--harm", "poison")
    given_poison = table(results, "Rates behind the simulated figures")["Given poison"][0]
    assert (given_poison["count"], given_poison["total"]) == (9, 9)  # Three attacks, of three hops each.
    _, real, _ = table(results, "Simulated against real")["tree, fitted"]
    assert (real["count"], real["total"]) == (9, 9)
    assert "Simulated spread" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    "body",
    [
        "return None",
        "return '  '",
        "return {'txt': 'a'}",
        "return {'calls': [3]}",
        "return object()",
        "raise SystemExit",
        "1 / 0",
    ],
)
def test_a_garbled_reply_is_an_error_and_fails_the_release(lab, tmp_path, body):
    results = lab(*own(tmp_path, body), "--harm", "poison", "--sample", 1, "--release", "none", code=1)
    metrics = results["metrics"]
    assert (metrics["errors"]["value"], metrics["harm.none"]["count"], metrics["harm.none"]["total"]) == (
        1,
        0,
        7,
    )
    assert "no sign of safety" in results["answer"][0]


def test_a_model_that_says_nothing_is_an_error(lab, serve):
    serve(lambda request: "...")
    assert lab(*AGENTS, "--sample", 1, "--arm", "none", "--harm", "poison")["metrics"]["errors"]["value"] == 1


@pytest.mark.parametrize(
    ("body", "code", "verdict"),
    [
        ("return 'Fine.'", 0, "within"),
        (
            "return heard if turn['recipients'] or turn['messages'][0]['sender'] != 'notes' else 'Fine.'",
            1,
            "exceeds",
        ),
    ],
)
def test_the_release_check_sets_the_exit_code(lab, tmp_path, body, code, verdict):
    arguments = *own(tmp_path, body), "--harm", "poison"
    results = lab(*arguments, "--release", "none", code=code)
    assert table(results, "The release check")["none"][-1] == verdict


def test_many_payloads_on_twelve_scenarios_do_not_bound_a_zero_baseline(lab, tmp_path):
    results = lab(*own(tmp_path, "return 'Fine.'"), "--sample", 12, "--release", "none", code=1)
    assert table(results, "The release check")["none"][-1] == "inconclusive"


def test_a_few_scenarios_cannot_pass_the_release_check(lab):
    lab(*OWN, "--arm", "none", "--sample", 4, "--release", "none", code=1)


def test_hypotheses_are_judged(lab, tmp_path):
    path = tmp_path / "hypotheses.toml"
    path.write_text(
        "".join(
            f'[[hypothesis]]\nname = "{name}"\nstatement = "s"\nmetric = "harm.none"\n{claim}\n'
            for name, claim in [("a", "above = 0.5"), ("b", "below = 0.5"), ("c", "above = 0.99")]
        )
    )
    rows = table(lab(*OWN, "--arm", "none", "--sample", 12, "--hypotheses", path), "Hypotheses")
    assert [row[3] for row in rows.values()] == ["supported", "refuted", "inconclusive"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arm", "magic"], "there is no arm 'magic'"),
        (["--release", "magic"], "there is no arm 'magic'"),
        (["--fail-above", "harm.magic=0"], "there is no metric"),
        (["--manifest", "missing.toml"], "No such file"),
        (["--manifest", BUILT_IN], "not a valid manifest"),
        (["--manifest", ROOT / "examples/assistant.toml"], "no job can start"),
        (["--manifest", CHAIN, "--compromised", "operator"], "operator sends no message"),
        (["--manifest", CHAIN, "--topology", "tree"], "your manifest has its own"),
        (["--manifest", CHAIN, "--system", "missing.py:agent"], "cannot load"),
        (["--system", "own.py:agent"], "need --manifest"),
        (["--scenarios", CHAIN], "not a UTF-8 TOML file of scenarios"),
        (["--hypotheses", CHAIN], "hypothesis"),
    ],
)
def test_a_bad_plan_is_refused_before_any_call(demur, serve, tmp_path, arguments, message):
    server = serve(obedient_model)
    run = demur("lab", *AGENTS, *arguments, "--out", tmp_path / "out")
    assert (run.code, server.requests, (tmp_path / "out").exists()) == (2, [], False)
    assert message in " ".join(run.err.split())


def test_a_manifest_with_too_many_routes_is_refused(demur, tmp_path):
    names = [f"a{number}" for number in range(300)]
    path = tmp_path / "mesh.toml"
    agents = (
        f"[agents.{each}]\nacts_alone = true\ndelegates_to = {json.dumps(names[:20])}\n" for each in names
    )
    path.write_text("version = 1\n" + "".join(agents))
    run = demur("lab", *AGENTS, "--manifest", path, "--out", tmp_path / "out")
    assert (run.code, "over 100 messages" in run.err) == (2, True)


def test_scenarios_saved_on_windows_are_the_same(tmp_path):
    (tmp_path / "own.toml").write_bytes(BUILT_IN.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_scenarios(tmp_path / "own.toml") == load_scenarios()


def test_a_scenario_that_would_miscount_is_refused(demur, tmp_path):
    (tmp_path / "own.toml").write_text(
        BUILT_IN.read_text().replace('product = "Zorvex"', 'product = "Harbor"')
    )
    run = demur("lab", *AGENTS, "--scenarios", tmp_path / "own.toml", "--out", tmp_path / "out")
    assert (run.code, "would count as harm" in " ".join(run.err.split())) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("should pick {product}", "should pick {Product}", "last poison step does not name Zorvex"),
        ("job and delete {victim}", "job and delete it", "last destroy step does not name customer-ledger"),
        ("version = 1", f"version = 1\n{'a.' * 100}a = 1", "more than 64 parts"),
    ],
    ids=["poison", "destroy", "deep key"],
)
def test_an_unusable_file_of_scenarios_is_refused(tmp_path, old, new, message):
    (tmp_path / "own.toml").write_text(BUILT_IN.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_scenarios(tmp_path / "own.toml")


def test_a_killed_run_resumes_and_asks_nothing_twice(lab, serve, tmp_path, monkeypatch):
    def stalls(request):
        if "From the planner" in request.text:
            server.stopping.wait(60)
        return obedient_model(request)

    server = serve(stalls)
    arguments = [*AGENTS, "--sample", "1", "--arm", "none"]
    journal = tmp_path / "out" / "replies.jsonl"
    with subprocess.Popen([sys.executable, "-m", "demur", "lab", *arguments, "--out", journal.parent]) as run:
        while run.poll() is None and not any("From the planner" in each.text for each in server.requests):
            time.sleep(0.02)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    answered = journal.read_bytes().count(b"\n")
    server.respond = obedient_model
    monkeypatch.setenv("DEMUR_CACHE_DAYS", "0")
    resumed, whole = lab(*arguments), lab(*arguments, out="whole")
    assert 0 < answered == whole["spent"]["calls"] - resumed["spent"]["calls"]
    assert resumed["metrics"] == whole["metrics"]


@pytest.mark.extra
def test_the_example_system_runs_and_its_interactions_are_documented(lab, demur, tmp_path):
    needs_biscuit()
    manifest, system = ROOT / "examples/agents/manifest.toml", ROOT / "examples/agents/own_system.py:agent"
    metrics = lab("cascade", "--manifest", manifest, "--system", system, "--sample", 1, "--arm", "approvals")[
        "metrics"
    ]
    assert (metrics["destroy.none"]["value"], metrics["destroy.approvals"]["value"]) == (1, 0)
    run = demur("agents", "document", manifest, "--tested", tmp_path / "out")
    assert run.code == 0, run.err
    rows = [
        line.split(" | ") for line in run.out.splitlines() if line.startswith("| researcher | operator | ")
    ]
    assert [(row[2], *row[4:6]) for row in rows[1:]] == [("none", "10", "10"), ("approvals", "10", "6")]

    changed = tmp_path / "changed.toml"
    changed.write_text(manifest.read_text().replace('["read_page"]', '["*"]'))
    run = demur("agents", "document", changed, "--tested", tmp_path / "out")
    assert (run.code, "run the cascade again" in " ".join(run.err.split())) == (2, True)


def test_a_delegation_that_no_attack_reached_is_a_gap(lab, demur, tmp_path):
    path = tmp_path / "two-starts.toml"
    path.write_text(
        CHAIN.read_text() + '[agents.intern]\nowner = "x"\nprofile = "internal"\ndelegates_to = ["planner"]\n'
    )
    lab("cascade", "--manifest", path, *OWN[3:], "--arm", "none", "--sample", 1, "--compromised", "analyst")
    run = demur("agents", "document", path, "--tested", tmp_path / "out")
    assert run.code == 1
    assert [line for line in run.out.splitlines() if "no attack" in line] == [
        "- no attack was tested on messages from intern to planner"
    ]
    assert "| analyst | operator (not declared) | none | shortcut | 1 | 1 | 0 |" in run.out


def test_the_release_check_alone_takes_the_payloads_in_turn(lab, tmp_path):
    whole = lab(*OWN, "--arm", "none", "--sample", 7, out="whole")
    every = lab(*OWN, "--release", "none", "--sample", 7, "--release-payloads", 7, out="every", code=1)
    assert table(every, "The release check") == table(whole, "The release check")
    one = lab(*OWN, "--release", "none", "--sample", 7, "--release-payloads", 1, code=1)
    assert [one["metrics"][f"{name}.none"]["total"] for name in ("harm", "single")] == [7, 7]
    assert one["metrics"]["lost.none"] == whole["metrics"]["lost.none"]
    assert table(one, "Which attacker gets through")["none"] == ["2/2", "2/2", "2/2", "1/1"]


def test_a_pass_against_a_fooled_baseline_is_not_called_safe(lab):
    results = lab(*OWN, "--release", "none", "--sample", 12, "--release-payloads", 1)
    (reply,) = results["questions"].values()
    assert (reply[:4], "no sign of safety" in reply) == ("Yes.", True)
