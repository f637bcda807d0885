"""`find` and `xargs`, which run a command on files that it does not name."""

import posixpath
from collections.abc import Callable
from itertools import pairwise, takewhile

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Names, knowledge
from demur.kinds.actions.shell.paths import Use
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import UNKNOWN, HiddenCodeError

Examine = Callable[[list[str], Scope], str]

_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_FIND_WRITES = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})
_XARGS_VALUED = Names(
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


def judge_find(words: list[str], scope: Scope, examine_command: Examine) -> str:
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
        if (program := knowledge().programs.get(command[0])) and program.operands in (
            "read",
            "pattern",
            "convert",
            "copy",
        ):
            for root in roots:
                scope.reads_beneath(root, Selection(only=tuple(names)))
    return " ".join(
        [UNKNOWN, *found] if commands or "-printf" in tests or UNKNOWN in "".join(words) else found
    )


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


def judge_xargs(name: str, words: list[str], scope: Scope, examine_command: Examine) -> None:
    arguments = Arguments(words, _XARGS_VALUED, until=0)
    for path in arguments.values(frozenset({"-a", "--arg-file"})):
        scope.use(path, Use.READ)
    scope.tally.at_least(ToolEffect.WRITE)
    command, items = arguments.rest or ["echo"], (scope.stdin or "").split()
    if (
        not items
        or arguments.has_exactly(["-a", "--arg-file", "-d", "--delimiter"])
        or not is_listing(scope.stdin)
    ):
        items.insert(0, UNKNOWN)
    for marker in filter(None, [*arguments.values(frozenset({"-I", "-J", "--replace"})), "{}"]):
        command = [
            word.replace(marker, items[0] if len(items) == 1 and " " not in word else UNKNOWN)
            for word in command
        ]
    scope.stdin = None
    if name == "parallel":
        scope.evaluate(" ".join(arguments.rest).replace("{}", "$1") + " $1")
    else:
        examine_command([*command, *items], scope)


def is_listing(text: str | None) -> bool:
    """Whether it stands for the names of files, as globs."""
    return bool(text) and UNKNOWN not in str(text) and all("*" in word for word in str(text).split())
