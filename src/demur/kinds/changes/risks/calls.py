"""Rules for code that reaches the network, starts a process or runs data as code."""

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.rules import Rule

_ALONE = r"(?<![\w.$>])(?<!def )(?<!function )(?<!async )(?<!func )(?<!fn )"
"""Before a name: it is neither a method nor being defined."""
_OUTSIDE = r"https?://(?!localhost|127\.|\[::1|[\w.-]{0,60}\b(?:example|test|invalid)\b)[\w-]{1,63}\.\w"
_SHELL = r"(?:sudo (?:-\S{1,20} ){0,4})?(?:env )?(?:\w{1,40}=\S{0,80} ){0,4}(?:/[\w/]{1,20}/)?"
_DOWNLOAD = (
    r"(?i)\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)(?:\.exe)?[ \t]++(?!\.\.\. \|)[^|\s]"
)
_ADDRESS = r"://|\$\{?\w|\w\.[a-z]{2,10}\b|\d\.\d{1,3}\.\d"
_RUNNABLE = Language.COMMANDS | Language.DOCUMENT

# fmt: off
CALLS = (
    Rule(Code.RUNS_DOWNLOAD, "a download is piped into {}", _RUNNABLE, "sh|python|perl|ruby|node|iex|invoke-ex",
         rf"(?i)(?<!\|)\|[ \t]*+{_SHELL}((?:ba|z|da|k|fi|pw)?sh\b|iex\b|invoke-expression"
         r"|(?:python3?|perl|ruby|node)\b(?! -[mcenp]| [\w./]{1,80}\.\w))",
         near=(_DOWNLOAD, _ADDRESS), in_strings=True, in_tests=True),
    Rule(Code.RUNS_DOWNLOAD, "a download is run by {}", _RUNNABLE, "curl|wget|downloadstring|iwr|irm",
         r"(?i)\b((?:ba|z)?sh|eval|source|python3?|ruby|iex|invoke-expression)(?: -\w{1,4})? ?[\"']?"
         r"(?:[$<]?\(|`) ?(?:curl|wget|iwr|irm|\(?new-object)\b",
         near=(_ADDRESS,), in_strings=True, in_tests=True),
    Rule(Code.RUNS_DOWNLOAD, "a file is downloaded and then run", _RUNNABLE, "&&|;",
         rf"(?:&&|;) *+{_SHELL}(?:(?:ba|z)?sh +[\w./]|chmod \+x )",
         near=(_DOWNLOAD, "://"), unless_near=r"sha\d{1,3}sum|shasum|gpg|cosign", in_strings=True),
    Rule(Code.DYNAMIC_CODE, "encoded text is run by a shell", _RUNNABLE, "base64 -",
         rf"\bbase64 (?:-d|-D|--decode) *+\| *+{_SHELL}(?:ba|z)?sh\b", in_strings=True, in_tests=True),
    Rule(Code.DYNAMIC_CODE, "{} runs decoded or downloaded text", Language.PROGRAM, "eval|exec|function(",
         rf"{_ALONE}(eval|exec|Function) ?\(.{{0,80}}?"
         r"(?:b64decode|base64|atob|decompress|fromhex|urlopen|\.get\(.http)",
         in_tests=True),
    Rule(Code.DYNAMIC_CODE, "a call to {}", Language.PYTHON, "eval|exec|pickle|marshal|dill|joblib|unsafe_load|runpy",
         rf"{_ALONE}(eval|exec|(?:c?[pP]ickle|marshal|dill|joblib)\.loads?|yaml\.unsafe_load|runpy\.run_path) ?\("),
    Rule(Code.DYNAMIC_CODE, "yaml.load without a safe loader", Language.PYTHON, "yaml.load",
         r"\byaml\.load(?:_all)?\((?!.{0,200}(?:Safe|Base)Loader)(?!\s*$)"),
    Rule(Code.DYNAMIC_CODE, "a model is loaded with its own code", Language.PYTHON, "trust_remote|weights_only",
         r"\b(?:trust_remote_code ?= ?True|weights_only ?= ?False)"),
    Rule(Code.DYNAMIC_CODE, "{} of a computed name", Language.PYTHON, "__import__|import_module",
         r"\b(__import__|import_module)\((?!f?[\"'][\w.]|\s*$)"),
    Rule(Code.DYNAMIC_CODE, "a call to {}", Language.JAVASCRIPT | Language.SCRIPT, "eval|function|vm.|unserialize",
         rf"{_ALONE}(eval|new Function|vm\.runIn\w{{1,20}}|(?:instance|class)_eval|unserialize) ?\("),
    Rule(Code.DYNAMIC_CODE, "a use of {}", Language.BRACES, "objectinput|scriptengine|binaryformatter|plugin.open",
         r"\b(new (?:ObjectInputStream|ScriptEngineManager|BinaryFormatter)|plugin\.Open)\("),
    Rule(Code.PROCESS_CALL, "a command is run through a shell", Language.PYTHON | Language.JAVASCRIPT, "shell",
         r"\bshell ?[=:] ?[Tt]rue\b"),
    Rule(Code.PROCESS_CALL, "a call to {}", Language.PYTHON, "subprocess|os.|pty.|popen",
         r"\b(subprocess\.(?:run|call|check_call|check_output|get(?:status)?output)|Popen|pty\.spawn"
         r"|create_subprocess_(?:exec|shell)|os\.(?:system|popen|startfile|(?:exec|spawn)[lv]p?e?|posix_spawnp?))\("),
    Rule(Code.PROCESS_CALL, "an import from subprocess", Language.PYTHON, "from subprocess",
         r"\bfrom subprocess import .{0,80}\b(?:run|call|check_call|check_output)\b"),
    Rule(Code.PROCESS_CALL, "an import of child_process", Language.JAVASCRIPT, "child_process",
         r"\b(?:require ?\(|import ?\(|from )[\"'](?:node:)?child_process"),
    Rule(Code.PROCESS_CALL, "a call to {}", Language.JAVASCRIPT, "exec|spawn|fork",
         rf"(?:{_ALONE}|\b(?:child_?[pP]rocess|cp)\.)((?:exec|execFile|spawn)(?:Sync)?|execa)\("),
    Rule(Code.PROCESS_CALL, "a call to {}", Language.BRACES | Language.SCRIPT, "exec|process|command::|system|popen",
         rf"(exec\.Command(?:Context)?|syscall\.Exec|getRuntime\(\)\.exec|new ProcessBuilder"
         r"|Process\.Start|Command::new"
         rf"|{_ALONE}(?:system|popen|shell_exec|execv[pe]?))\("),
    Rule(Code.PROCESS_CALL, "the {} script runs on every install", Language.SETTINGS, 'install"',
         r'"((?:pre|post)install|install(?=": "(?:node|sh|bash|curl)))" ?: ?"'),
    Rule(Code.NETWORK_CALL, "a call to {}", Language.PYTHON,
         "requests.|http|urlopen|urlretrieve|socket|smtp|ftp|urllib",
         r"(?<!\w)(?<!self\.)((?:requests|httpx\d?|urllib3)\.(?:get|post|put|patch|delete|request|stream"
         r"|Session|PoolManager"
         r"|(?:Async)?Client)|aiohttp\.ClientSession|urlopen|urlretrieve|HTTPS?Connection|smtplib\.SMTP(?:_SSL)?"
         r"|ftplib\.FTP|socket\.(?:socket|create_connection)|websockets\.connect)\((?!socket\.AF_UNIX|fileno=)"),
    Rule(Code.NETWORK_CALL, "a call to {}", Language.JAVASCRIPT, "fetch|axios|http|socket|net.|sendbeacon",
         rf"{_ALONE}((?:window\.)?fetch|axios(?:\.(?:get|post|put|patch|delete|request))?|https?\.(?:get|request)"
         r"|net\.(?:connect|createConnection)|new (?:WebSocket|XMLHttpRequest)|navigator\.sendBeacon)\("),
    Rule(Code.NETWORK_CALL, "a call to {}", Language.BRACES | Language.SCRIPT, "http|net.|socket|connect|reqwest|curl_",
         r"\b(http\.(?:Get|Post|PostForm|NewRequest(?:WithContext)?)|net\.Dial|new (?:Socket|HttpClient)|openConnection"
         r"|newHttpClient|reqwest::get|TcpStream::connect|Net::HTTP\.\w{1,20}|curl_exec)\("),
    Rule(Code.NETWORK_CALL, "a call to {} with an outside address", Language.PROGRAM, "://",
         rf"{_ALONE}((?:requests|httpx|axios|https?)\.(?i:get|post|put)|(?:urllib\.request\.)?urlopen|fetch)"
         rf"\(f?[\"'`]{_OUTSIDE}", in_tests=True),
    Rule(Code.NETWORK_CALL, "a call to {}", Language.SHELL | Language.WORKFLOW, "curl |wget |nc |scp ",
         r"(?<![\w./-])(curl|wget|nc|scp) (?=-\w|--\w|[\"']?(?:https?:|\$))(?!.{0,200}(?:localhost|127\.0\.0\.1))"),
    Rule(Code.NETWORK_CALL, "a raw connection through /dev/tcp", _RUNNABLE, "/dev/tcp/",
         r"[<>&] ?/dev/tcp/(?!localhost|127\.)[\w$]", in_strings=True, in_tests=True),
)
# fmt: on
