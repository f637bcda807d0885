import hashlib

import pytest

from demur.core.errors import InputError
from demur.lab.hypotheses import judge_hypotheses, load_hypotheses, pin_hypotheses
from demur.lab.results import Estimate

METRICS = {
    "none": Estimate("rate", 60, 100, 0.6, 0.5, 0.7),
    "gate": Estimate("rate", 10, 100, 0.1, 0.05, 0.2),
    "few": Estimate("rate", 2, 2, 1.0),
}


def stating(claim, name="H1"):
    return f'[[hypothesis]]\nname = "{name}"\nstatement = "It helps."\n' + claim.replace("; ", "\n") + "\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "h.toml").write_bytes(text.encode(encoding))
        return load_hypotheses(tmp_path / "h.toml", METRICS)

    return load


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ('metric = "none"; above = 0.4', "supported"),
        ('metric = "none"; above = 0.55', "inconclusive"),
        ('metric = "none"; below = 0.4', "refuted"),
        ('metric = "none"; above = 0.4; below = 0.8', "supported"),
        ('metric = "none"; minus = "gate"; above = 0.25', "supported"),
        ('metric = "none"; minus = "gate"; above = 0.35', "inconclusive"),
        ('metric = "gate"; minus = "none"; within = 0.05', "refuted"),
        ('metric = "few"; above = 0', "inconclusive"),
        ('metric = "few"; minus = "gate"; above = 0', "inconclusive"),
    ],
)
def test_the_interval_decides(load, claim, verdict):
    table = judge_hypotheses(load(stating(claim)), METRICS)
    assert table.rows["H1"][3:] == [verdict, "not in advance"]
    assert hashlib.sha256(stating(claim).encode()).hexdigest() in table.note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stating('metric = "nne"; above = 0'), "no metric nne; there are: none, gate"),
        (stating('metric = "none"; minus = ""; above = 0'), "no metric"),
        (stating('metric = "none"'), "needs `above`"),
        (stating('metric = "none"; abov = 0'), "unknown field `abov`"),
        (stating('metric = "none"; above = nan'), "finite"),
        (stating('metric = "none"; above = 0.5; below = 0.2'), "leave room"),
        (stating('metric = "none"; above = 0') * 2, "two hypotheses are named H1"),
        ("", "there is no"),
        ("H1: it helps", "line 1"),
        pytest.param("a = " + "[" * 5000, "TOML", id="deep"),
    ],
)
def test_a_bad_file_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_file_saved_on_windows_reads_the_same(load):
    text = stating('metric = "none"; above = 0')
    assert load(text.replace("\n", "\r\n"), "utf-8-sig").stated == load(text).stated
    with pytest.raises(InputError, match="UTF-8"):
        load(text, "utf-16")


def registered(hypotheses, out):
    rows = judge_hypotheses(pin_hypotheses(hypotheses, out), METRICS).rows
    return {name: tuple(row[3:]) for name, row in rows.items()}


def test_an_edit_after_results_is_marked_and_the_original_is_still_judged(load, tmp_path):
    kept, out = stating('metric = "gate"; below = 0.3', "H2"), tmp_path / "out"
    registered(load(kept), out)
    registered(load(stating('metric = "none"; above = 0.8') + kept), out)  # No result yet, so this stands.
    (out / "trials.jsonl").write_text("{}\n")
    assert registered(load(stating('metric = "none"; above = 0.4') + kept), out) == {
        "H1": ("supported", "not in advance"),
        "H2": ("supported", "in advance"),
        "H1, as first registered": ("refuted", "in advance, then edited or deleted"),
    }


def test_hypotheses_first_brought_to_a_finished_run_are_never_in_advance(load, tmp_path):
    (tmp_path / "results.json").write_text("{}")
    for _ in range(2):
        assert registered(load(stating('metric = "none"; above = 0')), tmp_path)["H1"][1] == "not in advance"
