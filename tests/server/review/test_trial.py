from datetime import UTC, datetime

from demur.core.case import Case, Evidence
from demur.server.learning import trial
from demur.server.learning.training_data import TrainingExample


def lesson(name, text, malicious, weight=1.0, missed=False):
    case = Case(id=name, evidence=(Evidence("log", text), Evidence("id", name, volatile=True)))
    return TrainingExample(name, case, malicious, datetime.now(UTC), weight, missed)


def closing(*names):
    return lambda cases: [case.id in names for case in cases]


def test_the_latest_are_set_aside_with_their_near_duplicates():
    words = [first + second for first in "bcdfgh" for second in ("ake", "ill", "ump", "ord", "est")]
    lessons = [lesson(word, word, number % 2 == 0) for number, word in enumerate(words)]
    lessons.append(lesson("repeat", words[0], True))
    aside = {each.assessment_id for each in trial.held_out(lessons)}
    assert {"repeat", words[0], words[-1], words[-2]} <= aside
    assert aside.isdisjoint(words[1:18])


def test_one_scan_is_never_both_learned_and_tested():
    scan = [lesson(str(number), "probe", True) for number in range(40)]
    assert trial.held_out(scan) == []
    assert trial.too_few([]).startswith("0 malicious and 0 benign")


TESTED = [
    lesson("audited", "a", False, weight=50),
    lesson("held", "b", False),
    lesson("held too", "c", False),
    lesson("attack", "d", True),
    lesson("miss", "e", True, missed=True),
]


def concerns(current, candidate):
    comparison = trial.Comparison(trial.score(current, TESTED), trial.score(candidate, TESTED))
    return " ".join(trial.ways_worse(comparison, trial.misses(current, candidate, TESTED)))


def test_what_counts_as_worse():
    assert not concerns(closing("audited"), closing("audited", "held"))
    assert "closes none of the 3 benign" in concerns(closing(), closing())
    assert "misses more" in concerns(closing("audited"), closing("audited", "held", "attack"))
    assert "close 1 confirmed miss" in concerns(closing("attack"), closing("miss"))
    # It closes more of the verdicts, but the one that it loses stands for fifty alerts.
    assert "saves less work" in concerns(closing("audited"), closing("held", "held too"))
    assert not concerns(closing("audited", "held", "miss"), closing("audited"))
