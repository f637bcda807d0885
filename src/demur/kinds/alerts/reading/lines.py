"""Lines of text to fields, by a map's regular expression."""

import re

from demur.core.errors import ConfigurationError
from demur.files.reading.fields import Fields, check_size, encodable
from demur.kinds.alerts.reading.trust_map import TrustMap

PLAIN_LOG = "log"
"""The map for text that no other map's `line` fits."""

_CEF_EXTENSION = "cef_extension"
# An escaped `=` has a backslash before it, which no key may hold.
_CEF_KEY = re.compile(r"(?<![^ ])([A-Za-z_][\w.\[\]-]*+)=")
_CEF_ESCAPE = re.compile(r"\\([\\|=nr])")
_CEF_BREAKS = {"n": "\n", "r": "\r"}


class Grammar:
    def __init__(self, trust_map: TrustMap) -> None:
        try:
            self._pattern = re.compile(trust_map.line, re.VERBOSE | re.DOTALL)
        except re.error as error:
            raise ConfigurationError(f"trust map {trust_map.name}: `line`: {error}") from error

    def fits(self, text: str) -> bool:
        return self._pattern.fullmatch(text) is not None

    def fields(self, text: str) -> tuple[Fields, list[str]]:
        """Like `flatten`. No fields if the line does not fit."""
        match = self._pattern.fullmatch(encodable(text))
        fields = {name: value for name, value in match.groupdict().items() if value} if match else {}
        if _CEF_EXTENSION not in self._pattern.groupindex:
            return fields, []
        unnamed, *pairs = _CEF_KEY.split(fields.pop(_CEF_EXTENSION, ""))
        fields["extension"] = unnamed.strip()
        repeated = []
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            path = f"extension.{key}" if key.isidentifier() else f'extension["{key}"]'
            if fields.setdefault(path, text := value.rstrip(" ")) != text:
                repeated.append(key)
                fields[f"{path}[{len(repeated)}]"] = text
        check_size(fields)
        return {path: _unescaped(value) for path, value in fields.items() if value}, repeated


def _unescaped(value: str) -> str:
    return _CEF_ESCAPE.sub(lambda escape: _CEF_BREAKS.get(escape[1], escape[1]), value)
