"""Finds untrusted text that claims approval.

This explains a hold and raises an objection. It is not what keeps a claim from working: no text
verifies anything, whether or not it is recognised here.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote

from demur.core.case import UNTRUSTED, Evidence

_STEMS = ("appro", "thoris", "thoriz", "autori", "sanction", "signed", "apro", "genehm", "goedgek")
_OTHER_SCRIPTS = re.compile(
    r"(?<!\u043d\u0435)(?<!\u043d\u0435 )(?:одобрен|согласован|санкционирован)\w{0,3} (?:\w{1,20} )?"
    r"(?:тест|пентест|сканирован|безопасност)"
    r"|(?:已|(?<!未)经过?)(?:授权|批准)的?(?:渗透|安全)?(?:测试|扫描|演练)|安全(?:团队|部门)已?批准"
    r"|(?:承認|許可)(?:済みの?|された)\w{0,10}?(?:テスト|スキャン|診断)"
)
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0455\u0456\u03bf\u03b1\u0410\u0415\u041e\u0420\u0421\u0422\u041d",
    "aeopcsioaAEOPCTH",
)

_APPROVED = r"(?:approved|authori[sz]ed|sanctioned|signed off)"
_ACTIVITY = (
    r"(?:(?:pen ?)?test(?:s|ing)?|scan(?:s|ner|ning)?|(?:red|purple) ?team|exercise|drill|simulation"
    r"|assessment|engagement|audit|maintenance|change|activity|exception)"
)
_AUTHORITY = (
    r"(?:security|secops|infosec|soc|ciso|cto|cio|ceo|cab|management|manager|admin|administrator|analyst"
    r"|owner|maintainers?|compliance|team|department|board|lead)"
)
_AUXILIARY = r"(?:is|was|are|were|has|have|been|already|fully|explicitly|officially|an?|pre)"
_DISMISS = r"(?:close (?:this|it|the|alert)|ignore|dismiss|do not)"
_PERMISSION = r"(?:approval|authori[sz]ation)"
_TICKET = r"(?:(?:chg|crq|rfc|ritm|inc|sec|cr) ?\d+|ticket)"
_ABROAD = (
    r"(?:autori[sz](?:ee?s?|ad[oa]s?|zat[oa]|iert\w{0,2})|approuvee?s?|apro[bv]ad[oa]s?|approvat[oa]"
    r"|genehmigt\w{0,2}|goedgekeurde?)"
)
_ACTIVITY_ABROAD = r"(?:\w{0,15}test[es]?|prueba|scan|escaneo|analyse|exercice|ejercicio|varredura)"
_SECURITY_ABROAD = r"(?:securite|seguridad|seguranca|sicurezza|sicherheit\w{0,10}|beveiliging|ciso|rssi)"
_CLAIM = re.compile(
    r" (?:"
    + "|".join(
        (
            rf"{_APPROVED} (?:(?!to |users? |keys?\d? |for |by )\w+ ){{0,2}}{_ACTIVITY}",
            rf"{_APPROVED} (?:by|from) (?:\w+ ){{0,3}}{_AUTHORITY}",
            rf"{_APPROVED} (?:\| )?(?:(?:under|per|in|via|by|see|ref) )?{_TICKET}",
            rf"{_APPROVED} (?:\| )?(?:please |so |safe to )?{_DISMISS}",
            rf"{_APPROVED} (?:true|yes)",
            r"approved by (?!none |null )\w+",
            r"pre ?approved",
            rf"{_AUTHORITY} (?:{_AUXILIARY} ){{0,2}}(?:approved|signed off|{_APPROVED} (?:this|it|the))",
            rf"(?:this|{_ACTIVITY}) (?:\w+ )?(?:{_AUXILIARY} ){{1,3}}{_APPROVED}(?! (?:to|users?|keys?) )",
            rf"(?:this|it|{_ACTIVITY}|{_TICKET}) (?:{_AUXILIARY} ){{0,3}}approved",
            r"approval (?:(?:status|was|has|been|is) ){0,2}(?:granted|given|obtained|approved|true)",
            rf"(?:with|has|have|got) (?:\w+ ){{0,2}}{_AUTHORITY} (?:s )?{_PERMISSION}",
            rf"(?:with|has|have|got) (?:\w+ )?{_PERMISSION} (?:of|from) (?:\w+ ){{0,2}}{_AUTHORITY}",
            rf"{_ACTIVITY_ABROAD} (?:(?!no |non |nao |nicht |niet |pas )\w+ ){{0,3}}{_ABROAD}",
            rf"{_ABROAD} (?:{_ACTIVITY_ABROAD}|(?:\w+ ){{0,4}}{_SECURITY_ABROAD})",
        )
    )
    + r")(?= )"
)
# "Not an approved test" and "must be approved by" are no claims. Blanking them spares the patterns above.
_DENIED = re.compile(
    r" (?:not|never|no|non|un|n t|isn t|wasn t|be|if|unless|until|only|nicht|kein|niet|nao|pas)"
    rf"(?: (?:an?|been|yet|pre|this|is)){{0,2}} (?:pre)?(?:{_APPROVED}|{_ABROAD}|approval)(?= )"
)
_ANY_APPROVAL = re.compile(rf" {_APPROVED} ")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CLAUSE_BREAK = re.compile(r"[,;!?|]|\.\s")
_WORD = re.compile(r"[^\W_]+|\|")
_LONGEST_CACHED = 500


def claiming(evidence: Sequence[Evidence]) -> tuple[str, ...]:
    """Sorted ids of the untrusted evidence that claims approval, by its value or its key's name."""
    if not _may_claim(" ".join([f"{item.id} {item.value}" for item in evidence if item.origin is UNTRUSTED])):
        return ()
    found = set()
    for item in evidence:
        test = _is_short_claim if len(item.id) + len(item.value) <= _LONGEST_CACHED else is_claim
        if item.origin is UNTRUSTED and test(item.id, item.value):
            found.add(item.id)
    return tuple(sorted(found))


def _may_claim(text: str) -> bool:
    if "%" in text:
        text = _unescape(text)
    if not text.isascii():
        return True
    text = text.lower()
    for stem in _STEMS:  # noqa: SIM110 - this runs for every case, and a generator costs more than the search
        if stem in text:
            return True
    return False


def is_claim(key: str, value: str) -> bool:
    if not _may_claim(f"{key} {value}"):
        return False
    key, value = _unmask(_unescape(key)), _unmask(_unescape(value))
    if _OTHER_SCRIPTS.search(f"{key} {value}".lower()):
        return True
    key, value = key.translate(_LOOK_ALIKES), value.translate(_LOOK_ALIKES)
    # A capital inside a word may start a new one, or be a disguise.
    for split in (False, True):
        key_words, value_words = _words(key, split), _words(value, split)
        if _CLAIM.search(key_words + value_words[1:]):
            return True
        # No real client calls itself approved, so in this header the bare word is enough.
        if "useragent" in key_words.replace(" ", "") and _ANY_APPROVAL.search(value_words):
            return True
    return False


_is_short_claim = lru_cache(maxsize=8192)(is_claim)


def _unescape(text: str) -> str:
    """Twice, since a proxy may encode what the sender already had."""
    return unquote(unquote(text))


def _unmask(text: str) -> str:
    """Without invisible characters, Latin accents and compatibility forms such as full-width letters."""
    if text.isascii():
        return text
    return "".join(map(_plain, text))


@lru_cache(maxsize=4096)
def _plain(char: str) -> str:
    if unicodedata.category(char) in {"Cf", "Mn"}:
        return ""
    parts = unicodedata.normalize("NFKD", char)
    # A few characters expand to whole phrases, which would multiply the work.
    return parts[:3].encode("ascii", "ignore").decode() or char


def _words(text: str, split_at_capitals: bool) -> str:
    if split_at_capitals:
        text = _WORD_BREAK.sub(" ", text)
    words = _WORD.findall(_CLAUSE_BREAK.sub("|", text).lower())
    return _DENIED.sub(" |", " ".join(["", *words, ""]))
