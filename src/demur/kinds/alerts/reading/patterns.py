"""The conditions and `*` patterns that trust maps are written in."""

import re
from collections.abc import Iterable

from demur.files.reading.fields import ANY_POSITION, Fields, paths_at
from demur.kinds.alerts.reading.trust_map import When, listed

_NUMBER = "<number>"


def glob(patterns: Iterable[str]) -> re.Pattern[str]:
    alternatives = [re.escape(pattern).replace(r"\*", ".*") for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)


def _accepting(values: list[str]) -> re.Pattern[str]:
    # Data frames write 5710 as 5710.0.
    number = r"\s*[0-9]+(?:\.0)?\s*|" if _NUMBER in values else ""
    return re.compile(number + glob(value for value in values if value != _NUMBER).pattern, re.DOTALL)


class Matcher:
    """An empty value counts as absent, as it must in a table."""

    def __init__(self, when: When) -> None:
        self._alternatives = [
            [
                (path, ANY_POSITION in path, _accepting(values).fullmatch if values else None)
                for path, values in conditions.items()
            ]
            for conditions in listed(when)
        ]

    def __call__(self, fields: Fields) -> bool:
        for conditions in self._alternatives:
            for path, in_list, matches in conditions:
                if in_list:
                    found = (fields[name] for name in paths_at(fields, path))
                    value = next((each for each in found if not matches or matches(each)), None)
                else:
                    value = fields.get(path)
                if not (value and matches(value)) if matches else value:
                    break
            else:
                return True
        return False
