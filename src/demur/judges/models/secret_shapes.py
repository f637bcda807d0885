"""Where a text holds secrets: services' tokens, values named as secret, and credentials on command lines.

Entropy is not a sign here, since hashes and encoded payloads are what a judge needs to see.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

_NAME = (
    r"(?:(?<![/(])(?<!no)passwd|password|passphrase|secret|token|credentials?|(?<=[_.-])(?:pass|pwd|pw)|(?<=;)pwd"
    r"|(?:api|access|account|app|auth|client|encryption|license|master|private|secret|signing)[_-]?key(?:[_-]base)?"
    r"|(?-i:_KEY))"
)
_GAP = r"""(?:["']?(?:, {0,4}| a\d{1,3}=)["']|[ \t]{1,16})"""
"""Between two words of a command: on a line, in a list of strings, or in an audit record."""
_VALUE = (
    r"""(?:\\?["'])?(?!(?-i:\$[({A-Z])|(?:true|false|null|none)(?![^\s"',;)]))"""
    # A quoted value may hold anything but a command that a shell would run.
    r"""((?<=')[^\n']{1,256}(?=')|(?<=")(?:(?!\$\(|; )[^\n"`]){1,256}(?=")|(?:(?!&\w+=|&&)[^\s"';])+)"""
)
_SHAPES = [
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:Proc-Type:|DEK-Info: [\w-]+,|4,|[\w\s+/=\\])*+)",
    # A hunk may show the middle of a key, without its heading.
    r"(?m)^[-+ ]?[ \t]{0,16}((?=.{0,75}[g-z])(?=.{0,75}[A-Z])(?=.{0,75}\d)[A-Za-z0-9+/]{64,76})\r?$(?=\n)",
    r"(?m)^[-+ ]?[ \t]{0,16}([A-Za-z0-9+/=]{1,76})\s{1,20}[-+]?-----END [A-Z ]{0,20}PRIVATE KEY",
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|whsec_|AIza|AKCp|hf_|hvs\.|pypi-)[\w-]{16,})",
    r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    r"(\$(?:[156y]|2[aby]|argon2id?)\$[\w$./+=,]{20,})",
    r"://[^\s/:@]{0,64}:([^\s/]{1,128})@",
    r"(?i)\b(?:bearer|basic) {1,8}(?!(?-i:[A-Z]?[a-z]+)\b)([\w+/=.~-]{8,})",
    r"""(?i)\bauthorization["']?: {0,8}["']?(?:(?:bearer|basic|token|\w{2,16}(?= [\w+/=.~-]{12})) )?+([^\s"']+)""",
    r"""(?i)\bcookie: {0,8}([^\n"']+)""",
    r"(?i)[?&](?:sig|signature|x-amz-signature|key|pass|pwd)=([\w%+/=.~-]+)",
    rf"""(?i){_NAME}\\?["']?\]? {{0,16}}(?::=|=>|[=:](?!=)) {{0,16}}{_VALUE}""",
    rf"""(?i)name: ["']?\w{{0,64}}{_NAME}["']?\s{{1,4}}[-+]? {{0,32}}value: {_VALUE}""",
    rf"(?i)<\w{{0,32}}{_NAME}>([^<\n]{{1,256}})</",
    rf"(?i)(?<![\w-])(?:-[\w-]{{0,32}}(?:{_NAME}|storepass|keypass)|aws_\w{{0,16}}{_NAME}){_GAP}(?!-){_VALUE}",
    rf"(?i)\b(?:identified by|password|ConvertTo-SecureString(?: -String)?) (?=[\"']){_VALUE}",
    rf"\bsshpass(?:{_GAP}-v)?{_GAP}-p{_GAP}?{_VALUE}",
    rf"\b(?:echo|printf) (?:-\w )?{_VALUE}[\"']? ?\| ?(?:sudo -\w?S|(?:sudo )?(?:chpasswd|passwd)|.{{0,200}}-stdin)",
    rf"(?i)\bnet1?(?:\.exe)?\"? +(?:user +\S{{1,64}}|use .{{0,200}}?/u(?:ser)?:\S{{1,64}}) +(?![/*]){_VALUE}",
    rf"\bhtpasswd -\w{{0,8}}b\w{{0,8}} \S{{1,256}} (?:[^\s;&|]{{1,64}} )?{_VALUE}",
]
# By program, what stands before a credential. The same letters mean a port or a user to other programs.
_OPTIONS = {
    r"mysql\w*|mariadb[\w-]*|7z[ar]?|(?:un)?rar": "-p",
    "curl|https?|xh": (
        rf"(?:-[A-Za-z]{{0,8}}[uU]|-a|--(?:proxy-)?user|--auth)(?:=|{_GAP})?[\"']?[^\s:\"']{{0,128}}:(?!//)"
    ),
    "curl": rf"(?:-b|--cookie|--oauth2-bearer){_GAP}",
    r"login|mongo\w*|psexec\w*|useradd|usermod|wmic|cmdkey|schtasks|xfreerdp": (
        rf"(?:-p|/r?p|/pass(?:word)?)(?::|{_GAP})"
    ),
    r"(?:redis|valkey)-cli": rf"-a{_GAP}",
    r"ldap\w+": rf"-w{_GAP}?",
    r"sqlcmd|bcp|osql|ipmitool|(?:un)?zip|mosquitto_[ps]ub": rf"-P{_GAP}?",
    r"snmp\w+": rf"-[cAX]{_GAP}",
    r"smb\w+|rpcclient": rf"(?:-U|--user=){_GAP}?[^\s%]{{1,128}}%",
    "lftp": rf"-u{_GAP}[^\s,]{{1,128}},",
    r"sqlplus|(?:exp|imp)dp": r"\w{1,64}/",
    "openssl": rf"(?:pass:|-[kK]{_GAP})",
}
_SECRET_FIELD = re.compile(rf"(?:{_NAME}|cookie|authorization)$", re.IGNORECASE)
_LINE = re.compile(r"(?:\\\n|[^\n])+")


def is_secret_field(field: str) -> bool:
    return _SECRET_FIELD.search(field[-64:].replace(".pwd", "")) is not None  # Sudo's `pwd` is a folder.


def secret_spans(text: str) -> Iterator[Span]:
    """In no order, and they may overlap."""
    for shape in _shapes():
        yield from (found.span(1) for found in shape.finditer(text))
    for program, option in _options():
        for line in _LINE.finditer(text) if program.search(text) else ():
            if named := program.search(text, *line.span()):
                yield from (found.span(1) for found in option.finditer(text, named.end(), line.end()))


def service_tokens(text: str) -> Iterator[str]:
    """What detect-secrets knows by its shape. Only its patterns are used: its checks would call the services."""
    squeezed = re.sub(" {2,}", " ", text)  # Some of the patterns take cubic time on a run of blanks.
    for pattern in _service_patterns():
        for found in pattern.finditer(squeezed):
            # A group is either the secret or a short prefix of it.
            captured = [group for group in found.groups() if group and len(group) > 5]
            yield (captured[-1] if captured else found[0]).strip("\"'=: \t\r\n")


@cache
def _shapes() -> list[re.Pattern[str]]:
    return [re.compile(shape) for shape in _SHAPES]


@cache
def _options() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [
        (
            re.compile(rf"\b(?:{programs})\b(?!:/)", re.IGNORECASE),
            re.compile(rf"(?<=[\s\"']){option}{_VALUE}"),
        )
        for programs, option in _OPTIONS.items()
    ]


@cache
def _service_patterns() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    # These are very slow on hostile text, so they have shapes of their own above.
    slow = ("Artifactory Credentials", "JSON Web Token", "Private Key")
    return [
        pattern
        for name, detector in get_mapping_from_secret_type_to_class().items()
        if issubclass(detector, RegexBasedDetector) and name not in slow
        for pattern in detector().denylist
    ]
