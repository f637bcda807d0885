"""The conditions and `*` patterns that trust maps are written in."""

import re
from collections.abc import Iterable

from demur.readers.fields import Fields
from demur.readers.trust_map import When, listed


def glob(patterns: Iterable[str]) -> re.Pattern[str]:
    alternatives = [re.escape(pattern).replace(r"\*", ".*") for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)


class Matcher:
    """An empty value counts as absent, as it must in a table."""

    def __init__(self, when: When) -> None:
        self._alternatives = [
            [(path, glob(values).fullmatch if values else None) for path, values in conditions.items()]
            for conditions in listed(when)
        ]

    def __call__(self, fields: Fields) -> bool:
        for conditions in self._alternatives:
            for path, matches in conditions:
                value = fields.get(path)
                if not (value and matches(value)) if matches else value:
                    break
            else:
                return True
        return False
