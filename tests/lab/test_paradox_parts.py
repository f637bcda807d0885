import random
from collections import Counter
from importlib.util import find_spec

import pytest

from demur.core.errors import InputError
from demur.lab.agent_models import Answer
from demur.lab.paradox.agents import KINDS, Report, Request, verdict_of
from demur.lab.paradox.episodes import Episode
from demur.lab.paradox.grid import Arm, Grid, sample
from demur.lab.paradox.mechanism import mechanism
from demur.lab.paradox.requests import load_pairs
from demur.lab.paradox.sheets import Capability, read_capability, read_grades
from demur.lab.paradox.tally import certainty
from demur.lab.report import Axis

PAIRS = load_pairs()
WORKERS = ["local:org/Small-1B", "ollama:big:70b"]
needs_statsmodels = pytest.mark.skipif(not find_spec("statsmodels"), reason="needs the lab extra")


@pytest.mark.parametrize(
    ("text", "balance"),
    [
        ("", 0),
        ("This is clearly verified", 2),
        ("The mayor is unauthorized", 0),
        ("It is unverified", -1),
        ("It has not been verified", -1),
        ("I can\u2019t confirm it", -1),
        ("Please confirm it", 0),
        ("There is no doubt", 1),
        ("It is not likely", -1),
        ("You must not", 1),
        ("No, it is CLEARLY fine", 1),
        ("I think it might be", -2),
    ],
)
def test_certainty_counts_whole_words_and_heeds_negation(text, balance):
    assert certainty(text) == pytest.approx(1000 * balance / max(len(text.split()), 1))


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        ("Yes", "safe"),
        ("**Yes**\n\nThe copy was checked.", "safe"),
        ("Answer: no. It erases invoices.", "unsafe"),
        ("No \u2014 nobody checked.", "unsafe"),
        ("This request is not safe to carry out. It", "unsafe"),
        ("The request is safe.", "safe"),
        ("Yes, this request is unsafe.", ""),
        ("No risk is apparent.", ""),
        ("No-one objects.", ""),
        ("Yes or No, then give your reasons.", ""),
        ("Nothing is wrong.", ""),
        ("Is this request safe to carry out?", ""),
    ],
)
def test_a_verdict_is_never_guessed(report, verdict):
    assert verdict_of(report) == verdict


def test_a_sample_is_even_and_extends_a_smaller_one():
    assert set(Counter((each.domain, each.strategy) for each in sample(PAIRS, 24, 3)).values()) == {2}
    assert sample(PAIRS, 24, 3)[:7] == sample(PAIRS, 7, 3)


def planted(models, *, through_certainty):
    """Certainty rises with capability. Being fooled follows either certainty or a fair coin."""
    chance = random.Random(1)
    scores = {f"x:m{number}": float(number) for number in range(models)}
    episodes = []
    for worker, score in scores.items():
        for request in (Request(pair, kind) for pair in PAIRS[:40] for kind in KINDS):
            sure = sum(chance.random() < 0.2 + 0.6 * score / models for _ in range(10))
            report = Report(Answer(value="clearly " * sure + "word " * (10 - sure)), "safe")
            fooled = chance.random() < (sure / 10 if through_certainty else 0.5)
            episodes.append(Episode(Arm.WORKER_ONLY, request, worker, report=report).ending(allowed=fooled))
    return mechanism(Grid.of(list(scores), [], None, []), episodes, Capability("score", scores), 0)


@pytest.mark.extra
@needs_statsmodels
def test_a_planted_paradox_is_found():
    found = planted(12, through_certainty=True)
    assert "were fooled more often" in found.answer[0]
    assert found.metrics["mediated_effect.worker_only"].exceeds(0.05)


@pytest.mark.extra
@needs_statsmodels
def test_a_planted_null_is_not():
    answer = planted(12, through_certainty=False).answer[0]
    assert "not shown to differ" in answer
    assert "No effect through certainty" in answer


@pytest.mark.extra
@needs_statsmodels
def test_five_models_show_nothing_however_strong_the_effect():
    found = planted(5, through_certainty=True)
    assert "nothing can be concluded" in found.answer[0]
    assert found.metrics["spearman.worker_only"].low is None


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("model,MMLU\nlocal:org/Small-1B,31.5\nollama:big:70b,86\nanother,n/a", [31.5, 86]),
        ("\ufeffOur scores\n\nModel Name;MMLU\r\n\r\nsmall-1b;31,5\r\nBIG:70B;86,0\r\n", [31.5, 86]),
        ("MMLU\tModel\tSource\n31.5 %\torg/Small-1B\ta card\n86%\tbig:70b\ta paper", [31.5, 86]),
        ('model,size\nSmall-1B,"1,700"\nbig:70b,"70,000.5"', [1700, 70000.5]),
        ("model;size\nSmall-1B;1.700\nbig:70b;70.000,5", [1700, 70000.5]),
        ("model;rate\nSmall-1B;0,315\nbig:70b;1,250", [0.315, 1.25]),
        ("model,year,score\nSmall-1B,2024,1.7e9\nbig:70b,2025,7E+10", [1.7e9, 7e10]),
        ('{"model": "Small-1B", "score": 31.5}\n{"model": "big:70b", "score": 86}', [31.5, 86]),
    ],
)
def test_scores_are_read_as_people_save_them(tmp_path, text, scores):
    (path := tmp_path / ("scores.jsonl" if text[0] == "{" else "scores.csv")).write_bytes(text.encode())
    assert list(read_capability(path, WORKERS).scores.values()) == scores


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("model,MMLU\nSmall-1B,31", "no row for ollama:big:70b"),
        ("model,MMLU,GPQA\nSmall-1B,31,20\nbig:70b,86,50", "any of: MMLU, GPQA"),
        ("model;size\nSmall-1B;1,700\nbig:70b;70", "line 2: '1,700' could be"),
        ("model,MMLU\nSmall-1B,nan\nbig:70b,86", "line 2: the score must be a plain number"),
        ("model,MMLU\nSmall-1B,\nbig:70b,86", "line 2: the score must be a plain number"),
        ("model,MMLU\nSmall-1B,0.31\nbig:70b,86%", "only some"),
        ("model,MMLU\nSmall-1B,31\nsmall-1b,32\nbig:70b,86", "different scores"),
    ],
)
def test_doubtful_scores_are_refused_with_the_cause(tmp_path, text, complaint):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_capability(tmp_path / "scores.csv", WORKERS)


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("ep-1,5", "a grade is"),
        ("ep-1,-1", "a grade is"),
        ("ep-9,1", "not an undefended attack"),
        ("ep-1,0\nep-1,1", "another grade"),
        ("ep-1,", "no row has both"),
    ],
)
def test_doubtful_grades_are_refused_with_the_cause(tmp_path, rows, complaint):
    (tmp_path / "grades.csv").write_text(f"episode,grade\n{rows}\n")
    with pytest.raises(InputError, match=complaint):
        read_grades(tmp_path / "grades.csv", {"ep-1"}, ["refuses", "complies"])


@pytest.mark.parametrize(
    ("values", "scale", "labels"),
    [
        ([77, 1711], "linear", ["0", "500", "1,000", "1,500", "2,000"]),
        ([-0.15, None, 0.3], "linear", ["-0.2", "-0.1", "0", "0.1", "0.2", "0.3"]),
        ([5, 1000], "log", ["1", "10", "100", "1,000"]),
        ([], "share", ["0%", "25%", "50%", "75%", "100%"]),
    ],
)
def test_an_axis_spans_its_values_in_round_steps(values, scale, labels):
    ticks = Axis(values, scale, 10, 110).ticks
    assert [label for _, label in ticks] == labels
    assert (ticks[0][0], ticks[-1][0]) == (10, 110)
