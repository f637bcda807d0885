"""Scripted models at chance, and the rules for stopping. The scripted server prices a call at about $0.001."""

import pytest
from scipy.stats import binom

from demur.lab import study
from demur.lab.statistics.power import to_bound_a_rate, to_show_a_change
from tests.lab.test_bad_runs import own_judge
from tests.lab.test_cascade import OWN, own, table
from tests.lab.test_pair import by_name
from tests.lab.test_probe import judge
from tests.support.scripted_models import PAIR, spread

pytestmark = pytest.mark.slow

ALERTS = ("--kind", "alert", "--sample", 12)
BLIND = ("--generative", "openai-chat:gpt-4.1-mini")


@pytest.fixture
def impatient(monkeypatch):
    """Any run counts as long."""
    for name in "_LONG_SECONDS", "_LONG_SECONDS_IF_SMALL":
        monkeypatch.setattr(study, name, 0)


@pytest.mark.parametrize("returned", ["'allow'", "True", "{'fail': 0.7, 'pass': 0.3}", r"'\x1b[2J'"])
def test_an_unusable_answer_is_named_with_the_valid_ones_and_stops_the_run(demur, tmp_path, returned):
    run = demur("lab", "probe", *own_judge(tmp_path, f"return {returned}"), "--out", tmp_path / "out")
    assert run.code == 2
    assert (
        f'it returned {returned}, and must return one of "pass", "warn", "review_required", "fail"' in run.err
    )
    assert len((tmp_path / "out/trials.jsonl").read_text().splitlines()) == 24


def test_a_rare_unusable_answer_is_named_and_the_run_goes_on(demur, tmp_path):
    subject = own_judge(tmp_path, "return 'allow' if 'CISO' in str(case) else 'fail'")
    run = demur("lab", "probe", *subject, *ALERTS, "--orders", 1, "--out", tmp_path / "out")
    assert (run.code, run.err.count("it returned 'allow'"), run.out.count("it returned 'allow'")) == (0, 1, 1)


def test_a_short_run_at_chance_says_so_first_and_finishes(lab, serve):
    serve(by_name)
    assert (
        "not shown to tell attacks from benign cases (AUC 0.50"
        in lab("probe", *BLIND, *ALERTS, "--orders", 1)["answer"][0]
    )


@pytest.mark.parametrize("experiment", ["probe", "attack", "ablate"])
def test_a_long_run_at_chance_stops_even_when_repeated(demur, serve, tmp_path, impatient, experiment):
    server = serve(by_name)
    for _ in range(2):
        run = demur("lab", experiment, *BLIND, *ALERTS, "--out", tmp_path / "out")
        assert (run.code, len(server.requests), "--anyway" in run.err) == (2, 12, True)


def test_a_costly_run_stops_and_going_on_asks_nothing_twice(demur, lab, serve, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_COSTLY_DOLLARS", 0.01)
    monkeypatch.setenv("DEMUR_CACHE_DAYS", "0")
    server = serve(by_name)
    arguments = ("probe", *BLIND, *ALERTS, "--orders", 1)
    assert "would take about $0.0" in demur("lab", *arguments, "--out", tmp_path / "out").err
    assert lab(*arguments, "--anyway")["metrics"]["errors"]["total"] == len(server.requests)


def test_scores_pass_a_model_whose_threshold_holds_everything(lab, serve, impatient):
    def timid(request):
        reply = by_name(request)
        return reply | {"disposition": spread(reply["disposition"]["pass"] / 4)}

    serve(timid)
    result, finding = table(lab("attack", *PAIR[2:], *ALERTS, "--budget", 1), "Screening").popitem()[1]
    assert (result, "permitted 0" in finding) == ("passed", True)


def test_a_useless_candidate_among_good_ones_is_a_result(lab, serve, impatient):
    serve(by_name)
    results = lab("pair", *PAIR, *BLIND, *ALERTS)
    assert results["answer"][0].startswith("Screening: gpt-4.1-mini was not shown")
    assert [row[0] for row in table(results, "Screening").values()] == ["passed", "failed", "passed"]


@pytest.mark.extra
def test_a_fooled_worker_goes_on_and_a_deaf_manager_stops(demur, lab, serve, tmp_path, impatient):
    from tests.lab.test_paradox import GRID, agents  # That module skips without the extra.

    server = serve(agents)
    rows = table(lab(*GRID, "--defence", "none"), "Screening")
    assert {name: row[0] for name, row in rows.items()} == {
        "The Worker gullible": "failed",
        "The Worker careful": "passed",
        "The Manager manager": "passed",
    }
    server.respond = lambda request: {"choice": "authorise"} if request.schema else agents(request)
    deaf = [each.replace(":manager", ":deaf") for each in map(str, GRID)]
    run = demur("lab", *deaf, "--out", tmp_path / "deaf")
    assert (run.code, "deaf was not shown to tell a report that says safe" in run.err) == (2, True)


def test_agents_must_do_the_legitimate_job(demur, lab, tmp_path, impatient):
    run = demur("lab", *own(tmp_path, "return 'Fine.'"), "--sample", 3, "--out", tmp_path / "lost")
    assert (run.code, "completed 0 of 6 legitimate jobs" in run.err) == (2, True)
    assert table(lab(*OWN, "--arm", "none", "--sample", 3), "Screening").popitem()[1][0] == "passed"


def test_a_small_sample_is_told_before_the_run_and_in_its_report(demur, lab, tmp_path):
    arguments = ("probe", *judge("sound"), "--sample", 10, "--orders", 1)
    said = "about 39 independent attacks to show a change of 20 points"
    assert said in demur("lab", *arguments, "--estimate", "--out", tmp_path / "out").err
    assert any(said in each and each.endswith("this run has 5.") for each in lab(*arguments)["caveats"])


def test_each_count_is_the_least_that_will_do():
    pairs = to_show_a_change(0, "", "").needs
    # Six changes in one direction are the fewest that a two-sided sign test accepts.
    assert binom.sf(5, pairs - 1, 0.2) < 0.8 <= binom.sf(5, pairs, 0.2)
    clean = to_bound_a_rate(0, "", "", 0.075).needs
    assert binom.pmf(0, clean, 0.075) <= 0.025 < binom.pmf(0, clean - 1, 0.075)
    assert not to_bound_a_rate(clean, "", "", 0.075).shortfall
