"""Whether an inventory's row is critical. Only a word or rank that plainly says less counts as less."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache


class Scale(Enum):
    WORDS = auto()
    """A bare number means nothing here: some inventories put 1 at the top, and others 5."""
    RANK = auto()
    """0 and 1 are the top."""
    SWITCH = auto()


_HEADINGS = {
    Scale.WORDS: r".*(?:criticality|importance).*|(?:business)?impact|(?:asset|device)value",
    Scale.RANK: r"(?:asset|service|business|host|security)?(?:tier|priority|prio)(?:level)?",
    Scale.SWITCH: r"(?:is)?(?:business|mission)?(?:critical|crownjewels?|highvalue)(?:asset)?",
}
_CRITICAL = frozenset(
    {"critical", "crit", "most critical", "somewhat critical", "mission critical", "business critical"}
    | {"very high", "highest", "high", "crown jewel", "crown jewels", "essential", "vital"}
    | {"platinum", "gold", "yes", "y", "true", "x"}
)
_LESS = frozenset(
    {"medium", "med", "moderate", "normal", "standard", "low", "very low", "lowest", "minor", "informational"}
    | {"less critical", "not critical", "non critical", "noncritical", "silver", "bronze", "no", "n", "false"}
)
_VALUE = re.compile(r"(?:(tier|t|priority|p) ?)?(\d{1,3})?(?: 0)? ?([a-z ]*?)(?: \d)?")


@lru_cache(maxsize=1024)
def scale_of(heading: str) -> Scale | None:
    key = re.sub(r"\(.*\)|[^a-z]+", "", heading[:200].lower())
    return next((scale for scale, names in _HEADINGS.items() if re.fullmatch(names, key)), None)


def is_critical(row: Mapping[str, str]) -> bool | None:
    """None if the row does not say, or says something that is not understood."""
    said = {_meaning(cell[:80], scale) for name, cell in row.items() if cell and (scale := scale_of(name))}
    # Under an unfamiliar heading, this one word still outweighs a low rank elsewhere in the row.
    said |= {True for cell in row.values() if cell.strip().lower() == "critical"}
    return True if True in said else False if said == {False} else None


def is_bare_rank(row: Mapping[str, str]) -> bool:
    return any(cell.isdecimal() and scale_of(name) is Scale.RANK for name, cell in row.items())


@lru_cache(maxsize=1024)
def _meaning(cell: str, scale: Scale) -> bool | None:
    text = " ".join(re.findall(r"[^\W_]+", cell.lower()))
    if text in _CRITICAL or text in _LESS:
        return text in _CRITICAL
    if not (found := _VALUE.fullmatch(text)):
        return None
    ranked, number, words = found.groups()
    if number and (ranked or (scale is Scale.RANK and not words)):
        return True if int(number) <= 1 or words in _CRITICAL else False if int(number) <= 5 else None
    if number and scale is Scale.SWITCH and not words:
        return int(number) > 0
    return True if words in _CRITICAL else False if words in _LESS else None
