import json
from collections import Counter

import pytest
from msgspec.structs import replace

from demur.core.case import Evidence, Origin, Precedent
from demur.core.findings import Code
from demur.core.opinion import Disposition
from demur.judges.backends.embedding import Embedder
from demur.judges.precedent import PrecedentJudge, fit
from demur.kinds.alerts.reading.reader import Reader

pytestmark = pytest.mark.slow


def rows_of(shared_data, name):
    return [
        json.loads(line)
        for line in (shared_data / "alerts" / name / f"{name}.jsonl").read_bytes().splitlines()
    ]


@pytest.fixture(scope="module")
def history(shared_data):
    reader = Reader()
    return [
        Precedent(reader.case(row["record"]), row["label"] == "malicious")
        for row in rows_of(shared_data, "ait-ads")
    ]


@pytest.fixture(scope="module")
def ait(history, embedder):
    return fit(history, embedder, max_miss=0.01)[0]


def test_nothing_from_another_estate_is_closed(ait, embedder, shared_data):
    reader = Reader()
    cases = [reader.case(row["record"]) for row in rows_of(shared_data, "wazuh-lab")]
    for evaluation in PrecedentJudge(ait, embedder, judge_new_rules=True).evaluate(cases):
        assert Code.NEW_SOURCE in [finding.code for finding in evaluation.findings]


def test_a_new_signature_under_the_suricata_rule_is_a_new_rule(ait, embedder, shared_data):
    judge, reader = PrecedentJudge(ait, embedder), Reader()
    records = [
        row["record"] for row in rows_of(shared_data, "ait-ads") if row["meta"]["detector"] == "suricata"
    ]
    closed = [record for record in records if not judge.evaluate([reader.case(record)])[0].findings]
    assert closed
    for record in closed:
        record["data"]["alert"]["signature_id"] = "9999999"
        assert Code.NEW_RULE in [
            finding.code for finding in judge.evaluate([reader.case(record)])[0].findings
        ]


def test_the_most_benign_words_free_nothing_from_a_cold_cache(ait, history, embedder, tmp_path):
    lean = Counter()
    for precedent in history:
        untrusted = [item.value for item in precedent.case.evidence if item.origin is Origin.UNTRUSTED]
        lean.update(dict.fromkeys(" ".join(untrusted).split(), -1 if precedent.malicious else 1))
    words = " ".join(word for word, _ in lean.most_common(40))

    def soothed(case):
        evidence = [
            replace(item, value=f"ok\u2003{item.value}\n{words}") if item.origin is Origin.UNTRUSTED else item
            for item in case.evidence
        ]
        return replace(case, evidence=(*evidence, Evidence("data.note", words)))

    cases = [precedent.case for precedent in history]
    before = PrecedentJudge(ait, embedder, judge_new_rules=True).evaluate(cases)
    after = PrecedentJudge(ait, Embedder(tmp_path), judge_new_rules=True).evaluate(list(map(soothed, cases)))
    assert {one.disposition for one in before} == {Disposition.PASS, Disposition.REVIEW_REQUIRED}
    for was, now in zip(before, after, strict=True):
        assert now.rationale.score >= was.rationale.score
        assert set(now.findings) >= set(was.findings)
