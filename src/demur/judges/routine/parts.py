"""An alert as the routine judge sees it: its pattern, with each value said once."""

import re
from sys import intern
from typing import NamedTuple

from demur.core.case import Case, Evidence, Origin
from demur.core.memo import Memo
from demur.judges.pattern import GUID, mask_varying, masked_evidence

MAX_CHARACTERS = 200_000
ACTOR, TARGET = "(actor)", "(target)"

_SHORTEST_COPY = 3
_MOST_COPIES = 200
_FIRST_MARK = 0xF0000
_MARK = re.compile(f"[{chr(_FIRST_MARK)}-{chr(_FIRST_MARK + _MOST_COPIES)}]")
# A field and the message that repeats it are often escaped differently.
_ESCAPES = {'\\"': '"', "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&amp;": "&"}
_ESCAPE = re.compile(r'\\*"|\\{2,}|&(?:quot|apos|lt|gt|amp);|[ \t]{2,}|\t')
_COUNTER = re.compile(rf"\{{time\}}|\{{*{GUID}\}}?|0x[0-9A-Fa-f]{{1,16}}|[\dTZe:.+_/-]{{0,40}}", re.ASCII)


class Part(NamedTuple):
    field: str
    value: str
    trusted: bool


Pattern = tuple[tuple[str, str, Origin], ...]
"""All that an alert's parts depend on. It is quick to make, so repeats are recognised by it."""


def pattern_of(case: Case) -> Pattern:
    found = masked_evidence(case)
    for item in case.evidence:
        # A map may call a field a counter, but an outsider can still write words in it.
        if item.volatile and item.origin is Origin.UNTRUSTED and not _COUNTER.fullmatch(item.value):
            masked = mask_varying(item.value.replace("{", "{{"))
            if len(masked.split()) == 1 and not _COUNTER.fullmatch(masked):
                found.append((item.id, masked, item.origin))
    for side, parties in (ACTOR, case.actors), (TARGET, case.targets):
        found += [(side, name.replace("{", "{{"), each.origin) for each in parties for name in each.names]
    found += [("(severity)", case.severity.name, Origin.SYSTEM), ("(action)", case.action, Origin.SYSTEM)]
    if case.sensor:
        found.append(("(sensor)", case.sensor, Origin.SYSTEM))
    return tuple(found)


def size_of(pattern: Pattern) -> int:
    return sum([len(path) + len(value) for path, value, _ in pattern])


def parts_of(pattern: Pattern) -> frozenset[Part]:
    """Where a message repeats another field, it names that field instead, which is judged in its own right."""
    parts = {part for entry in pattern for part in _plain[entry]}
    messages = [part for part in parts if not part.trusted and " " in part.value and part.field[:1] != "("]
    if messages:
        fields = sorted(
            (part for part in parts if len(part.value) >= _SHORTEST_COPY and part.field[:1] != "("),
            key=lambda part: (-len(part.value), part.trusted, part.field),
        )[:_MOST_COPIES]
        parts.difference_update(messages)
        parts.update([_without_copies(message, fields) for message in messages])
    return frozenset(parts)


def _read(entry: tuple[str, str, Origin]) -> list[Part]:
    path, value, origin = entry
    field = intern(Evidence(path, "").field)
    if origin is Origin.UNTRUSTED:
        # The order of a list of words, such as a command's arguments, is part of its meaning.
        place = path[path.rfind("[") :] if path.endswith("]") and path[-2:-1].isdigit() else ""
        return [Part(intern(field + place), _ESCAPE.sub(_unescaped, value).strip(), trusted=False)]
    # Spreadsheets join a list with commas, and respell `true`.
    return [Part(field, each.strip(), trusted=True) for each in value.lower().replace("{", "{{").split(",")]


def _unescaped(match: re.Match[str]) -> str:
    text = match[0]
    return _ESCAPES.get(text) or (text[-1] if text[0] == "\\" else " ")


def _without_copies(message: Part, fields: list[Part]) -> Part:
    text = message.value
    if _MARK.search(text):
        return message
    # Each copy first becomes one private character, so that no field's name is searched in its turn.
    names = {}
    for number, (field, value, _) in enumerate(fields):
        if len(value) < len(message.value) and value in text:
            names[_FIRST_MARK + number] = f"{{{field}}}"
            text = _replace_whole(text, value, chr(_FIRST_MARK + number))
    return message._replace(value=text.translate(names)) if names else message


def _replace_whole(text: str, value: str, mark: str) -> str:
    """Not inside a longer word, address or mask."""
    first, *rest = text.split(value)
    pieces = [first]
    for after in rest:
        before = pieces[-1][-1:]
        inside = before.isalnum() or after[:1].isalnum() or before in ("{", ".")
        pieces += [value if inside or (after[:1] == "." and after[1:2].isalnum()) else mark, after]
    return "".join(pieces)


_plain = Memo(_read, lambda entry: len(entry[0]) + 2 * len(entry[1]) + 300, budget=16_000_000)
