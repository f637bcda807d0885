"""Which maps a record fits. Only its envelope has a say."""

import re
from collections.abc import Iterable
from functools import lru_cache

from demur.files.reading.documents import column_path
from demur.kinds.alerts.reading.apply_map import Format
from demur.kinds.alerts.reading.lines import PLAIN_LOG, Grammar
from demur.kinds.alerts.reading.spelling import loose
from demur.kinds.alerts.reading.trust_map import listed

_FIRST_STEP = re.compile(r"[^.\[]*")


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
