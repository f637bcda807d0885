"""Findings for what a change adds or removes, each with its file and line.

Both sides of the diff are searched alike, and what stands on both has only moved. So a line that leaves a
comment or a test, where it raised nothing, counts as new.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from demur.core.findings import Code, Finding
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.risks.calls import CALLS
from demur.kinds.changes.risks.checks import checks_in, went_with_its_function
from demur.kinds.changes.risks.controls import CONTROLS
from demur.kinds.changes.risks.dependencies import dependencies_in
from demur.kinds.changes.risks.documents import ACTIVE_CONTENT, changed_contacts
from demur.kinds.changes.risks.hidden import hidden_characters
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.rules import broken
from demur.kinds.changes.risks.secrets import secrets_in
from demur.kinds.changes.risks.sides import Hit, Side, sides_of
from demur.kinds.changes.risks.suppressions import edited_settings, suppressions_in

_RULES = (*CALLS, *CONTROLS, *ACTIVE_CONTENT)
_MOST_NAMED = 5

_Located = tuple[Side, Hit]


def find_risks(files: Sequence[FileChange]) -> list[Finding]:
    pairs = [sides_of(file) for file in files]
    added = [(new, hit) for old, new in pairs for hit in _risks(new, old)]
    # These are generators: the other side is searched only if there is something to cancel.
    hits = _unmatched(added, ((old, hit) for old, new in pairs for hit in _risks(old, new)))
    kept = [pair for file, pair in zip(files, pairs, strict=True) if file.new_path]
    removed = [
        (new, hit)
        for old, new in kept
        for hit in checks_in(old)
        if not went_with_its_function(hit.line, old, new)
    ]
    hits += _unmatched(removed, ((new, hit) for _, new in kept for hit in checks_in(new)))
    hits += [(new, hit) for old, new in pairs for hit in changed_contacts(old, new)]
    return [*(finding for file in files for finding in edited_settings(file)), *_folded(hits)]


def _risks(side: Side, other: Side) -> Iterator[Hit]:
    if side.changed:
        yield from secrets_in(side)
        yield from hidden_characters(side)
        yield from dependencies_in(side, other)
        yield from broken(_RULES, side)
        yield from suppressions_in(side)


def _unmatched(hits: list[_Located], opposite: Iterable[_Located]) -> list[_Located]:
    """Each opposite hit cancels one. What leaves a document for a script, or the reverse, has not just moved."""

    def key(side: Side, hit: Hit) -> tuple[object, ...]:
        return hit.code, hit.what, hit.identity, side.language in Language.DOCUMENT, side.is_test

    others = list(opposite) if hits else []
    # Within each file first, so that the finding falls on the file that gained one.
    for in_file in True, False:
        spare: dict[tuple[object, ...], list[_Located]] = {}
        for side, hit in others:
            spare.setdefault((in_file and side.path, *key(side, hit)), []).append((side, hit))
        left = []
        for side, hit in hits:
            if hit.identity and (twins := spare.get((in_file and side.path, *key(side, hit)))):
                twins.pop()
            else:
                left.append((side, hit))
        hits, others = left, [each for twins in spare.values() for each in twins]
    return hits


def _folded(hits: list[_Located]) -> Iterator[Finding]:
    """One finding for each code and file, at the line that broke the gravest rule."""
    groups: dict[tuple[str, Code, int], dict[tuple[int, str], Hit]] = {}
    for side, hit in hits:
        # Each suppression hides something else, and so stands alone.
        alone = hit.line.place if hit.code is Code.SCANNER_SUPPRESSED else 0
        # Two rules may describe one call, but one line may name two packages.
        distinct = hit.line.number, hit.what if hit.code is Code.NEW_DEPENDENCY else ""
        groups.setdefault((side.path, hit.code, alone), {}).setdefault(distinct, hit)
    for (path, code, _), group in groups.items():
        counts = Counter(hit.what for hit in group.values())
        named = [what + f" ({times:,} times)" * (times > 1) for what, times in counts.items()]
        more = f" and {len(named) - _MOST_NAMED:,} more" * (len(named) > _MOST_NAMED)
        first = next(iter(group.values()))
        yield Finding(code, f"{', '.join(named[:_MOST_NAMED])}{more} in {path}", path, first.line.place)
