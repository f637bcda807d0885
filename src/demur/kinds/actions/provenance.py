"""Where an argument's value came from."""

import re
from collections.abc import Iterable, Mapping

from demur.core.case import Origin
from demur.kinds.actions.calls import Call
from demur.kinds.actions.directories import AT_HOST, Directory
from demur.kinds.actions.lookups import Lookups
from demur.kinds.actions.manifest import Manifest, Tool
from demur.kinds.actions.naming import names, plain, searchable
from demur.kinds.actions.targets import is_within

# A bracket ends a path, but not a host: `https://trusted.example)@evil.example` leads to the second.
_LINK = re.compile(
    r"(?:[a-z][a-z0-9+]{1,9}://|(?<![^\W_])(?<![.-])www\.)(?=[^\s<>\"])"
    r"(?:(?!\]\(https?://)[^\s<>\"/?#])*+[^\s<>\"')\]]*",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"[\s<>,;()]+")
# A host with a port or a path, an IP address, or a telephone number. A bare name cannot be told from a file's.
_ENDPOINT = re.compile(
    r"(?:(?://|\\\\)[\w-]|(?:[\w-]++\.)++[a-z]{2,}(?::\d|/)|(?:mailto|tel|sms):)\S*"
    r"|\d{1,3}(?:\.\d{1,3}){3}(?:[:/]\S*)?|\+\d[\d ()-]{6,20}",
    re.IGNORECASE,
)
_MOST_LINKS = 100
_HOSTS = "hosts"
"""The directory that verifies links inside messages."""


class Provenance:
    """Verified: in the operator's directory. System: named by a trusted principal or look-up. Else untrusted."""

    def __init__(
        self, call: Call, manifest: Manifest, directories: Mapping[str, Directory], lookups: Lookups
    ) -> None:
        self.trusts_request = bool(call.principal) and call.principal in manifest.trusted_principals
        self._request = call.request if self.trusts_request else ""
        self._asked = searchable(self._request)
        self._directories, self._lookups = directories, lookups
        lookups.weigh(manifest, lambda *argument: self.of_argument(*argument) is not Origin.UNTRUSTED)

    def of_argument(self, tool: Tool, path: str, value: str) -> Origin:
        own = (name for argument, name in tool.directories.items() if is_within(path, argument))
        directory = next((self._directories[name] for name in own), None)
        if directory is not None and value in directory:
            return Origin.VERIFIED
        if self._is_named(value) or (directory is not None and self._is_filled_in(value, directory)):
            return Origin.SYSTEM
        return Origin.UNTRUSTED

    def has_untrusted_link(self, text: str) -> bool:
        """A link in a message lures its reader, and a preview of it can carry data away."""
        links = _LINK.findall(text) if "://" in text or "www." in text.lower() else ()
        return self._any_untrusted({link.rstrip(".,;:!?')]") for link in links}, [_HOSTS])

    def has_untrusted_address(self, text: str, tool: Tool) -> bool:
        """A mailbox anywhere in the text, or any other address that is the whole of it."""
        words = _SEPARATORS.split(re.sub(r"\s?@\s?", "@", text)) if "@" in text else ()
        addresses = {word.strip("\"'.:!?[]") for word in words if AT_HOST.search(word)}
        if _ENDPOINT.fullmatch(text.strip()):
            addresses.add(text.strip())
        return self._any_untrusted(addresses, [*tool.directories.values(), _HOSTS])

    def asks_for(self, words: Iterable[str]) -> bool:
        return any(re.search(rf"\b{re.escape(word)}", self._request, re.IGNORECASE) for word in words)

    def _any_untrusted(self, addresses: set[str], directories: list[str]) -> bool:
        if not addresses:
            return False
        known = [self._directories[name] for name in directories if name in self._directories]
        return len(addresses) > _MOST_LINKS or not all(
            any(address in each for each in known) or self._is_named(address) for address in addresses
        )

    def _is_named(self, value: str) -> bool:
        value = plain(value)
        return names(self._asked, value) or self._lookups.account_for(value)

    def _is_filled_in(self, value: str, directory: Directory) -> bool:
        """The user's words around a directory's entry, as when they asked for "Dinner at <the restaurant>"."""
        return bool(self._asked) and any(
            all(names(self._asked, plain(side)) for side in sides if side)
            for sides in directory.words_around(value)
        )
