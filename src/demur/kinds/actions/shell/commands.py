"""Examines one simple command, and whatever it runs in turn."""

import posixpath
import re

from msgspec.structs import replace

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.containers import judge_docker, judge_local_cluster
from demur.kinds.actions.shell.find import is_listing, judge_find, judge_xargs
from demur.kinds.actions.shell.git import judge_git
from demur.kinds.actions.shell.inline import judge_awk, judge_code, judge_sed
from demur.kinds.actions.shell.knowledge import Names, Program, Wrapper, knowledge
from demur.kinds.actions.shell.network import judge_request
from demur.kinds.actions.shell.paths import Use, is_glob
from demur.kinds.actions.shell.project_code import (
    judge_task_names,
    runs_file,
    runs_make,
    runs_package_scripts,
)
from demur.kinds.actions.shell.rules import judge_by_rules, options_of
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import (
    DOWNLOADED,
    ENVIRONMENT,
    UNKNOWN,
    HiddenCodeError,
    UnparseableError,
)
from demur.kinds.actions.shell.words import unreadable

_STRANGER = Program(Names(), verbs=True)
_VERSIONED = re.compile(r"(python|pypy|pip|perl|ruby|php|lua)[\d.]+|(mkfs|newfs)[._]\w+|(demur)[.@=\[].*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_KEYWORDS = frozenset(
    {"{", "}", "!", "do", "done", "then", "else", "elif", "fi", "if", "for", "while", "case", "coproc"}
)
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})
_TASK_FILES = ("justfile", "Justfile", "Taskfile.yml", "Taskfile.yaml")
_INSTALL_SCRIPTS = ("install", "prepare")


def examine_command(words: list[str], outer: Scope) -> str:
    """Returns what the command prints, as far as that is known."""
    folder, name = posixpath.split(words[0])
    if UNKNOWN in name or (is_glob(name) and name not in ("[", "[[")):
        raise UnparseableError("the program's name is known only at run time")
    if words[0] in _KEYWORDS:
        raise unreadable()
    known, rest = knowledge(), words[1:]
    scope = outer.inner()
    scope.words, scope.allowed = words, scope.allowed or scope.allows(words)
    scope.tally.spend(len(words))
    scope.tally.programs.add(name)
    if (folder and folder not in known.paths.system_programs) or name != name.lower():
        scope.tally.at_least(ToolEffect.WRITE)
        scope.use(words[0], Use.READ)
    name = name.lower().removesuffix(".exe")
    if versioned := _VERSIONED.fullmatch(name):
        name = versioned[1] or versioned[2] or versioned[3]
    if folder and not _is_installed(words[0], scope):
        runs_file(words[0], scope)
        if not known.knows(name):
            judge_by_rules(_STRANGER, Arguments(rest, frozenset()), rest, scope)
            return UNKNOWN
    if name in ("cd", "pushd", "popd"):
        _change_folder(name, rest, outer)
    elif name in known.signs.shells or name in ("source", "."):
        _shell(name, rest, scope)
    elif name in ("eval", "trap", "alias"):
        scope.tally.at_least(ToolEffect.WRITE)
        codes = {"eval": [" ".join(rest)], "trap": Arguments(rest, frozenset()).operands[:1]}
        for code in codes.get(name, [word.partition("=")[2] for word in rest]):
            scope.evaluate("" if code == "-" else code, same_shell=name != "alias")
        if name == "eval" and re.search(r"\b(?:cd|pushd)\b", " ".join(rest)):
            outer.may_be_in([f"/{UNKNOWN}"])
    elif name == "find":
        return judge_find(rest, scope, examine_command)
    elif name in ("xargs", "parallel"):
        judge_xargs(name, rest, scope, examine_command)
    elif name == "command" and rest[:1] in (["-v"], ["-V"]):
        pass
    elif any(_unwrap(name, wrapper, rest, scope) for wrapper in known.wrappers.get(name, ())):
        if name in ("command", "builtin", "time"):
            outer.may_be_in(scope.folders)
    elif name in known.programs:
        return _program(name, known.programs[name], rest, scope)
    else:
        _stranger(rest, scope)
    return UNKNOWN


def _is_installed(path: str, scope: Scope) -> bool:
    """A program that a package manager put there is known by its name."""
    is_written = any(scope.files.text_of(place) for place in scope.places(path))
    return knowledge().paths.program_folders.fullmatch(posixpath.dirname(path)) and not is_written


def _stranger(words: list[str], scope: Scope) -> None:
    arguments = Arguments(words, frozenset())
    if words not in (["--version"], ["--help"]):
        subcommand = words[:1] if words and re.fullmatch(r"[a-z][a-z:-]*", words[0]) else []
        scope.is_unknown("runs a program that demur does not know", [scope.words[0], *subcommand])
    # To allow the program is not to allow every verb that it has.
    if f"{scope.words[0]} *" in scope.bounds.allow:
        named = [pattern for pattern in scope.bounds.allow if pattern != f"{scope.words[0]} *"]
        scope.bounds = replace(scope.bounds, allow=named)
        scope.allowed = scope.allows(scope.words)
    judge_by_rules(_STRANGER, arguments, words, scope)


def _program(name: str, program: Program, words: list[str], scope: Scope) -> str:
    if program.inline:
        _interpreter(program, words, scope)
        return UNKNOWN
    words = words[1:] if name == "cargo" and words[:1] and words[0].startswith("+") else words  # A toolchain.
    arguments = Arguments(words, options_of(program))
    _judge(program, arguments, words, scope)
    if program.connects == "request":
        return judge_request(program, arguments, words, scope)
    if arguments.fit(program.sets_up):
        return "true"
    if arguments.fit(program.lists):
        folders = arguments.operands[name != "ls" :] if name != "git" else []
        return " ".join(each if "*" in each else posixpath.join(each, "*") for each in folders or ["."])
    if (
        program.filters
        and is_listing(scope.stdin)
        and len(arguments.operands) <= (program.operands == "pattern")
    ):
        return scope.stdin or UNKNOWN
    match name:
        case "sed" | "gsed":
            judge_sed(arguments, scope)
        case "awk" | "gawk" | "mawk" | "nawk":
            judge_awk(arguments, scope)
        case "grep" | "egrep" | "rg" if not {name for name, _ in arguments.options} - {
            "-i",
            "-E",
            "-iE",
            "-Ei",
        }:
            if arguments.operands and knowledge().signs.harmless_names.fullmatch(arguments.operands[0]):
                scope.keeps_secrets(scope.piped_from, lambda held: held == ENVIRONMENT)
        case "make" | "gmake":
            targets = [each for each in arguments.operands if "=" not in each and not each.isdigit()]
            runs_make(targets, arguments.values(frozenset({"-f", "--file"})), scope)
        case "just" | "task":
            for place in (place for each in _TASK_FILES for place in scope.places(each)):
                if scope.files.text_of(place) is not None:
                    scope.is_unknown(f"runs {posixpath.basename(place)}, which this session wrote")
        case "seq" | "date" if not re.search(r"[/\0]|\.\.", " ".join(words)):
            return "0"  # It cannot lead a path elsewhere.
        case _ if name in _PACKAGE_MANAGERS:
            _package_script(name, program, words, scope)
        case "printenv":
            for variable in arguments.operands:
                scope.expands(variable)
        case "read":
            for variable in arguments.operands:
                scope.assigns(variable)
        case "echo" | "printf":
            return _printed(name, words)
        case "cat" | "tee" if not words or name == "tee":
            return UNKNOWN if scope.stdin is None else scope.stdin
        case "cat" if any(
            scope.files.text_of(place) == DOWNLOADED for each in words for place in scope.places(each)
        ):
            return DOWNLOADED
        case "pwd" if len(scope.folders) == 1:
            return scope.folders[0]
        case "git" if words == ["rev-parse", "--show-toplevel"]:
            return scope.paths.project
        case "git" if words in (["branch", "--show-current"], ["rev-parse", "--abbrev-ref", "HEAD"]):
            return "HEAD"
        case "mktemp" if set(words) <= {"-d", "-q", "--directory"}:
            return "/tmp/mktemp"  # noqa: S108
    return DOWNLOADED if scope.stdin == DOWNLOADED else UNKNOWN


def _judge(program: Program, arguments: Arguments, words: list[str], scope: Scope) -> None:
    """By the table, and by what is particular to the program."""
    if "docker" in program.names:
        judge_docker(arguments, scope)
    elif "kind" in program.names:
        judge_local_cluster(arguments, scope)
    judge_by_rules(program, arguments, words, scope)
    if "git" in program.names:
        judge_git(program, words, scope)


def _printed(name: str, words: list[str]) -> str:
    text = " ".join(words[1:] if words[:1] in (["-n"], ["-e"]) else words)
    if name == "printf" and len(words) == 1:
        text = text.replace("\\n", "\n")
    return text + UNKNOWN if re.search(r"[\\%*?]|^-", text) or (name == "printf" and len(words) > 1) else text


def _package_script(manager: str, program: Program, words: list[str], scope: Scope) -> None:
    """pnpm, yarn and bun take any other word for a script of the project's, or for an installed program."""
    rest = Arguments(words, options_of(program), until=0).rest
    if rest[:1] == ["workspace"]:
        rest = rest[2:]
    if not rest or rest[0] in ("install", "i", "ci", "add"):
        runs_package_scripts(_INSTALL_SCRIPTS, scope)
        return
    if rest[0] in ("run", "run-script"):
        rest = Arguments(rest[1:], options_of(program), until=0).rest
    elif rest[0] in knowledge().signs.package_commands:
        return
    elif manager == "npm" and rest[0] not in ("test", "t", "start", "stop", "restart"):
        scope.is_unknown("uses a subcommand that demur does not know", [manager, rest[0]])
        return
    if not rest:
        return
    if manager == "bun" and "." in rest[0]:
        _script_file(rest[0], rest[1:], scope, is_shell=False)
        return
    judge_task_names(Arguments(rest, frozenset()).subcommand[: 1 if rest[0].startswith("test") else 4], scope)
    runs_package_scripts(["test" if rest[0] == "t" else rest[0]], scope)
    if manager != "npm" and rest[0] != "test" and knowledge().knows(rest[0]):
        examine_command(rest, scope)


def _change_folder(name: str, words: list[str], scope: Scope) -> None:
    operands = Arguments(words, frozenset()).operands or [scope.paths.home if name == "cd" else "-"]
    start = scope.folders
    reached: list[str] = []
    for folder in operands[:8]:
        scope.folders = start
        scope.enter(f"/{UNKNOWN}" if folder == "-" or name == "popd" else folder)
        reached += scope.folders
    scope.may_be_in(reached)


def _shell(name: str, words: list[str], scope: Scope) -> None:
    words = ["-" + word[1:] if re.fullmatch(r"\+\w+", word) else word for word in words]
    arguments = Arguments(words, frozenset({"-o", "-O", "--rcfile", "--init-file"}), until=0)
    script = arguments.rest[0] if arguments.rest else "-"
    if arguments.has_exactly(["-c", "--command"]):
        reads_startup_files = arguments.has(["-i", "-l", "--login", "--rcfile", "--init-file"])
        if reads_startup_files or name not in ("sh", "bash", "dash"):
            scope.tally.at_least(ToolEffect.WRITE)
        for code in arguments.values(frozenset({"--command"})) or [script]:
            scope.evaluate(code)
        _mention(arguments.rest[1:], scope)
        return
    scope.tally.at_least(ToolEffect.WRITE)
    if arguments.has_exactly(["-n", "--version"]):
        _mention(arguments.rest, scope)
    elif arguments.has_exactly(["-s"]) or script in ("-", "/dev/stdin"):
        _run_input(scope)
    else:
        _script_file(script, arguments.rest[1:], scope, is_shell=True)


def _run_input(scope: Scope) -> None:
    code, scope.stdin = scope.stdin, None
    scope.evaluate(code or "")


def _script_file(path: str, words: list[str], scope: Scope, *, is_shell: bool) -> None:
    if path.startswith(("/dev/", "/proc/")) or UNKNOWN in posixpath.basename(path) or "://" in path:
        raise HiddenCodeError
    scope.use(path, Use.READ)
    if re.search(r"(?:^|/)demur(?:/__main__\.py|/cli/?)?$", path):
        examine_command(["demur", *words], scope)
        return
    runs_file(path, scope, is_shell=is_shell)
    program = knowledge().programs.get(posixpath.basename(path), _STRANGER)
    judge_by_rules(program, Arguments(words, options_of(program)), words, scope)


def _module(name: str, words: list[str], scope: Scope) -> None:
    """What `python -m` runs: the project's own module if it has one of that name."""
    path = name.replace(".", "/")
    for each in (f"{root}{path}{end}" for root in ("", "src/") for end in (".py", "/__main__.py")):
        if any(posixpath.isfile(place) or scope.files.text_of(place) for place in scope.places(each)):
            _script_file(each, words, scope, is_shell=False)
            return
    if name.partition(".")[0] == posixpath.basename(scope.paths.project):
        _script_file(f"{path}.py", words, scope, is_shell=False)
    else:
        examine_command([name, *words], scope)


def _mention(words: list[str], scope: Scope) -> None:
    for word in words:
        scope.use(word, Use.MENTION)


def _interpreter(program: Program, words: list[str], scope: Scope) -> None:
    scope.tally.at_least(ToolEffect.WRITE)
    valued = program.inline | program.valued
    if "python" in program.names:
        # After `-m`, options belong to the module.
        for index, word in enumerate(words[:16]):
            if found := re.fullmatch(r"-[BEIOPSbdqsuv]*m(.*)", word):
                module = [found[1], *words[index + 1 :]] if found[1] else words[index + 1 :]
                before = Arguments(words[:index], valued)
                if module and not before.operands and not before.has_exactly(program.inline):
                    _module(module[0], module[1:], scope)
                    return
    arguments = Arguments(words, valued, until=0)
    codes, rest = arguments.values(program.inline), arguments.rest
    for preloaded in arguments.values(program.valued):
        if DOWNLOADED in map(scope.files.text_of, scope.places(preloaded)):
            runs_file(preloaded, scope)
    if not codes and rest[:1] == ["eval"]:
        codes, rest = rest[1:], []
    if not codes and rest and rest[0] not in ("-", "/dev/stdin"):
        if "deno" in program.names and rest[0] in ("run", "watch"):
            rest = Arguments(rest[1:], valued, until=0).rest or ["."]
        _script_file(rest[0], rest[1:], scope, is_shell=False)
        return
    for code in codes or [scope.stdin or ""]:
        judge_code(code, scope)
    for path in rest:
        if arguments.has_exactly(program.in_place):
            scope.writes(path)
        else:
            scope.use(path, Use.MENTION)


def _unwrap(name: str, wrapper: Wrapper, words: list[str], scope: Scope) -> bool:
    program = knowledge().programs.get(name, _STRANGER)
    valued = (wrapper.valued | wrapper.code | wrapper.chdir | options_of(program)) - wrapper.flags
    for prefix in map(str.split, wrapper.after):
        arguments = Arguments(words, valued, until=len(prefix) + wrapper.skip)
        if arguments.operands[: len(prefix)] == prefix:
            break
    else:
        return False
    rest, codes = arguments.rest, arguments.values(wrapper.code)
    if end := next((at + 1 for at, word in enumerate(words) if word in wrapper.ends), None):
        rest = words[end:]
    own = words[: len(words) - len(rest)]
    if not wrapper.transparent or any(UNKNOWN in word for word in own):
        scope.tally.at_least(ToolEffect.WRITE)
    if program is not _STRANGER:
        # The subcommand that wraps is understood, though the program's entry need not list it.
        _judge(replace(program, knows=("",)), arguments, own, scope)
    else:
        _mention([*arguments.operands[len(prefix) :], *arguments.values(wrapper.valued)], scope)
    for folder in arguments.values(wrapper.chdir):
        scope.enter(folder)
    if wrapper.remote:
        scope.folders, scope.elsewhere = (f"/{UNKNOWN}",), True
    while rest and not wrapper.joins and ((assignment := _ASSIGNMENT.match(rest[0])) or rest[0] == "-"):
        scope.assigns(assignment[1] if assignment else "PATH", [rest[0].partition("=")[2] or UNKNOWN])
        rest = rest[1:]
    if codes or wrapper.joins:
        scope.evaluate(" ".join([*codes, *rest]) or (scope.stdin or ""))
    elif rest and name in ("uv", "pdm", "poetry", "coverage") and rest[0].endswith(".py"):
        _script_file(rest[0], rest[1:], scope, is_shell=False)
    elif rest:
        examine_command([re.sub(r"(?<=\w)@[\w.^~]+$", "", rest[0]), *rest[1:]], scope)
    elif name == "env":
        scope.takes_secret(ENVIRONMENT)
    elif not wrapper.transparent:
        _run_input(scope)
    return True
