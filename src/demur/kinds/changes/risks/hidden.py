"""Characters that make a line read otherwise than it runs."""

import re
import unicodedata
from collections.abc import Iterator

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.sides import Hit, Side

_REORDERING = r"[\u202a-\u202e\u2066-\u2069]"
# Joiners and selectors belong in emoji and in many scripts, so they count only beside ASCII or in a run.
_INVISIBLE = (
    r"[\u200b\u2060-\u2064\u115f\u1160\u3164\uffa0\u2028\u2029\x1b\x08]|(?<=.)\ufeff|\r(?=[^\r])"
    r"|(?<=[!-~])[\u200c-\u200f\u00ad](?=[ -~])"
    r"|[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}|[\U000e0000-\U000e007f]"
)
_FLAG = r"\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f"
_LIKE_LATIN = (
    r"[\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0455\u0456\u0458"
    r"\u0410\u0412\u0415\u041e\u0420\u0421\u03bf\u039f]"
)
_MIXED = rf"(?<=[A-Za-z])(?<![\\%].){_LIKE_LATIN}|{_LIKE_LATIN}(?=[A-Za-z])"
_CONTROLS = ("\x1b", "\x08", "\r")


def hidden_characters(side: Side) -> Iterator[Hit]:
    # Tests and data hold odd text on purpose, but reordering hides code there too.
    sample = side.is_test or side.language is Language.DATA
    pattern = _REORDERING if sample else f"{_REORDERING}|{_INVISIBLE}|{_MIXED}"
    for line in side.containing(_CONTROLS) if side.lowered.isascii() else side.changed:
        if line.text.isascii() and line.text.isprintable():
            continue
        if found := re.search(pattern, re.sub(_FLAG, "", line.text)):
            character = found[0][0]
            what = f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"
            yield Hit(Code.HIDDEN_CHARACTERS, what, line, line.text.strip())
