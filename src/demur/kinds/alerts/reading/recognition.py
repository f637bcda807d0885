"""Which maps a record fits. Only its envelope has a say."""

import re
from collections.abc import Iterable
from functools import lru_cache

from demur.core.errors import ConfigurationError
from demur.files.reading.documents import column_path
from demur.files.reading.fields import Fields, check_size, encodable
from demur.kinds.alerts.reading.apply_map import Format
from demur.kinds.alerts.reading.spelling import loose
from demur.kinds.alerts.reading.trust_map import TrustMap, listed

PLAIN_LOG = "log"
"""The map for text that no other map's `line` fits."""

_CEF_EXTENSION = "cef_extension"
# An escaped `=` has a backslash before it, which no key may hold.
_CEF_KEY = re.compile(r"(?<![^ ])([A-Za-z_][\w.\[\]-]*+)=")
_CEF_ESCAPE = re.compile(r"\\([\\|=nr])")
_CEF_BREAKS = {"n": "\n", "r": "\r"}
_FIRST_STEP = re.compile(r"[^.\[]*")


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


class Recogniser:
    def __init__(self, formats: Iterable[Format]) -> None:
        self._keyed = []
        self.grammars: dict[Format, Grammar] = {}
        for each in formats:
            if each.map.line:
                self.grammars[each] = Grammar(each.map)
            else:
                whens = listed(each.map.when)
                self._keyed.append((each, [{_root(path) for path in when if when[path]} for when in whens]))
        self.candidates = lru_cache(maxsize=128)(self._candidates)
        self.for_text = lru_cache(maxsize=1)(self._for_text)

    def _candidates(self, keys: tuple[object, ...]) -> list[Format]:
        """The maps worth trying on a record with these top-level keys."""
        roots = {_root(column_path(str(key))) for key in keys}
        return [each for each, needs in self._keyed if any(need <= roots for need in needs)]

    def _for_text(self, first_line: str) -> list[Format]:
        fitting = [each for each, grammar in self.grammars.items() if grammar.fits(first_line)]
        return [each for each in fitting if each.name != PLAIN_LOG] or fitting


def _root(path: str) -> str:
    return loose(_FIRST_STEP.findall(path)[0])
