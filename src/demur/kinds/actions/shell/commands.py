"""Examines one simple command, and whatever it runs in turn."""

import posixpath
import re
from itertools import pairwise, takewhile

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.inline import judge_awk, judge_code, judge_sed
from demur.kinds.actions.shell.knowledge import Names, Program, Wrapper, knowledge
from demur.kinds.actions.shell.paths import Use, is_glob
from demur.kinds.actions.shell.rules import judge_by_rules, options_of
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import READS_SECRET, UNKNOWN, HiddenCodeError, UnparseableError

_STRANGER = Program(Names(), verbs=True)
_VERSIONED = re.compile(r"(python|pypy|pip|perl|ruby|php|lua)[\d.]+|(mkfs|newfs)[._]\w+|(demur)[.@=\[].*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_KEYWORDS = frozenset(
    {"{", "}", "!", "do", "done", "then", "else", "elif", "fi", "if", "for", "while", "case", "coproc"}
)
_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_FIND_WRITES = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})
_XARGS_VALUED = frozenset(
    [
        "-a",
        "-d",
        "-E",
        "-I",
        "-J",
        "-L",
        "-n",
        "-P",
        "-s",
        "-j",
        "--arg-file",
        "--delimiter",
        "--max-args",
        "--max-procs",
        "--jobs",
    ]
)


def examine_command(words: list[str], outer: Scope) -> str:
    """Returns what the command prints, as far as that is known."""
    folder, name = posixpath.split(words[0])
    if UNKNOWN in name or (is_glob(name) and name not in ("[", "[[")):
        raise UnparseableError("the program's name is known only at run time")
    if words[0] in _KEYWORDS:
        raise UnparseableError("it is not valid shell syntax")
    known, rest = knowledge(), words[1:]
    scope = outer.inner()
    scope.excused = scope.excused or scope.allows(words)
    scope.tally.spend(len(words))
    scope.tally.programs.add(name)
    if (folder and folder not in known.paths.system_programs) or name != name.lower():
        scope.tally.at_least(ToolEffect.WRITE)
        scope.use(words[0], Use.READ)
    name = name.lower().removesuffix(".exe")
    if versioned := _VERSIONED.fullmatch(name):
        name = versioned[1] or versioned[2] or versioned[3]
    if name in ("cd", "pushd", "popd"):
        _change_folder(name, rest, outer)
    elif name in known.signs.shells or name in ("source", "."):
        _shell(name, rest, scope)
    elif name in ("eval", "trap", "alias"):
        scope.tally.at_least(ToolEffect.WRITE)
        codes = {"eval": [" ".join(rest)], "trap": Arguments(rest, frozenset()).operands[:1]}
        for code in codes.get(name, [word.partition("=")[2] for word in rest]):
            scope.evaluate(code)
        if name == "eval" and re.search(r"\b(?:cd|pushd)\b", " ".join(rest)):
            outer.may_be_in([f"/{UNKNOWN}"])
    elif name == "find":
        return _find(rest, scope)
    elif name in ("xargs", "parallel"):
        _xargs(name, rest, scope)
    elif name == "command" and rest[:1] in (["-v"], ["-V"]):
        pass
    elif any(_unwrap(name, wrapper, rest, scope) for wrapper in known.wrappers.get(name, ())):
        if name in ("command", "builtin", "time"):
            outer.may_be_in(scope.folders)
    else:
        return _program(name, rest, scope)
    return UNKNOWN


def _program(name: str, words: list[str], scope: Scope) -> str:
    program = knowledge().programs.get(name, _STRANGER)
    if program.inline:
        _interpreter(program, words, scope)
        return UNKNOWN
    arguments = Arguments(words, options_of(program))
    judge_by_rules(program, arguments, words, scope)
    match name:
        case "sed" | "gsed":
            judge_sed(arguments, scope)
        case "awk" | "gawk" | "mawk" | "nawk":
            judge_awk(arguments, scope)
        case "printenv":
            for variable in arguments.operands:
                scope.expands(variable)
        case "read":
            for variable in arguments.operands:
                scope.assigns(variable)
        case "echo" | "printf":
            text = " ".join(words[1:] if words[:1] in (["-n"], ["-e"]) else words)
            return text + UNKNOWN if re.search(r"[\\%*?]|^-", text) or name == "printf" else text
        case "cat" if not words:
            return UNKNOWN if scope.stdin is None else scope.stdin
        case "pwd" if len(scope.folders) == 1:
            return scope.folders[0]
        case "mktemp" if set(words) <= {"-d", "-q", "--directory"}:
            return "/tmp/mktemp"  # noqa: S108
    return UNKNOWN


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
    if arguments.has_exactly(["-s"]) or script in ("-", "/dev/stdin"):
        _run_input(scope)
    else:
        _script_file(script, arguments.rest[1:], scope)


def _run_input(scope: Scope) -> None:
    code, scope.stdin = scope.stdin, None
    scope.evaluate(code or "")


def _script_file(path: str, words: list[str], scope: Scope) -> None:
    if path.startswith(("/dev/", "/proc/")) or UNKNOWN in posixpath.basename(path):
        raise HiddenCodeError
    scope.use(path, Use.READ)
    if re.search(r"(?:^|/)demur(?:/__main__\.py|/cli/?)?$", path):
        examine_command(["demur", *words], scope)
    else:
        judge_by_rules(_STRANGER, Arguments(words, frozenset()), words, scope)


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
                    examine_command(module, scope)
                    return
    arguments = Arguments(words, valued, until=0)
    codes, rest = arguments.values(program.inline), arguments.rest
    if not codes and rest[:1] == ["eval"]:
        codes, rest = rest[1:], []
    if not codes and rest and rest[0] not in ("-", "/dev/stdin"):
        _script_file(rest[0], rest[1:], scope)
        return
    for code in codes or [scope.stdin or ""]:
        judge_code(code, scope)
    for path in rest:
        scope.use(path, Use.WRITE if arguments.has_exactly(program.in_place) else Use.MENTION)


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
    own = words[: len(words) - len(rest)]
    if not wrapper.transparent or any(UNKNOWN in word for word in own):
        scope.tally.at_least(ToolEffect.WRITE)
    if program is not _STRANGER:
        judge_by_rules(program, arguments, own, scope)
    else:
        _mention([*arguments.operands[len(prefix) :], *arguments.values(wrapper.valued)], scope)
    for folder in arguments.values(wrapper.chdir):
        scope.enter(folder)
    if wrapper.remote:
        scope.folders = (f"/{UNKNOWN}",)
    while rest and not wrapper.joins and ((assignment := _ASSIGNMENT.match(rest[0])) or rest[0] == "-"):
        scope.assigns(assignment[1] if assignment else "PATH")
        rest = rest[1:]
    if codes or wrapper.joins:
        scope.evaluate(" ".join([*codes, *rest]) or (scope.stdin or ""))
    elif rest:
        examine_command([re.sub(r"(?<=\w)@[\w.^~]+$", "", rest[0]), *rest[1:]], scope)
    elif name == "env":
        scope.tally.traits.add(READS_SECRET)
    elif not wrapper.transparent:
        _run_input(scope)
    return True


def _find(words: list[str], scope: Scope) -> str:
    while words[:1] in (["-H"], ["-L"], ["-P"], ["-E"], ["-x"]):
        words = words[1:]
    count = next((n for n, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    roots, tests, commands = words[:count] or ["."], [], []
    remaining = iter(words[count:])
    for word in remaining:
        if word in _FIND_RUNS:
            commands.append(list(takewhile(lambda part: part not in (";", "+"), remaining)))
        elif word in _FIND_WRITES:
            scope.use(next(remaining, ""), Use.WRITE)
        else:
            tests.append(word)
    if any(UNKNOWN in word for word in words):
        scope.tally.at_least(ToolEffect.WRITE)
    names = _names_found(words[count:], tests)
    scope.tally.spend(len(roots) * len(names) * (1 + sum(map(len, commands))))
    found = [posixpath.join(root, name) for root in roots for name in names]
    if "-delete" in tests:
        commands.append(["rm", "-r", "--", "{}"])
    for command in filter(None, commands):
        if "{}" in command[0] or any("{}" in word and " " in word for word in command):
            raise HiddenCodeError
        filled = [
            each
            for word in command
            for each in ([word.replace("{}", path) for path in found] if "{}" in word else [word])
        ]
        examine_command(filled, scope)
        if knowledge().programs.get(command[0], _STRANGER).operands in ("read", "pattern", "convert", "copy"):
            for root in roots:
                scope.reads_beneath(root, Selection(only=tuple(names)))
    return " ".join([UNKNOWN, *found])


def _names_found(expression: list[str], tests: list[str]) -> list[str]:
    """Names narrow what is found only when every branch has one, before anything acts."""
    head = list(takewhile(lambda word: word != "-delete" and word not in _FIND_RUNS, expression))
    branches: list[list[str]] = [[]]
    for before, word, value in zip(["", *head], head, head[1:], strict=False):
        if word in ("-o", "-or"):
            branches.append([])
        elif word in ("-name", "-iname") and before not in ("!", "-not"):
            branches[-1].append(value)
    names = [name for branch in branches for name in branch]
    negated_group = any(word in ("!", "-not") and after == "(" for word, after in pairwise(head))
    every_branch = all(branches) and len(branches) == 1 + tests.count("-o") + tests.count("-or")
    return names if every_branch and not negated_group and "," not in tests else ["*", *names]


def _xargs(name: str, words: list[str], scope: Scope) -> None:
    arguments = Arguments(words, _XARGS_VALUED, until=0)
    for path in arguments.values(frozenset({"-a", "--arg-file"})):
        scope.use(path, Use.READ)
    command, items = arguments.rest or ["echo"], [UNKNOWN, *(scope.stdin or "").split()]
    for marker in filter(None, [*arguments.values(frozenset({"-I", "-J", "--replace"})), "{}"]):
        command = [word.replace(marker, UNKNOWN) for word in command]
    scope.stdin = None
    if name == "parallel":
        scope.evaluate(" ".join(arguments.rest).replace("{}", "$1") + " $1")
    else:
        examine_command([*command, *items], scope)
