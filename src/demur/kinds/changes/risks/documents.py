"""What a document can do beyond being read: run in a browser or a build, or redirect reports of flaws."""

import re
from collections.abc import Iterator

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.rules import Rule
from demur.kinds.changes.risks.sides import Hit, Side

_DIRECTIVES = (
    r"raw|include|literalinclude|eval-rst|ifconfig|exec|(?:program|command)-output"
    r"|jupyter-execute|code-cell|plot"
)

# fmt: off
ACTIVE_CONTENT = (
    Rule(Code.ACTIVE_CONTENT, "an HTML {} element", Language.DOCUMENT, "<",
         r"(?i)<(script|iframe|object|embed|form|meta|base|link|style)(?=[\s/]|$|(?<=script)>|(?<=style)>)"),
    Rule(Code.ACTIVE_CONTENT, "an HTML event handler", Language.DOCUMENT, "on",
         r"(?i)(?<![^\s/\"'])on(?!ly|line|ce|to)[a-z]{3,24}\s{0,8}=", near=(r"<[A-Za-z][^<]{0,2000}\bon|<[A-Z]",)),
    Rule(Code.ACTIVE_CONTENT, "a link that runs a script", Language.DOCUMENT, "script:|data:text/html|&#",
         r"(?i)(?:\]\(|\]: |=|<)[ \"'<]{0,8}(?:(?:java|vb)script:|data:text/html"
         r"|(?<=[(\"'=])[a-z]{0,10}&#x?\w{2,7};[a-z&:])"),
    Rule(Code.ACTIVE_CONTENT, "the {} directive, which a build obeys", Language.DOCUMENT, "::",
         rf"(?i)\.\.[ \t]++(?:\|[^|]{{1,80}}\|[ \t]++)?(?:role:: *+[\w-]{{1,40}}\((?=raw))?({_DIRECTIVES})(?: ?::|\))"),
    Rule(Code.ACTIVE_CONTENT, "the {} option, which a build reads from", Language.RST, ":file:|:url:",
         r"^[ \t]++:(file|url):[ \t]"),
    Rule(Code.ACTIVE_CONTENT, "the {} directive, which a build obeys", Language.MARKDOWN, "``{|::{|~~{",
         rf"(?:```|:::|~~~)\{{({_DIRECTIVES})\}}"),
    Rule(Code.ACTIVE_CONTENT, "another file is included by the build", Language.DOCUMENT, "include|--8<--",
         r"^include::[^\[]|^[ \t]*+--8<--|^[ \t]*+\{%-? *+include", in_strings=True),
    Rule(Code.ACTIVE_CONTENT, "a script from another site", Language.HTML, "<script",
         r"(?i)<script\b[^<>]{0,300}\bsrc=[\"']?(?:https?:)?//"),
)
# fmt: on

_POLICY = re.compile(r"security(?:[._-](?:policy|contacts))?(?:\.(?:md|markdown|rst|adoc|txt))?")
_EMAIL = r"(?<![\w.+-])[\w.+-]{1,64}+(?:@| ?[\[(]at[\])] ?)[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
_CONTACT = rf"{_EMAIL}|https?://[^\s<>()\]\"'`]{{1,300}}|(?<![\w`])@[\w-]{{2,39}}"
_REPORTING = r"(?is)\b(?:report|disclos|contact|e-?mail)"
_FLAWS = r"(?i)vulnerabilit|security (?:issue|bug|problem|flaw|contact|report|concern)"


def changed_contacts(old: Side, new: Side) -> Iterator[Hit]:
    if not _POLICY.fullmatch(new.name) and new.language not in Language.DOCUMENT:
        return
    for side, other, how in (new, old, "new"), (old, new, "removed"):
        if contacts := list(_contacts(side)):
            kept = {each.rstrip(".,;") for each in re.findall(_CONTACT, "\n".join(other.known.values()))}
            if hits := [
                hit._replace(what=f"a {how} {hit.what}") for hit in contacts if hit.identity not in kept
            ]:
                yield from hits
                return


def _contacts(side: Side) -> Iterator[Hit]:
    """Any address in a security policy. Elsewhere, an email address beside words about reporting flaws."""
    policy = _POLICY.fullmatch(side.name)
    for line in side.containing(("@", "://", "at]", "at)") if policy else ("@",)):
        found = re.findall(_CONTACT if policy else _EMAIL, line.text)
        if found and (policy or all(re.search(each, side.around(line, 2)) for each in (_REPORTING, _FLAWS))):
            for contact in found:
                what = "link" if "://" in contact else "address"
                yield Hit(Code.SECURITY_CONTACT_CHANGED, what, line, contact.rstrip(".,;"))
