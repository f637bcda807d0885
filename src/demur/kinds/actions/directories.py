"""The operator's lists of values that are known to be good."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import combinations

from demur.kinds.actions.naming import lower, plain

# Plain names only: parsers disagree about `trusted.example@evil.example` and `trusted.example\.evil.example`.
_URL = re.compile(r"(https?://)?([a-z0-9.-]+)(:\d{1,5})?([/?#]\S*)?", re.IGNORECASE | re.ASCII)
_HOST = re.compile(r"(?:[a-z0-9-]+\.)+(?:[a-z]{2,}|xn--[a-z0-9-]+)|\d{1,3}(?:\.\d{1,3}){3}|localhost")
_MAILBOX = re.compile(r"[a-z0-9._+-]+(@[a-z0-9.-]+)")
AT_HOST = re.compile(r"[^@]@(?:\[|[^@.]++\.[^@]*?[^\W\d])")
_DOMAIN = re.compile(r"\*@[a-z0-9.-]+")
# What `*` may stand for. No tool reads these as a separator, an escape, a variable or a further argument.
_NAME = re.compile(r"[\w.][\w.+=-]*+(?: \w[\w.+=-]*+)*+")
_CLIMBS = re.compile(r"(?:^|[/\\]|%2f|%5c)(?:\.|%2e){2}", re.IGNORECASE)
_MOST_WORDS = 16


class Directory:
    """Exact values, `*@domain` for its mailboxes, `host/*` for its addresses, and paths such as `/srv/notes/*`.

    Raises:
        ValueError: An entry can never match.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self._exact: set[str] = set()
        self._domains: set[str] = set()
        self._sites: dict[str, list[_Path]] = {}
        self._paths: list[_Path] = []
        for entry in entries:
            try:
                self._add(entry)
            except ValueError as error:
                raise ValueError(f"{entry!r} can never match: {error}") from None

    def _add(self, entry: str) -> None:
        url = _URL.fullmatch(entry)
        if "*" not in entry:
            self._exact.add(plain(entry))
        elif _DOMAIN.fullmatch(lower(entry)):
            self._domains.add(lower(entry[1:]))
        elif url and (url[1] or _HOST.fullmatch(lower(url[2]))):
            self._sites.setdefault(lower(url[2] + (url[3] or "")), []).append(_Path(url[4]))
        elif "*" in entry.partition("/")[0] or lower(entry).startswith(("http://", "https://")):
            raise ValueError("a pattern is *@domain, host/* or folder/*, with the domain or host spelt out")
        else:
            self._paths.append(_Path(entry))

    def __contains__(self, value: str) -> bool:
        mailbox = _MAILBOX.fullmatch(lower(value))
        return (
            plain(value) in self._exact
            or (mailbox is not None and mailbox[1] in self._domains)
            or self._has_address(value)
            or any(path.fits(value) for path in self._paths)
        )

    def _has_address(self, value: str) -> bool:
        # To a mailer, `trusted.example/a@evil.example` is a mailbox.
        if (url := _URL.fullmatch(value)) is None or AT_HOST.search(value):
            return False
        host, port, rest = lower(url[2]), url[3] or "", url[4] or ""
        path = re.split("[?#]", rest)[0]
        sites = (site for name in {host, host + port} for site in self._sites.get(name, ()))
        # `notes.app/*` may have been meant for a folder, so not even a whole host may be climbed out of.
        return not _CLIMBS.search(rest) and any(site.is_root or site.fits(path) for site in sites)

    def words_around(self, value: str) -> Iterator[tuple[str, str]]:
        """For each exact entry that stands between spaces in a short value, what is before and after it."""
        parts = value.split(" ", _MOST_WORDS)
        for start, end in combinations(range(len(parts) + 1), 2) if len(parts) <= _MOST_WORDS else ():
            if (entry := plain(" ".join(parts[start:end]))) and entry in self._exact:
                yield " ".join(parts[:start]), " ".join(parts[end:])


class _Path:
    """`*` stands for part of one name, and a last `/*` for anything beneath.

    A value is never tidied first. Where `a/../b` leads depends on links, and on who decodes it.
    """

    def __init__(self, pattern: str) -> None:
        if "**" in pattern:
            raise ValueError("a last /* already covers every depth")
        if re.search(r"[?[\\]", pattern):
            raise ValueError("* is the only wildcard, and / the only separator")
        self.is_root = pattern == "/*"
        self._parts = _parts(pattern)
        if not all(_is_name(part.replace("*", "x")) for part in self._parts if "*" in part):
            raise ValueError("beside a * there may be only letters, digits, spaces and . _ + = -")

    def fits(self, value: str) -> bool:
        parts = _parts(value)
        beneath = len(parts) - len(self._parts) if self._parts[-1] == "*" else 0
        patterns = self._parts + ["*"] * beneath
        return len(parts) == len(patterns) and all(
            _is_name(part) and fnmatchcase(part, pattern) if "*" in pattern else part == pattern
            for part, pattern in zip(parts, patterns, strict=True)
        )


def _parts(path: str) -> list[str]:
    return re.sub(r"^\./(?!/)", "", path).removesuffix("/").split("/")


def _is_name(part: str) -> bool:
    return _NAME.fullmatch(part) is not None and part != "." and ".." not in part
