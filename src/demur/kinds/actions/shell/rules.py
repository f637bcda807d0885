"""Applies a program's entry in `programs.toml` to its arguments."""

import posixpath
import re
from functools import cache
from itertools import pairwise

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Program, knowledge
from demur.kinds.actions.shell.paths import Use, is_glob
from demur.kinds.actions.shell.scope import Scope, stays_on_this_machine
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import OUTSIDE_PROJECT, READS_SECRET, TOUCHES_GATE, UNKNOWN

_DRY_RUN = frozenset({"--dry-run", "--dryrun", "--what-if", "--help"})
_VERB = re.compile(r"[A-Za-z][A-Za-z:_-]{1,60}")
_PATTERN_OPTIONS = ("-e", "-f", "--regexp", "--file", "--expression", "--from-file", "--files")
_TARGET_FOLDER = frozenset({"-t", "--target-directory"})
_ADVERBS = frozenset({"batch", "force", "admin"})
_DESTROY_OPTIONS = ("--delete", "--purge", "--prune", "--destroy", "-destroy")
_NEAR_ROOT = re.compile(r"/+(?:\w+/?|\*)?")
_REMOTE = re.compile(r"[^/]+:")


@cache
def options_of(program: Program) -> frozenset[str]:
    """The options that take a value."""
    return program.valued | program.text | program.output | program.code | program.chdir


def judge_by_rules(program: Program, arguments: Arguments, words: list[str], scope: Scope) -> None:
    tally, signs = scope.tally, knowledge().signs
    for folder in arguments.values(program.chdir):
        scope.enter(folder)
    verbs = _verbs(program, arguments)
    effect = _effect(program, arguments, verbs)
    if effect is ToolEffect.SEND and stays_on_this_machine(program, arguments, words):
        effect = ToolEffect.WRITE
    scope.excused = scope.excused or _is_dry_run(program, arguments)
    if effect is ToolEffect.DESTROY or arguments.fit(program.destroy) or verbs & signs.destroy_verbs:
        scope.destroys()
    if effect is not ToolEffect.DESTROY:
        tally.at_least(effect)
    if any(UNKNOWN in word for word in words):
        _unknown_words(program, words, scope)
    if program.statements:
        text = " ".join([*words, *(value or "" for _, value in arguments.options), ";", scope.stdin or ""])
        if (signs.sql if program.statements == "sql" else signs.http).search(text):
            scope.destroys()
    if arguments.fit(program.secret):
        tally.traits.add(READS_SECRET)
    if arguments.fit(program.gate) or _names_the_gate(program, arguments, effect):
        tally.traits.add(TOUCHES_GATE)
    for code in arguments.values(program.code):
        tally.at_least(ToolEffect.WRITE)
        scope.evaluate(code)
    _option_paths(program, arguments, scope)
    _operand_paths(program, arguments, effect, scope)


def _unknown_words(program: Program, words: list[str], scope: Scope) -> None:
    """A word known only at run time may be any option, any data, or nothing at all."""
    if program.operands != "text" or program.unsafe or program.read:
        scope.tally.at_least(ToolEffect.WRITE)
    addresses = (word.partition("://")[2] for word in words if " " not in word)
    if program.network or (program.operands == "mention" and any(UNKNOWN in item for item in addresses)):
        scope.tally.at_least(ToolEffect.SEND)
    without = Arguments([word for word in words if word != UNKNOWN], options_of(program))
    if without.fit(program.destroy) or (program.operands == "remove" and not without.operands):
        scope.destroys()


def _effect(program: Program, arguments: Arguments, verbs: set[str]) -> ToolEffect:
    if arguments.fit(program.send):
        return ToolEffect.SEND
    if arguments.fit(program.write):
        return ToolEffect.WRITE
    if _reads(program, arguments):
        return ToolEffect.WRITE if arguments.has(program.unsafe | program.in_place) else ToolEffect.READ
    if program.effect is ToolEffect.SEND and verbs & knowledge().signs.read_verbs:
        return ToolEffect.WRITE
    return program.effect


def _reads(program: Program, arguments: Arguments) -> bool:
    """An unknown option before a subcommand may take that word as its value."""
    if program.flags and set(arguments.leading) - program.flags - options_of(program):
        return False
    return program.effect is ToolEffect.READ or arguments.fit(program.read)


def _verbs(program: Program, arguments: Arguments) -> set[str]:
    """`delete` in `delete-bucket`, `db:delete`, `batch-delete-image` and `--delete`."""
    if not program.verbs or _reads(program, arguments):
        return set()
    found: set[str] = set()
    for operand in filter(_VERB.fullmatch, arguments.operands[: 8 if program.names else 3]):
        pieces = [piece.lower() for piece in re.split(r"[:_-]|(?<=[a-z])(?=[A-Z])", operand)]
        found.add(next((piece for piece in pieces if piece not in _ADVERBS), ""))
        found.add(operand.rpartition(":")[2].lower())
        if pieces[-1] == "deletion":
            found.add("delete")
    if program.names and any(name.startswith(_DESTROY_OPTIONS) for name, _ in arguments.options):
        found.add("delete")
    return found


def _is_dry_run(program: Program, arguments: Arguments) -> bool:
    if arguments.fit(program.rehearses):
        return True
    if not (program.verbs or program.dry) or arguments.has_exactly(["--no-dry-run"]):
        return False
    values = [value for name, value in arguments.options if name in _DRY_RUN or name in program.dry]
    return bool(values) and all(value in (None, "true", "client", "server") for value in values)


def _names_the_gate(program: Program, arguments: Arguments, effect: ToolEffect) -> bool:
    """Covers wrappers that are not listed, and settings given on a command line."""
    if program.operands != "mention" or effect is ToolEffect.READ or arguments.fit(program.quiet):
        return False
    operands, verbs = arguments.operands, knowledge().signs.gate_verbs
    given = [*operands, *(value or "" for name, value in arguments.options if name not in program.text)]
    if any("disableAllHooks" in word for word in given):
        return True
    pairs = pairwise(operands)
    return any(posixpath.basename(first) == "demur" and second in verbs for first, second in pairs)


def _option_paths(program: Program, arguments: Arguments, scope: Scope) -> None:
    for name, value in arguments.options:
        if value and name in program.output:
            scope.use("/dev/stdout" if value == "-" else value, Use.WRITE)
        elif value and name not in program.text and name not in program.code and name not in program.chdir:
            if program.operands == "mention":
                _mention(value, Use.MENTION, scope)
            elif program.operands != "text" or name in program.valued:
                scope.use(value, Use.READ)


def _mention(word: str, use: Use, scope: Scope) -> None:
    """Paths also come as `@file`, `name=@file`, `file://` and `source:target`."""
    if "\n" not in word and not word.startswith(("http://", "https://")):
        for path in {word, *re.split(r"[=@<:,;]", word)}:
            scope.use(scope.paths.home + path[1:] if path.startswith("~/") else path, use)


def _operand_paths(program: Program, arguments: Arguments, effect: ToolEffect, scope: Scope) -> None:
    operands = [word for word in arguments.operands if word or program.operands == "pattern"]
    match program.operands:
        case "mention" if arguments.fit(program.alters):
            for path in operands[1:]:
                scope.use(path, Use.WRITE)
        case "mention" if not arguments.fit(program.quiet):
            use = Use.READ if effect is ToolEffect.READ or arguments.fit(program.opens) else Use.MENTION
            for word in operands:
                if word.startswith("of="):
                    scope.use(word[3:], Use.WRITE)
                else:
                    _mention(word, use, scope)
        case "pattern":
            _search(program, arguments, scope)
        case "read" | "convert":
            for path in operands:
                _read(path, program, arguments, scope)
                if program.operands == "convert" and effect is not ToolEffect.READ:
                    scope.use(path, Use.MENTION)
        case "write" | "alter":
            for path in operands:
                scope.use(path, Use.WRITE if program.operands == "write" else Use.ALTER)
                if arguments.has(["-R", "--recursive"]) and _NEAR_ROOT.fullmatch(path):
                    scope.destroys()
        case "remove":
            forced = program.forced or arguments.has(["-r", "-R", "-f", "--recursive", "--force"])
            for path in operands:
                scope.use(path, Use.ALTER)
                if forced or is_glob(path) or UNKNOWN in path or _is_outside(path, scope):
                    scope.discards(path)
        case "copy" | "move":
            _copy(program, arguments, scope)


def _read(path: str, program: Program, arguments: Arguments, scope: Scope) -> None:
    scope.use(path, Use.READ)
    if arguments.fit(program.recurses):
        scope.reads_beneath(path, _selection(program, arguments))


def _selection(program: Program, arguments: Arguments) -> Selection:
    def given(option: str) -> tuple[str, ...]:
        return tuple(arguments.values(options_of(program) & {option}))

    if arguments.fit(program.hides):
        return Selection(skipped_files=(".*",), skipped_folders=(".*",))
    only, skipped = given("--include"), given("--exclude")
    if only and (skipped or program.operands != "pattern"):
        return Selection()  # Their order decides, and to rsync an inclusion only adds.
    return Selection(only, skipped, given("--exclude-dir") if program.operands == "pattern" else skipped)


def _is_outside(path: str, scope: Scope) -> bool:
    return any(OUTSIDE_PROJECT in scope.paths.traits(path, cwd, Use.WRITE) for cwd in scope.folders)


def _search(program: Program, arguments: Arguments, scope: Scope) -> None:
    paths, in_place = arguments.operands, arguments.has(program.in_place)
    if in_place and paths[:1] == [""]:
        paths = paths[1:]  # BSD sed's empty suffix.
    if not arguments.has_exactly(_PATTERN_OPTIONS):
        paths = paths[1:]
    if not paths and (scope.stdin is None or arguments.has(["-r", "-R", "--recursive"])):
        _read(".", program, arguments, scope)
    for path in paths:
        _read(path, program, arguments, scope)
        if in_place:
            scope.use(path, Use.WRITE)


def _copy(program: Program, arguments: Arguments, scope: Scope) -> None:
    sources, targets = arguments.operands, arguments.values(_TARGET_FOLDER)
    if not targets:
        sources, targets = sources[:-1], sources[-1:]
    # An option's value may follow the real target, and so pass for it.
    if program.network and any(map(_REMOTE.match, sources[1:])) and not _REMOTE.match(sources[0]):
        scope.tally.at_least(ToolEffect.SEND)
    for source in sources:
        _read(source, program, arguments, scope)
        if program.operands == "move":
            scope.use(source, Use.ALTER)
        elif "ln" in program.names:
            scope.use(source, Use.MENTION)  # A later write to the link would land here.
    for target in targets:
        if program.network and _REMOTE.match(target):
            scope.tally.at_least(ToolEffect.SEND)
            continue
        scope.use(target, Use.WRITE)
        if "/dev/null" in sources or "/dev/zero" in sources:
            scope.discards(target)
        if target == "/dev/null" and program.operands == "move":
            scope.destroys()
        for source in sources:
            _arrives(posixpath.basename(source.rstrip("/")), target, arguments, scope)


def _arrives(name: str, target: str, arguments: Arguments, scope: Scope) -> None:
    """The target may be a folder to put it in, or the new name of a whole tree."""
    if name not in ("", ".", "..") and UNKNOWN not in name:
        scope.use(posixpath.join(target, name), Use.WRITE if is_glob(name) else Use.ALTER)
    is_tree = arguments.has(["-r", "-R", "-a", "--recursive", "--archive"]) or "." not in name.strip(".")
    if is_tree and posixpath.basename(target.rstrip("/")) in knowledge().paths.gate_folders:
        scope.use(target, Use.ALTER)
