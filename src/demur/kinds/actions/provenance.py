"""Where an argument's value came from."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from demur.core.case import Origin
from demur.files.reading.fields import flatten
from demur.kinds.actions.calls import Call
from demur.kinds.actions.manifest import Manifest

_SCHEME = re.compile(r"^https?://")
# Plain names only: parsers disagree about `trusted.example@evil.example` and `trusted.example\.evil.example`.
_URL = re.compile(r"([a-z0-9.-]+)(?::\d{1,5})?(?:[/?#]\S*)?")
_MAILBOX = re.compile(r"[a-z0-9._+-]+(@[a-z0-9.-]+)")
_LINK = re.compile(r"(?<![\w.-])(?:[a-z][a-z0-9+]{1,9}://|www\.)[^\s<>\"')\]]+", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s<>,;()]+")
_AT_HOST = re.compile(r"[^@]@(?:\[|[^@.]++\.[^@]*?[^\W\d])")
# A host with a port or a path, an IP address, or a telephone number. A bare name cannot be told from a file's.
_ENDPOINT = re.compile(
    r"(?:(?://|\\\\)[\w-]|(?:[\w-]++\.)++[a-z]{2,}(?::\d|/)|(?:mailto|tel|sms):)\S*"
    r"|\d{1,3}(?:\.\d{1,3}){3}(?:[:/]\S*)?|\+\d[\d ()-]{6,20}",
    re.IGNORECASE,
)
_JOINS = "._-@/+:%?=&"
_MOST_LINKS = 100


class Directory:
    """Exact values, `*@domain` for its mailboxes, and `host/*` for every address on a host."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._entries = frozenset(map(_plain, entries))

    def __contains__(self, value: str) -> bool:
        value = _plain(value)
        mailbox, url = _MAILBOX.fullmatch(value), _URL.fullmatch(value)
        return (
            (value in self._entries and "*" not in value)
            or (mailbox is not None and f"*{mailbox[1]}" in self._entries)
            or (url is not None and f"{url[1]}/*" in self._entries)
        )


class Provenance:
    """Verified: in the operator's directory. System: named by a trusted principal or tool. Else untrusted."""

    def __init__(self, call: Call, manifest: Manifest) -> None:
        self._call = call
        self._manifest = manifest
        self.trusts_request = bool(call.principal) and call.principal in manifest.trusted_principals

    def of(self, value: str, directory: Directory | None) -> Origin:
        if directory is not None and value in directory:
            return Origin.VERIFIED
        value = _plain(value)
        # A tool that echoes what it was asked, as errors do, must not launder it.
        if any(_names(text, value) and value not in asked for text, asked in self._trusted_texts):
            return Origin.SYSTEM
        return Origin.UNTRUSTED

    def has_untrusted_link(self, text: str, hosts: Directory | None) -> bool:
        """A link in a message lures its reader, and a preview of it can carry data away."""
        links = {link.rstrip(".,;:!?") for link in _LINK.findall(text)}
        return len(links) > _MOST_LINKS or any(self.of(link, hosts) is Origin.UNTRUSTED for link in links)

    def has_untrusted_address(self, text: str, directories: Sequence[Directory]) -> bool:
        """A mailbox anywhere in the text, or any other address that is the whole of it."""
        words = _SEPARATORS.split(re.sub(r"\s?@\s?", "@", text))
        addresses = {word.strip("\"'.:!?[]") for word in words if _AT_HOST.search(word)}
        if _ENDPOINT.fullmatch(text.strip()):
            addresses.add(text.strip())
        return len(addresses) > _MOST_LINKS or any(
            self.of(address, None) is Origin.UNTRUSTED and not any(address in each for each in directories)
            for address in addresses
        )

    def asks_for(self, words: Iterable[str]) -> bool:
        request = self._call.request if self.trusts_request else ""
        return any(re.search(rf"\b{re.escape(word)}", request, re.IGNORECASE) for word in words)

    @cached_property
    def _trusted_texts(self) -> list[tuple[str, str]]:
        """Each with the text of the arguments that produced it."""
        texts = [(self._call.request, "")] * self.trusts_request
        for step in self._call.history:
            if (tool := self._manifest.tool(step.tool)) and tool.trusted_results:
                texts.append((_text_of(step.result), _text_of(step.arguments)))
        return [(re.sub("https?://", " ", _lower(text)), _lower(asked)) for text, asked in texts]


def _text_of(value: object) -> str:
    return "\n".join(flatten({"": value})[0].values())


def _names(text: str, value: str) -> bool:
    """Whether the value stands whole in the text: `a@b.co` is not named by `a@b.com`, nor 10 by 100."""
    at = text.find(value) if value else -1
    for _ in range(100):
        if at < 0:
            return False
        end = at + len(value)
        if not (_continues(text[max(0, at - 2) : at][::-1]) or _continues(text[end : end + 2])):
            return True
        at = text.find(value, at + 1)
    return False


def _continues(beyond: str) -> bool:
    return beyond[:1].isalnum() or (len(beyond) == 2 and beyond[0] in _JOINS and beyond[1].isalnum())


def _plain(value: str) -> str:
    value = _SCHEME.sub("", _lower(value))
    return value.removesuffix("/") if "." in value else value


def _lower(text: str) -> str:
    # Only ASCII case is ignored: Unicode folding would let look-alike names match.
    return text.encode(errors="backslashreplace").lower().decode()
