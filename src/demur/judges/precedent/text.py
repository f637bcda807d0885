"""Untrusted text as tokens.

Each white-space-separated chunk is read with no look at its neighbours, so text put before or after a
value adds tokens and never changes one that was there.
"""

import re

from demur.core.memo import Memo

ADDRESS = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}")

_LONGEST_WORD = 32
_BLOB = "blob"
# An address, a run of letters and digits, `..`, the dash of a flag, or a symbol that is no mere separator.
_TOKEN = re.compile(ADDRESS.pattern + r"""|[^\W_]+|\.\.|^-|[^\w\\/"'.:,=()\[\]{}+-]""")
# Spellings that a server or shell undoes, and that nothing honest uses: `p%61sswd`, `sh""adow`, `who^ami`.
_ENCODED_LETTER = re.compile(r"%(?:[46][1-9a-f]|[57][0-9a])", re.IGNORECASE)
_WORD_SPLITTER = re.compile(r"""(?<=[A-Za-z])(?:""|''|\^)+(?=[A-Za-z])""")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_HEX_ID = re.compile(r"(?:0x)?(?=.*\d)[0-9a-f]+")
_GROUPED_HEX = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{2,4}(::?[0-9a-f]{1,4}){3,7}")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{12,}")
_SPOKEN = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{5,}")
_CALENDAR = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?|(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?"
)


def tokenised(text: str) -> str:
    """The tokens in order, joined by spaces."""
    return " ".join(filter(None, map(_chunks.__getitem__, text.split())))


def is_word(token: str) -> bool:
    return len(token) > 1 and token[0].isalpha()


def _read_chunk(chunk: str) -> str:
    """Numbers, hexadecimal and random ids, and calendar names are dropped: they do little but date a case."""
    tokens = []
    chunk = _WORD_SPLITTER.sub("", _ENCODED_LETTER.sub(lambda code: chr(int(code[0][1:], 16)), chunk))
    for run in _TOKEN.findall(_GROUPED_HEX.sub("0", _BASE64.sub(_mask_random, chunk).lower())):
        if _HEX_ID.fullmatch(run):
            continue
        if len(run) > _LONGEST_WORD:
            tokens.append(_BLOB)
        elif len(run) == 1 or "." in run:
            tokens.append(run)
        else:
            tokens += [word for word in _LETTERS.findall(run) if not _CALENDAR.fullmatch(word)]
    return " ".join(tokens)


def _mask_random(match: re.Match[str]) -> str:
    """Mixed case with little in it that reads as words: a session id or, if long, something encoded."""
    run = match[0]
    if run in (run.lower(), run.upper()) or 2 * sum(map(len, _SPOKEN.findall(run))) > len(run):
        return run
    return _BLOB if len(run) > _LONGEST_WORD else "0"


_chunks = Memo(_read_chunk, lambda chunk: len(chunk) + 100, budget=8_000_000)
