"""Reads a list of known-bad addresses, networks, domains, URLs, e-mail addresses and hashes."""

import re
from collections import Counter
from pathlib import Path

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.lists import Item, list_items, require_utf8
from demur.kinds.alerts.lists import feeds
from demur.kinds.alerts.lists.entries import Entries, Key
from demur.kinds.alerts.lists.networks import networks_in_line
from demur.kinds.alerts.lists.spelling import (
    PLACEHOLDERS,
    Span,
    address,
    ascii_name,
    host_key,
    refanged,
    span,
    unicode_name,
    with_ranges_joined,
)
from demur.kinds.alerts.lists.tokens import DOMAIN, HASH, URL, url_key

_LONGEST = 16_384
_EMAIL = re.compile(r"(?:mailto:)?(?:[^\s@]*[^\w.+@-])?([\w.+-]+)@([^\s@]+)")
_SCHEME = re.compile(r"[a-z][a-z\d+.-]{0,15}://")
_HOST = re.compile(r"(?:\*?\.|@|\|\|)?([^\s:/^]+?)\.?(?::\d{1,5})?\^?")
_NAMED_HASH = re.compile(r"^(?:md5|sha-?\d+|imphash)[:=]|^0x")
_MEANT_AS_ONE = re.compile(r"\w[.@]+[^\W\d]|^\d+\.\d+\.|^[\da-f]{20}|://|::").search
_BETWEEN = re.compile(r"[\s\"<>]+|[,;|](?=[a-z]{3,5}://)")
_SINKHOLE = re.compile(r"^(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+(?=[\w.-]+\.[a-z])")
_ONE_WORD = re.compile(r"[\w.:/-]+").fullmatch


class Indicators(Entries):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.url_hosts: set[Key] = set()
        """Only a URL on one of these need be taken apart."""

    def add_one(self, text: str, line: int) -> None:
        self.add(key := _key(text), line, text)
        if isinstance(key, str) and ("/" in key or "xn--" in key):
            host = key.partition("/")[0].rpartition("@")[2]
            for spelt in (host, unicode_name(host)) if "xn--" in host else (host,):
                self.add(key.replace(host, spelt, 1), line)
                if "/" in key:
                    self.url_hosts.add(address(spelt) or spelt)


def read_indicators(path: Path, warnings: Warnings) -> Indicators:
    entries, left_out, first = Indicators(path), Counter[str](), dict[str, int]()

    def take(line: int, item: Item) -> int:
        if isinstance(item, str):
            for addresses, written in networks_in_line(item):
                entries.add(addresses, line, written)
            return 0 if feeds.is_heading(item) else _add(entries, line, _SINKHOLE.sub("", item))
        rows = 0
        for value in feeds.values_in(item):
            rows += 1
            if why := value.left_out or _add_if_usable(entries, line, value):
                left_out[why] += 1
                first.setdefault(why, line)
        return rows

    entries.fill(list_items(path, feeds.is_header), take)
    warnings.notices += [
        f"{path}: left out {count:,} {why}, from line {first[why]} on" for why, count in left_out.items()
    ]
    return entries


def _add_if_usable(entries: Indicators, line: int, value: feeds.Value) -> str:
    """Returns why not. Only a type that demur does not match may be passed over; a file's name often is usable."""
    if not value.other_type:
        _add(entries, line, value.text)
        return ""
    try:
        entries.add_one(refanged(value.text.strip()), line)
    except InputError:
        return f"of the type {value.other_type[:40]!r}, which demur cannot match"
    return ""


def _add(entries: Indicators, line: int, written: str) -> int:
    """A line or cell may hold several indicators, and words about them."""
    text = refanged(written)
    if _ONE_WORD(text):
        entries.add_one(text, line)
        return 1
    found = False
    for part in _BETWEEN.split(with_ranges_joined(require_utf8(text))):
        # A comma may belong to a URL, or end it.
        for word in dict.fromkeys([*([part] if "://" in part else []), *re.split("[,;|]", part)]):
            try:
                entries.add_one(word.strip("'(),;"), line)
                found = True
            except InputError:
                if _MEANT_AS_ONE(word) and word not in PLACEHOLDERS and not (found and "://" in part):
                    raise
    if not found:
        raise _unreadable(written)
    return 1


def _key(text: str) -> Key | Span:
    if len(text) > _LONGEST:
        raise _unreadable(text)
    if HASH.fullmatch(digest := _NAMED_HASH.sub("", text)):
        return digest
    scheme = _SCHEME.match(text)
    if not scheme and (addresses := span(text)):
        return addresses
    if not scheme and "/" not in text and (mail := _EMAIL.fullmatch(text)):
        return f"{mail[1].strip('.')}@{_domain(mail[2], text)}"
    if not (url := URL.fullmatch(text[scheme.end() :] if scheme else text)):
        return _host(text[scheme.end() :] if scheme else text, text)
    host = _host(url[1], text)
    return url_key(host, url[2]) or host


def _host(text: str, whole: str) -> Key:
    number = address(text)
    return _domain(text, whole) if number is None else number


def _domain(text: str, whole: str) -> str:
    if (host := _HOST.fullmatch(text)) and DOMAIN.fullmatch(ascii_name(host[1])):
        return host_key(ascii_name(host[1]))
    raise _unreadable(require_utf8(whole))


def _unreadable(text: str) -> InputError:
    return InputError(
        f"{text[:80]!r} is not an address, network, domain, URL, e-mail address or hash; "
        "mend it, or start a comment with #"
    )
