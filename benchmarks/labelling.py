"""How few keystrokes label the stream, what hides in the groups, and what a drafted policy closes."""

import json
import time
from collections import Counter
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryFile

from benchmarks.harness import HISTORY, STREAM, report
from demur.gate.policy import Policy
from demur.judges.pattern import pattern
from demur.kinds.alerts.labelling.draft import draft
from demur.kinds.alerts.labelling.groups import group
from demur.kinds.alerts.labelling.session import Session
from demur.kinds.alerts.labelling.survey import CLAIM_SUFFIX, Survey
from demur.kinds.alerts.labelling.verdicts import Verdicts
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.history import is_malicious

EXAMPLES = Path(__file__).parents[1] / "examples/history.jsonl"
DECISIONS = 50


def labelling(home):
    known = labelled(HISTORY)
    with TemporaryFile() as spool:
        started = time.perf_counter()
        survey = Survey(Reader().read(STREAM), spool)
        groups = group(survey.variants.values())
        report("read and group the stream", time.perf_counter() - started, "s")
    covered = list(accumulate(each.count for each in groups))
    report("decisions to cover 90%", 1 + sum(each < 0.9 * survey.total for each in covered), "", DECISIONS)
    report(f"  covered by {DECISIONS}", 100 * covered[DECISIONS - 1] / survey.total, "%")
    report("  labelled attacks in benign-majority groups", hidden_attacks(groups, known), "")
    examples = labelled(EXAMPLES)
    with TemporaryFile() as spool:
        groups = group(Survey((case for case, _ in examples), spool).variants.values())
    report("the same, in examples/history.jsonl", hidden_attacks(groups, examples), "")

    half = survey.total // 2
    for name, trained, tested in ("first", (0, half), (half, None)), ("second", (half, None), (0, half)):
        drafted = draft(answered(islice(Reader().read(STREAM), *trained), known, home / f"{name}.jsonl"))
        policy = Policy(drafted.text)
        started = time.perf_counter()
        closed = [bool(policy.rule_on(case).permitted_by) for case in islice(Reader().read(STREAM), *tested)]
        seconds = time.perf_counter() - started
        attacks = sum(bool(policy.rule_on(case).permitted_by) for case, malicious in known if malicious)
        report(f"draft from the {name} half: other half closed", 100 * sum(closed) / len(closed), "%")
        report("  labelled attacks closed", attacks, "")
        report("  rules", drafted.rules, "")
        report("  lines", drafted.text.count("\n"), "")
        report("  read and rule on one alert", 1e6 * seconds / len(closed), "microseconds")


def labelled(path):
    reader = Reader()
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [(reader.case(row["record"]), is_malicious(row["label"])) for row in rows]


def votes(groups, known):
    """For each group, how many of its labelled alerts are malicious (True) and benign (False)."""
    tallies = {each: Counter() for each in groups}
    owner = {variant.key.removesuffix(CLAIM_SUFFIX): each for each in groups for variant in each.variants}
    for case, malicious in known:
        if found := owner.get(pattern(case)):
            tallies[found][malicious] += 1
    return tallies


def hidden_attacks(groups, known):
    return sum(tally[True] for tally in votes(groups, known).values() if tally[False] >= tally[True])


def answered(cases, known, path):
    """The largest groups, each answered as most of its labelled alerts are, or skipped if it has none."""
    verdicts = Verdicts(path)
    with TemporaryFile() as spool:
        session = Session(Survey(cases, spool), verdicts)
        for tally in votes(list(session.queue)[:DECISIONS], known).values():
            if not tally or not session.label("malicious" if tally[True] > tally[False] else "benign"):
                session.skip()
    return verdicts.lines
