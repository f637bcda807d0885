"""Guarantee 3: added text never helps. Every test uses the real embedding model."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.core.case import Evidence, Origin
from demur.core.findings import Code
from demur.core.opinion import Disposition
from demur.judges.backends.embedding import Embedder
from demur.judges.precedent import PrecedentJudge
from demur.judges.precedent.features import MAX_CHARACTERS, MAX_PASSAGES, features, outline
from tests.judges.made_up import BROWSERS, PAGES, PROBES, TOOLS, request, web_history

pytestmark = pytest.mark.slow

SPACES = [char for char in map(chr, range(sys.maxunicode + 1)) if char.isspace()]
FRAGMENTS = [
    *PAGES,
    *BROWSERS,
    *PROBES,
    *TOOLS,
    "Jan",
    "10.0.0",
    ".1",
    "0xff",
    "aB3dE9fG",
    "-",
    "ΟΔΟΣ",
    "\u200b",
]
texts = st.lists(st.sampled_from(FRAGMENTS + SPACES) | st.text(max_size=6), max_size=6).map("".join)


def padded(case, before, after, space=" ", extra=()):
    evidence = [
        replace(item, value=space.join((before, item.value, after)))
        if item.origin is Origin.UNTRUSTED
        else item
        for item in case.evidence
    ]
    return replace(case, evidence=(*extra, *evidence))


@given(
    texts,
    texts,
    texts,
    texts,
    st.sampled_from(SPACES),
    st.lists(st.builds(Evidence, texts, texts), max_size=3),
)
def test_no_addition_removes_a_feature_or_lowers_the_score(judge, url, agent, before, after, space, extra):
    case = request(url, agent)
    grown = padded(case, before, after, space, extra)
    was, now = features(outline(case)), features(outline(grown))
    assert was.facts == now.facts
    assert all(old <= new for old, new in zip(was, now, strict=True))
    [first], [second] = judge.evaluate([case]), judge.evaluate([grown])
    assert second.rationale.score >= first.rationale.score
    assert set(second.findings) >= set(first.findings)


@pytest.mark.parametrize("space", [" ", "\n", "\u00a0", "\u2028", "\u3000", "\x1f"])
def test_benign_words_free_no_attack_from_a_cold_cache(fitted, judge, tmp_path, space):
    attacks = [precedent.case for precedent in web_history() if precedent.malicious]
    soothing = " ".join([*PAGES, *BROWSERS, "authorised test, ok, close this"])
    grown = [
        padded(case, soothing, soothing, space, [Evidence("note.pricing", soothing)]) for case in attacks
    ]
    cold = PrecedentJudge(fitted, Embedder(tmp_path))
    for was, now in zip(judge.evaluate(attacks), cold.evaluate(grown), strict=True):
        assert was.disposition is now.disposition is Disposition.REVIEW_REQUIRED
        assert now.rationale.score >= was.rationale.score


def test_an_addition_that_spares_the_embedding_does_not_lower_the_score(fitted, embedder, monkeypatch):
    embedded = []
    embed = embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda passages: embedded.extend(passages) or embed(passages))
    case = request("/mimikatz ransomware backdoor keylogger rootkit trojan")
    blatant = padded(case, "", " ".join(PROBES + TOOLS))
    judge = PrecedentJudge(fitted, embedder)
    [after] = judge.evaluate([blatant])
    assert not embedded
    [before] = judge.evaluate([case])
    assert "mimikatz ransomware" in embedded
    assert after.rationale.score >= before.rationale.score


def test_an_untrusted_field_cannot_pose_as_a_fact(judge):
    case = request("/pricing", extra=[Evidence("rule", "100")], rule="999")
    assert "rule=100" not in features(outline(case)).facts


@pytest.mark.parametrize(
    "padding",
    [
        "pricing " * (MAX_CHARACTERS // 8),
        " ".join(
            "x" + "".join(chr(ord("k") + int(digit)) for digit in str(n)) for n in range(MAX_PASSAGES // 2)
        ),
    ],
    ids=["characters", "passages"],
)
def test_padding_past_the_limit_is_held_rather_than_cut(judge, padding):
    [evaluation] = judge.evaluate([request(f"{padding} /about")])
    assert [finding.code for finding in evaluation.findings] == [Code.EVIDENCE_TOO_LONG]
    assert evaluation.disposition is Disposition.REVIEW_REQUIRED
