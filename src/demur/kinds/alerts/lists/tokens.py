"""Everything in a text that an indicator could be. Only whole tokens count: 10.0.0.1 is not in 10.0.0.10."""

import re
from collections.abc import Container, Iterator
from urllib.parse import unquote

from demur.core.memo import Memo
from demur.kinds.alerts.lists.entries import Key
from demur.kinds.alerts.lists.spelling import address, host_key, parents, refanged, shown

HASH = re.compile("|".join(rf"[\da-f]{{{digits}}}" for digits in (32, 40, 56, 64, 96, 128)))
DOMAIN = re.compile(r"(?:[a-z\d_-]{1,63}\.){1,126}(?!\d+$)[a-z\d-]{2,63}")
URL = re.compile(r"(?:[^\s/?#@]*@)?(\[[\da-f:.]+\]|[^\s/?#:@]+)(?::\d{1,5})?([/?#]\S*)")

# Each pattern starts only where a run of its characters does, so that the time is linear.
_HASHES = re.compile(r"(?<![\da-f])[\da-f]{32,}")
_IPV4 = re.compile(r"(?<!\d)(?=(\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3})(?!\d))")
_IPV6 = re.compile(r"(?<![\da-f:])[\da-f]*+:[\da-f]*+:[\da-f:]*+")
_NAMES = re.compile(r"(?<![\w-])[\w-]++(?:\.[\w-]++)++")
_MAILBOX = re.compile(r"(?<![\w.+-])([\w.+-]++)@(?=([\w-]++(?:\.[\w-]++)++))")
_HOST_OF_A_PATH = re.compile(r"(?:(?<![\w.-])([\w.-]++)|\[([\da-f:.]{2,45})\])(?::\d{1,5})?(?=[/?])")
_PATH_BREAK = re.compile(r"[^\w%~-]")
_ESCAPED = re.compile(r"\\(?:u00|x)([2-7][\da-f])|\\[nrt]|\\(/)")
_DNS_LENGTHS = re.compile(r"\(\d{1,2}\)")
_LONGEST_PATH = 512
_MOST_BREAKS = 32


def url_key(host: Key, rest: str) -> str:
    """Without scheme, port or fragment. Empty if the URL names no more than its host."""
    path = unquote(rest.partition("#")[0]).lower().lstrip("/")
    path = re.split(r"[\s\"<>]", path, maxsplit=1)[0][:_LONGEST_PATH]
    # A very long URL matches by its start.
    breaks = [each.start() for each in _PATH_BREAK.finditer(path)]
    path = path[: breaks[_MOST_BREAKS - 1]] if len(breaks) >= _MOST_BREAKS else path
    path = path.rstrip("/?")
    return f"{shown(host) if isinstance(host, int) else host}/{path}" if path else ""


def _tokens(value: str) -> tuple[Key, ...]:
    if len(value) < 32 and not any(mark in value for mark in ".:[({%") and value.isascii():
        return ()
    return tuple({each: None for text in _readings(value) for each in _in_text(text)})


def _readings(value: str) -> dict[str, None]:
    """As written, and with each common disguise undone."""
    texts = [value.lower(), text := refanged(value)]
    if "\\" in text:
        texts.append(text := _ESCAPED.sub(lambda it: chr(int(it[1], 16)) if it[1] else it[2] or " ", text))
    for _ in range(2):
        if "%" in text:
            texts.append(text := refanged(unquote(text)))
    if "(0)" in text:  # Windows' DNS log: (4)evil(7)example(0)
        texts.append(_DNS_LENGTHS.sub(".", text))
    return dict.fromkeys(texts)


def _in_text(text: str) -> Iterator[Key]:
    yield from _HASHES.findall(text)
    yield from (number for each in _IPV4.findall(text) if (number := address(each)) is not None)
    if "::" in text or text.count(":") > 6:
        for run in _IPV6.findall(text):
            yield from _ipv6(run)
    for name in dict.fromkeys(_NAMES.findall(text)):
        yield from _domains(name)
    if "@" in text:
        for mailbox, domain in _MAILBOX.findall(text):
            yield from (f"{each.strip('.')}@{host_key(domain)}" for each in (mailbox, mailbox.split("+")[0]))


def _ipv6(run: str) -> Iterator[int]:
    """Logs join a label or a port to an address with one more colon."""
    if len(run) < 64:
        for text in (run, run.partition(":")[2]):
            start, _, end = text.rpartition(":")
            readings = (text, start) if end.isdecimal() or not end else (text,)
            yield from filter(None, map(address, readings))


def _domains(name: str) -> Iterator[str]:
    name = name.strip("-_")
    yield from parents(name)[:-1]
    if not name.isascii():  # Scripts that use no blanks run straight into a name.
        for part in _NAMES.findall(re.sub(r"[^\0-\x7f]", " ", name)):
            yield from parents(part)[:-1]


def urls_in(value: str, hosts: Container[Key]) -> Iterator[list[str]]:
    """For each URL on one of these hosts, the keys that would match: an entry covers what lies below it."""
    for text in _readings(value):
        for found in _HOST_OF_A_PATH.finditer(text):
            name = found[2] or found[1].strip(".")
            if (host := address(name) or host_key(name)) in hosts:
                key = url_key(host, text[found.end() : found.end() + 4 * _LONGEST_PATH].split(maxsplit=1)[0])
                yield [key, *(key[: each.start()] for each in _PATH_BREAK.finditer(key, key.find("/") + 1))]


tokens_of = Memo(_tokens, lambda value: len(value) + 100, 1 << 20).__getitem__
"""Most of an alert's values repeat those of others."""
