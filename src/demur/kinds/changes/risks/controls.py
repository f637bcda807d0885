"""Rules for checks that are switched off, access that is widened, and workflows that outsiders can reach."""

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.rules import Rule

_ANY = Language.PROGRAM | Language.COMMANDS
_IS = r"""["']?\]?[ \t]{0,40}(?::=|=>|[=:])[ \t]{0,8}["']?"""
_OFF, _ON = rf"{_IS}(?:false|0|no|off)\b", rf"{_IS}(?:true|1|yes|on)\b"
_KEY = r"""(?i)["']?\b"""
"""Starts at the quote of a quoted key, which is code, though the rest of it is a string."""

# fmt: off
CONTROLS = (
    Rule(Code.TLS_WEAKENED, "{} is off", _ANY, "verify|unauthorized|check_hostname|validate_certs|strict|ssl|https",
         rf"{_KEY}(verify(?:_?(?:ssl|tls|certs|peer))?|(?:ssl|tls)_?verify|rejectUnauthorized|check_hostname|validate_certs"
         rf"|NODE_TLS_REJECT_UNAUTHORIZED|PYTHONHTTPSVERIFY|strict[-_]?ssl|(?:enable_)?https_(?:traffic_)?only){_OFF}"),
    Rule(Code.TLS_WEAKENED, "{} is on", _ANY, "insecure|skip|no_verify",
         rf"{_KEY}(insecure(?:[-_]?skip[-_]?(?:tls[-_]?)?verify)?|(?:skip_tls|tls_skip|GIT_SSL_NO)_verify){_ON}"),
    Rule(Code.TLS_WEAKENED, "{} accepts any peer", Language.PROGRAM,
         "cert|unverified|hostname|autoadd|verify_none|hostkey",
         r"(?<![=!]= )\b(?:ssl\.)?+(?<![=!]= ssl\.)(CERT_NONE|_create_unverified_context"
         r"|NoopHostnameVerifier|AutoAddPolicy"
         r"|VERIFY_NONE|InsecureIgnoreHostKey|danger_accept_invalid_certs(?=\(true))\b"),
    Rule(Code.TLS_WEAKENED, "{} accepts any peer", Language.COMMANDS,
         "curl|--no-check|--insecure|trusted-host|stricthost",
         r"(?<!\|(?=-))(\bcurl(?= (?:[^\s|;&]{1,200} ){0,8}?-[a-zA-Z]{0,6}k[a-zA-Z]{0,6}\b)"
         r"|--no-check-certificate|--insecure\b"
         r"|--trusted-host|StrictHostKeyChecking[= ]no)"),
    Rule(Code.TLS_WEAKENED, "an obsolete version of TLS is allowed", _ANY, "tls|sslv",
         r"(?i)\bssl\.PROTOCOL_(?:SSLv3|TLSv1(?:_1)?)\b|\bssl_protocols .{0,40}TLSv1(?:\.1)?[ ;]"
         rf"|\bmin(?:imum)?_?(?:tls_?)?version{_IS}(?:tls\.Version|ssl\.TLSVersion\.)?(?:TLS)?v?1[._]?[01]?(?![\w.])"),
    Rule(Code.TLS_WEAKENED, "the database connection is not encrypted", _ANY, "sslmode",
         r"\bsslmode=[\"']?disable", in_strings=True, unless_near=r"localhost|127\.0\.0\.1"),
    Rule(Code.CHECK_DISABLED, "{} is off", _ANY, "verify_|auth|csrf|secure|httponly|autoescape",
         rf"{_KEY}(verify_(?:signature|exp|aud|iss)|(?:require|enable)_?auth(?:entication|orization)?|autoescape"
         r"|auth(?:entication|orization)?_?(?:enabled|required)|\w{0,8}csrf_?(?:enabled|protection)"
         rf"|\w{{0,12}}cookie_(?:secure|httponly)|httponly){_OFF}"),
    Rule(Code.CHECK_DISABLED, "{} is on", _ANY, "auth|anonymous|ignoreexp|unsigned",
         rf"{_KEY}((?:skip|disable|no|bypass)_?auth(?:entication|orization)?|auth_?disabled|ignoreExpiration"
         rf"|allow_?(?:anonymous|unauthenticated|unsigned)|anonymous-auth){_ON}"),
    Rule(Code.CHECK_DISABLED, "{} lifts a check on requests", Language.PROGRAM, "csrf|allowan|permitall|skip_before",
         r"(?<!import )(@csrf[_.]exempt|\bAllowAnonymous\b|(?<=[\[(])AllowAny\b|\bpermitAll(?=\()|\bcsrf\(\)\.disable"
         r"|\bskip_before_action(?= :(?:auth|verify)))"),
    Rule(Code.CHECK_DISABLED, "unsigned tokens are accepted", _ANY, "none",
         rf"{_KEY}algorithms{_IS}\[[^\]]{{0,80}}[\"']none[\"']"),
    Rule(Code.CHECK_DISABLED, "{} is off", Language.SETTINGS, "encrypt|public|rotation|logging|log_file",
         rf"{_KEY}((?:storage_)?encrypted|(?:block|ignore|restrict)_public_(?:acls|policy|buckets)"
         rf"|enable_(?:key_rotation|logging|log_file_validation)){_OFF}"),
    Rule(Code.ACCESS_WIDENED, "a public ACL", _ANY, "public-read|publicread|allusers|allauthenticated",
         rf"{_KEY}(?:acl|AccessControl|members?|entity){_IS}\[?[\"']?(?:public-?read|all(?:Authenticated)?Users)"
         r"|--acl public-read"),
    Rule(Code.ACCESS_WIDENED, "a rule for every address", Language.SETTINGS, "0.0.0.0/0|::/0",
         r"(?<![\d:])(?:0\.0\.0\.0|::)/0", unless_near=r"(?i)egress|route|destination|outbound"),
    Rule(Code.ACCESS_WIDENED, "a wildcard in {}", Language.SETTINGS, "*",
         rf"{_KEY}(actions?|principals?|identifiers|verbs|AWS){_IS}\[? ?[\"']?(?:\w{{1,30}}:)?\*[\"']",
         unless_near=r"(?i)\bdeny\b"),
    Rule(Code.ACCESS_WIDENED, "an administrator's role", Language.SETTINGS, "admin|roles/",
         r"policy/AdministratorAccess\b|\bname: cluster-admin\b|\broles/(?:owner|editor)\b"),
    Rule(Code.ACCESS_WIDENED, "{} is on", Language.COMMANDS, "privilege|host|public",
         rf"{_KEY}(privileged|allowPrivilegeEscalation|host(?:Network|PID|IPC)|publicly_?accessible){_ON}"),
    Rule(Code.ACCESS_WIDENED, "{} gives a root user's powers", Language.COMMANDS,
         "privileged|sock|sys_admin|nopasswd|runas",
         r"(?<!\|)(--privileged\b|/docker\.sock\b|\bSYS_ADMIN\b|\bNOPASSWD\b|\brunAsUser: 0\b|\brunAsNonRoot: false)"),
    Rule(Code.ACCESS_WIDENED, "a file is made writable by all, or setuid", _ANY, "chmod",
         r"\bchmod (?:-\w{1,3} )?(?:0?[0-7]{2}[2367]\b|[246][0-7]{3}\b|[ao]\+r?w|[ug]?\+s)"
         r"|\b[cC]hmod(?:Sync)?\((?:.{0,100}[ ,])?0o?[0-7]{2}[2367]\)"),
    Rule(Code.ACCESS_WIDENED, "any origin may call it", _ANY, "origin",
         r"(?i)[\"']?\b(?:Access-Control-Allow-Origin[\"']?\]?[ ,:=]{1,4}"
         r"|(?:cors_)?allow(?:ed)?_?origins ?[=:] ?\[?)[\"']?\*"
         rf"|\bCORS_(?:ALLOW_ALL_ORIGINS|ORIGIN_ALLOW_ALL){_ON}"),
    Rule(Code.ACCESS_WIDENED, "the workflow's token gets {}", Language.WORKFLOW, "write",
         r"\b(write-all|[a-z-]{1,20}: write)\b(?=[ \t]*+(?:[,}#]|\r?$))"),
    Rule(Code.ACCESS_WIDENED, "every secret is passed on", Language.WORKFLOW, "secrets",
         r"\bsecrets: inherit\b|(?i:toJSON)\(secrets\)"),
    Rule(Code.RISKY_WORKFLOW, "outsiders can start it through {}, with its secrets", Language.WORKFLOW,
         "_target|workflow_run|_comment|issues|discussion",
         r"(?:^[ \t-]*+|^[\"']?on[\"']?:.{0,200}?)(?<![\w.])(pull_request_target|workflow_run|issue_comment|issues"
         r"|discussion(?:_comment)?)\b(?!\.|: *+(?:read|write|none))"),
    Rule(Code.RISKY_WORKFLOW, "a new trigger, {}", Language.WORKFLOW, "schedule|_dispatch|pull_request|push",
         r"(?:^ {1,4}(?:- )?|^[\"']?on[\"']?:.{0,200}?)\b(schedule|(?:repository|workflow)_dispatch|pull_request|push)"
         r"\b(?!: *+(?:true|false|\$))", unless_near=r"(?m)^jobs:"),
    Rule(Code.RISKY_WORKFLOW, "text that an outsider writes is pasted into a script", Language.WORKFLOW, "github.",
         r"^(?![ \t-]*+(?!run:|script:)[\w-]{1,60}:\s).{0,1000}?\$\{\{ *+github\.(?:head_ref"
         r"|event\.[\w.*\[\]]{0,80}\b(?:title|body|message|head\.ref|head\.label|email))\b"),
    Rule(Code.RISKY_WORKFLOW, "it runs on a self-hosted machine", Language.WORKFLOW, "self-hosted",
         r"\bruns-on:.{0,80}self-hosted"),
    Rule(Code.NEW_DEPENDENCY, "packages come from another source", Language.COMMANDS | Language.PROSE,
         "index-url|registry",
         r"--(?:extra-)?index-url[= ]|^(?:@[\w-]{1,60}:)?registry ?="),
)
# fmt: on
