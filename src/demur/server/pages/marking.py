"""Evidence as HTML: the passages that mattered are marked, and no character can hide or reorder another."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from markupsafe import Markup, escape

_UNUSUAL = re.compile(r"[^\x20-\x7e\n\t]+")
# Python calls these printable, but they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_CONTROLLING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_APPROVAL = re.compile(
    r"approv|autori[sz]|authori[sz](?:ed|ation)|sanction|signed.off|genehmig", re.IGNORECASE
)
_WORDS_BEFORE = re.compile(r"[\w-]*(?: [^\W\d]+(?![\w/.])){0,2}")  # Read backward.
_WORDS_AFTER = re.compile(r"\w*(?:[,:]? [\w#-]+){0,7}")
_REACH = 100
_MOST_MARKS = 50
"""Of one passage in one value."""
_MOST_FRAMED = 40
"""Of hidden characters in one value. A browser takes minutes to lay out a hundred thousand frames."""


class Span(NamedTuple):
    start: int
    end: int
    style: str


def spelt_out(text: str) -> str:
    return _spell(text, "⟨{}⟩".format)


def as_typed(text: str) -> Markup:
    """A colleague's own words, in any script. Only what would control a terminal or reorder text is spelt out."""
    return escape(_CONTROLLING.sub(lambda found: spelt_out(found[0]), text))


def marked(text: str, spans: Sequence[Span] = ()) -> Markup:
    html, reached = [], 0
    for start, end, style in sorted(spans):
        if end > (start := max(start, reached)):
            html += [_html(text[reached:start]), f'<mark class="{style}">{_html(text[start:end])}</mark>']
            reached = end
    return Markup("".join([*html, _html(text[reached:])]))  # noqa: S704 - each part is escaped


def passage_spans(text: str, passage: str) -> list[Span]:
    """The judge names a passage by its tokens, having dropped the case, numbers and punctuation between."""
    tokens = r"[\W\d_]{0,24}?".join(map(re.escape, passage.split()))
    whole = r"(?<![^\W\d_])" * passage[:1].isalpha() + tokens + r"(?![^\W\d_])" * passage[-1:].isalpha()
    found = islice(re.finditer(whole, text, re.IGNORECASE), _MOST_MARKS)
    return [Span(*each.span(), "suspicious") for each in found]


def claim_spans(text: str) -> list[Span]:
    """The gate records which value claims approval, but not where. These are the words around its mention."""
    spans = []
    for word in islice(_APPROVAL.finditer(text), _MOST_MARKS):
        at = word.start()
        before, after = text[max(0, at - _REACH) : at][::-1], text[at : at + _REACH]
        spans.append(Span(at - _extent(_WORDS_BEFORE, before), at + _extent(_WORDS_AFTER, after), "claim"))
    return spans


def _extent(words: re.Pattern[str], text: str) -> int:
    return found.end() if (found := words.match(text)) else 0


def _html(text: str) -> str:
    hidden = [char for char in set(text) if char not in "\n\t" and _is_hidden(char)]
    if hidden and len(text) - len(text.translate(dict.fromkeys(map(ord, hidden)))) > _MOST_FRAMED:
        plain = text.translate({ord(char): f"<U+{ord(char):04X}>" for char in hidden})
        return f'<span class="unseen crowded">{escape(plain)}</span>'
    return _spell(str(escape(text)), '<span class="unseen">{}</span>'.format)


def _spell(text: str, frame: Callable[[str], str]) -> str:
    def run(match: re.Match[str]) -> str:
        return "".join(
            frame(" ".join(f"U+{ord(char):04X}" for char in chars)) if hidden else "".join(chars)
            for hidden, chars in groupby(match[0], _is_hidden)
        )

    return _UNUSUAL.sub(run, text)


def _is_hidden(char: str) -> bool:
    return not char.isprintable() or bool(_BLANK.match(char))
