"""An alert as the routine judge sees it: its pattern, with each value said once."""

import re
from collections.abc import Collection
from sys import intern
from typing import NamedTuple

from demur.core.case import SYSTEM, UNTRUSTED, Case, Evidence, Origin, Severity
from demur.core.memo import Memo
from demur.judges.pattern import GUID, mask_varying, masked_evidence

MAX_CHARACTERS = 200_000
ACTOR, TARGET = "(actor)", "(target)"

_SEVERITIES = {each: ("(severity)", each.name, SYSTEM) for each in Severity}
_SHORTEST_COPY = 3
_MOST_COPIES = 200
_FIRST_MARK = 0xF0000
_MARK = re.compile(f"[{chr(_FIRST_MARK)}-{chr(_FIRST_MARK + _MOST_COPIES)}]")
# A field and the message that repeats it are often escaped differently.
_ESCAPES = {'\\"': '"', "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&amp;": "&"}
_ESCAPE = re.compile(r'"|\\(?:\\*"|\\+)|&(?:quot|apos|lt|gt|amp);| [ \t]+|\t[ \t]*')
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
        if item.volatile and item.origin is UNTRUSTED and not _COUNTER.fullmatch(item.value):
            masked = mask_varying(item.value.replace("{", "{{"))
            if len(masked.split()) == 1 and not _COUNTER.fullmatch(masked):
                found.append((item.id, masked, item.origin))
    for side, parties in (ACTOR, case.actors), (TARGET, case.targets):
        for each in parties:
            for name in each.names:
                found.append((side, name.replace("{", "{{"), each.origin))
    found += [_SEVERITIES[case.severity], ("(action)", case.action, SYSTEM)]
    if case.sensor:
        found.append(("(sensor)", case.sensor, SYSTEM))
    return tuple(found)


def size_of(pattern: Pattern) -> int:
    return sum([len(path) + len(value) for path, value, _ in pattern])


def parts_of(pattern: Pattern) -> frozenset[Part]:
    """Where a message repeats another field, it names that field instead, which is judged in its own right."""
    parts = frozenset[Part]().union(*map(_plain.__getitem__, pattern))
    messages = [part for part in parts if not part.trusted and " " in part.value and part.field[:1] != "("]
    if not messages:
        return parts
    fields: Collection[Part] = parts
    if len(parts) > _MOST_COPIES:
        fields = sorted(filter(_may_be_copied, parts), key=_longest_first)[:_MOST_COPIES]
    return parts.difference(messages).union([_without_copies(message, fields) for message in messages])


def _may_be_copied(part: Part) -> bool:
    return len(part.value) >= _SHORTEST_COPY and part.field[:1] != "("


def _longest_first(part: Part) -> tuple[int, bool, str, str]:
    return -len(part.value), part.trusted, part.field, part.value


def _read(entry: tuple[str, str, Origin]) -> frozenset[Part]:
    path, value, origin = entry
    field = intern(Evidence(path, "").field)
    if origin is UNTRUSTED:
        # The order of a list of words, such as a command's arguments, is part of its meaning.
        place = path[path.rfind("[") :] if path.endswith("]") and path[-2:-1].isdigit() else ""
        return frozenset([Part(intern(field + place), _ESCAPE.sub(_unescaped, value).strip(), trusted=False)])
    # Spreadsheets join a list with commas, and respell `true`.
    items = value.lower().replace("{", "{{").split(",")
    return frozenset([Part(field, each.strip(), trusted=True) for each in items])


def _unescaped(match: re.Match[str]) -> str:
    text = match[0]
    return _ESCAPES.get(text) or (text[-1] if text[0] == "\\" else " ")


def _without_copies(message: Part, fields: Collection[Part]) -> Part:
    text = message.value
    copies = [part for part in fields if part.value in text and part.value != text and _may_be_copied(part)]
    if not copies or (not text.isascii() and _MARK.search(text)):
        return message
    # Each copy first becomes one private character, so that no field's name is searched in its turn.
    names = {}
    for number, (field, value, _) in enumerate(sorted(copies, key=_longest_first)):
        if value in text:
            names[mark := chr(_FIRST_MARK + number)] = f"{{{field}}}"
            text = _replace_whole(text, value, mark)
    return Part(message.field, _MARK.sub(lambda found: names[found[0]], text), message.trusted)


def _replace_whole(text: str, value: str, mark: str) -> str:
    """Not inside a longer word, address or mask."""
    first, *rest = text.split(value)
    pieces = [first]
    for after in rest:
        before = pieces[-1][-1:]
        inside = before.isalnum() or after[:1].isalnum() or before in ("{", ".")
        pieces += [value if inside or (after[:1] == "." and after[1:2].isalnum()) else mark, after]
    return "".join(pieces)


_plain = Memo(_read, lambda entry: len(entry[0]) + 2 * len(entry[1]) + 600, budget=16_000_000)
