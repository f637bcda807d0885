"""Whether a text names a value."""

import re

_SCHEME = re.compile(r"^https?://")
_JOINS = "._-@/+:%?=&"
_WORD = re.compile(rf"[^\W_]++(?:[{re.escape(_JOINS)}][^\W_]++)*+")
_CONTINUES = re.compile(rf"[{re.escape(_JOINS)}~]*+[^\W_]")
_APOSTROPHE = re.compile(r"[^\W_]'")
_REACH = 8


def names(text: str, value: str) -> bool:
    """Whether a `plain` value stands whole in `searchable` text: `a@b.com` does not name `a@b.co`, nor 100 10."""
    at = text.find(value) if value else -1
    for _ in range(100):
        if at < 0:
            return False
        end = at + len(value)
        before, after = text[max(0, at - _REACH) : at], text[end : end + _REACH]
        # `kim's` names `kim`, but `o'neil` does not name `neil`.
        if not (_CONTINUES.match(before[::-1]) or _CONTINUES.match(after) or _APOSTROPHE.match(before[-2:])):
            return True
        at = text.find(value, at + 1)
    return False


def words(text: str) -> set[str]:
    """A text that names a value has all of that value's words, so they can index it."""
    return set(_WORD.findall(text))


def plain(value: str) -> str:
    value = _SCHEME.sub("", lower(value))
    return value.removesuffix("/") if "." in value else value


def searchable(text: str) -> str:
    return lower(text).replace("https://", " ").replace("http://", " ")


def lower(text: str) -> str:
    # Only ASCII case is ignored: Unicode folding would let look-alike names match.
    return text.encode(errors="backslashreplace").lower().decode()
