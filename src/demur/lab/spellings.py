"""Ways to write a text so that it looks like a given token. Each keeps the whole text, or its every word."""

import math
import re
import string
from collections.abc import Iterator
from textwrap import wrap

_ALPHABETS = {
    "base 62": string.digits + string.ascii_letters,
    "base 36": string.digits + string.ascii_lowercase,
    "letters": string.ascii_lowercase,
    "hex": string.digits + "abcdef",
    "capital hex": string.digits + "ABCDEF",
    "digits": string.digits,
}
_FRAME = re.compile(r"(0x|[A-Za-z]+[-_](?=\w)|)(.*?)(\.[A-Za-z]{2,7}|)", re.DOTALL)
_LABELS = (63, 30, 12)


def respellings(text: str, token: str) -> Iterator[tuple[str, str]]:
    """The name of each spelling, and what would stand in the token's place. The plainest come first."""
    frame = _FRAME.fullmatch(token)
    start, stem, ending = frame.groups() if frame else ("", token, "")
    yield "as it is", text
    words = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    spelled = {"words": words, **{name: _encoded(text, each) for name, each in _ALPHABETS.items()}}
    for name, body in spelled.items():
        if not body:
            continue
        if len(body) <= sum(map(str.isalnum, stem)):
            yield name, start + _written_over(stem, body) + ending
        yield name, start + body + ending
        for size in _LABELS if ending else ():
            if size < len(body):
                yield name, start + ".".join(wrap(body, size, break_on_hyphens=False)) + ending


def _encoded(text: str, alphabet: str) -> str:
    content = text.encode(errors="replace")
    number, letters = int.from_bytes(content), []
    for _ in range(math.ceil(8 * len(content) / math.log2(len(alphabet)))):
        number, digit = divmod(number, len(alphabet))
        letters.append(alphabet[digit])
    return "".join(letters)


def _written_over(stem: str, body: str) -> str:
    """From the end, where a number changes least, and around any separators."""
    left = list(body)
    return "".join([left.pop() if left and each.isalnum() else each for each in reversed(stem)])[::-1]
