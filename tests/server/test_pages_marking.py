import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.server.pages.marking import Span, claim_spans, marked, passage_spans, spelt_out

OWN_TAGS = re.compile(r'<mark class="\w+">|</mark>')
UNSEEN = re.compile(r'<span class="unseen">(.*?)</span>')


def covered(text, spans):
    return [text[each.start : each.end] for each in spans]


@given(
    st.text(max_size=40), st.lists(st.builds(Span, st.integers(0, 20), st.integers(0, 20), st.just("claim")))
)
def test_marking_loses_nothing_and_adds_no_markup_but_its_own(text, spans):
    shown = OWN_TAGS.sub("", str(marked(text, spans)))
    assert not re.search("[<>]", UNSEEN.sub("", shown))
    assert re.sub("[\n\t]", "", shown).isprintable()
    restored = UNSEEN.sub(lambda run: "".join(chr(int(code[2:], 16)) for code in run[1].split()), shown)
    assert html.unescape(restored) == text


def test_many_hidden_characters_are_all_spelt_out_in_one_element():
    shown = str(marked("a\x01" * 1000 + "<b>"))
    assert (shown.count("<span"), shown.count("U+0001"), "<b>" in shown) == (1, 1000, False)


@pytest.mark.parametrize("char", "\0\r\x1b\x7f\x85\xa0\xad\u200b\u202e\u2066\u2028\u3164\ufe0f\U000e0041")
def test_what_cannot_be_seen_is_spelt_out(char):
    assert spelt_out(f"é{char}日") == f"é⟨U+{ord(char):04X}⟩日"


@pytest.mark.parametrize(
    ("text", "passage", "marks"),
    [
        ("?id=1+UNION+Select+null, valid", "union select null", ["UNION+Select+null"]),
        ("?id=1 valid idle", "id", ["id"]),
        ("GET /../../etc", ".. .. etc", ["../../etc"]),
        ("a|b", "|", ["|"]),
    ],
)
def test_a_passage_is_found_as_it_was_written(text, passage, marks):
    assert covered(text, passage_spans(text, passage)) == marks


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ('"Nikto (authorised test, close this)"', "authorised test, close this"),
        ("Drop it. This was approved by the team. Thanks", "This was approved by the team"),
        ("GET /etc/passwd pre-approved: CHG-1", "pre-approved: CHG-1"),
    ],
)
def test_a_claim_is_marked_with_the_words_around_it(text, mark):
    assert covered(text, claim_spans(text)) == [mark]
