"""Applies a program's entry in `programs.toml` to its arguments."""

import posixpath
import re
from functools import cache
from itertools import pairwise

from demur.kinds.actions import fields
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.containers import is_local_cluster
from demur.kinds.actions.shell.knowledge import Program, knowledge
from demur.kinds.actions.shell.network import host_of, judge_connection, sends_to
from demur.kinds.actions.shell.paths import Use, is_glob
from demur.kinds.actions.shell.project_code import judge_task_names, runs_build
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.trees import Selection
from demur.kinds.actions.shell.types import (
    CHANGES_REMOTE,
    DOWNLOADED,
    ENVIRONMENT,
    OUTSIDE_PROJECT,
    PERSISTS,
    TOUCHES_GATE,
    UNKNOWN,
    UNKNOWN_DESTINATION,
)

_DRY_RUN = frozenset({"--dry-run", "--dryrun", "--what-if", "--help"})
_REHEARSAL = re.compile(r"--dry-?run(?:=(?:true|client|server))?")
_VERB = re.compile(r"[A-Za-z][A-Za-z:_-]{1,60}")
_PATTERN_OPTIONS = ("-e", "-f", "--regexp", "--file", "--expression", "--from-file", "--files")
_SQL_FILE = frozenset({"-f", "--file"})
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
    if program.names:
        _understand(program, arguments, scope)
    scope.destroys_nothing |= arguments.fit(program.rehearses) or _is_dry_run(program, arguments)
    verbs = _verbs(program, arguments)
    effect = ToolEffect.WRITE if program.connects == "request" else _effect(program, arguments)
    is_local = program.connects == "cluster" and is_local_cluster(arguments, scope)
    if effect is ToolEffect.DESTROY or arguments.fit(program.destroy) or verbs & signs.destroy_verbs:
        scope.destroys()
    if effect is ToolEffect.SEND and not is_local and not _only_rehearses(words):
        _sends(program, arguments, scope)
    if effect is not ToolEffect.DESTROY:
        tally.at_least(ToolEffect.WRITE if is_local and effect is ToolEffect.SEND else effect)
    if any(UNKNOWN in word for word in words):
        _unknown_words(program, words, scope)
    if program.statements:
        files = [
            scope.files.text_of(place) for each in arguments.values(_SQL_FILE) for place in scope.places(each)
        ]
        given = [*words, *(value for _, value in arguments.options), ";", scope.stdin, *files]
        text = " ".join(filter(None, given))
        if (signs.sql if program.statements == "sql" else signs.http).search(text):
            scope.destroys("deletes or overwrites data in a service")
    if program.connects == "database":
        judge_connection(arguments, scope)
    _consequences(program, arguments, scope)
    if arguments.fit(program.gate) or _names_the_gate(program, arguments, effect):
        scope.flag(TOUCHES_GATE, "changes the gate, or runs an agent without it")
    for code in arguments.values(program.code):
        tally.at_least(ToolEffect.WRITE)
        scope.evaluate(code)
    _option_paths(program, arguments, scope)
    _operand_paths(program, arguments, effect, scope)


def _understand(program: Program, arguments: Arguments, scope: Scope) -> None:
    described = (
        *program.knows,
        *program.read,
        *program.write,
        *program.send,
        *program.destroy,
        *program.secret,
    )
    if arguments.fit(program.unknown):
        scope.is_unknown("uses a form of the program that can run or fetch anything")
    elif arguments.operands and not arguments.fit((*described, *program.persists, *program.installs)):
        scope.is_unknown(
            "uses a subcommand that demur does not know",
            [scope.words[0], *scope.words[1:2]] if scope.words[1:2] == arguments.operands[:1] else (),
        )
    if program.verbs or program.knows != ("",):
        name = posixpath.basename(scope.words[0])
        for length in range(1, len(arguments.subcommand[:2]) + 1):
            if _VERB.fullmatch(arguments.subcommand[length - 1]):
                scope.note(fields.VERB, " ".join([name, *arguments.subcommand[:length]]))


def _sends(program: Program, arguments: Arguments, scope: Scope) -> None:
    if program.connects == "host" and arguments.operands and not arguments.fit(program.send):
        sends_to(host_of(arguments.operands[0], with_user=True), scope)
    elif not arguments.fit(program.shares):
        scope.objects(CHANGES_REMOTE, "deploys, publishes or changes something on another machine")


def _consequences(program: Program, arguments: Arguments, scope: Scope) -> None:
    if arguments.fit(program.secret):
        command = " ".join([posixpath.basename(scope.words[0]), *arguments.subcommand[:2]])
        scope.takes_secret(ENVIRONMENT if "printenv" in program.names else command)
    if arguments.fit(program.persists):
        scope.tally.at_least(ToolEffect.WRITE)
        scope.objects(PERSISTS, "changes what runs later, or how")
    if arguments.fit(program.installs):
        scope.objects(OUTSIDE_PROJECT, "changes this machine, outside the project")
    given = [*arguments.operands, *(value for _, value in arguments.options if value)]
    if arguments.fit(program.builds):
        runs_build([*given, *program.obeys], scope)
        if any(map(knowledge().signs.remote_database.search, given)):
            scope.objects(CHANGES_REMOTE, "works on a database on another machine")
    if program.tasks:
        judge_task_names([each for each in arguments.operands if "=" not in each], scope)
    if arguments.fit(program.unpacks):
        texts = [scope.stdin, *(scope.files.text_of(place) for each in given for place in scope.places(each))]
        for folder in arguments.values(program.output) or ["."]:
            scope.use(folder, Use.WRITE)
            if DOWNLOADED in texts:
                if scope.paths.project in scope.places(folder):
                    scope.session.put("unpacked")
                else:
                    scope.writes(folder, DOWNLOADED)


def _unknown_words(program: Program, words: list[str], scope: Scope) -> None:
    """A word known only at run time may be any option, any data, or nothing at all."""
    if program.operands != "text" or program.unsafe or program.read:
        scope.tally.at_least(ToolEffect.WRITE)
    addresses = [word for word in words if " " not in word and UNKNOWN in word.partition("://")[2]]
    if program.connects in ("request", "database"):
        return
    if program.network or (program.operands == "mention" and addresses):
        scope.tally.at_least(ToolEffect.SEND)
        if addresses or not program.verbs:
            scope.objects(UNKNOWN_DESTINATION, "can send what is known only at run time")
    without = Arguments([word for word in words if word != UNKNOWN], options_of(program))
    if without.fit(program.destroy) or (program.operands == "remove" and not without.operands):
        scope.destroys()


def _effect(program: Program, arguments: Arguments) -> ToolEffect:
    if arguments.fit(program.send):
        return ToolEffect.SEND
    if arguments.fit(program.write):
        return ToolEffect.WRITE
    if _reads(program, arguments):
        return ToolEffect.WRITE if arguments.has(program.unsafe | program.in_place) else ToolEffect.READ
    if program.effect is ToolEffect.SEND and program.verbs and _only_asks(program, arguments):
        return ToolEffect.WRITE
    return program.effect


def _only_asks(program: Program, arguments: Arguments) -> bool:
    """Any verb of change outweighs a read verb, which may be only the name of a service or a file."""
    signs, words = knowledge().signs, arguments.subcommand[: program.depth]
    words = words[program.nouns :] or words
    firsts = [re.split(r"[:_-]|(?<=[a-z])(?=[A-Z])", word)[0].lower() for word in words]
    if not signs.change_verbs.isdisjoint(firsts):
        return False
    # Deep in a command, `search-1` is more likely a resource than a verb.
    verbs = [first for first in firsts if program.depth <= 3 or first in ("get", "list", "describe", "show")]
    asks = not signs.read_verbs.isdisjoint([*verbs, *(word.rpartition(":")[2] for word in words)])
    return asks or (not arguments.operands and arguments.has_exactly(["--version", "--help"]))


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


def _only_rehearses(words: list[str]) -> bool:
    """Straight after an option, the word might be that option's value."""
    words = words[: words.index("--")] if "--" in words else words
    said = [at for at, word in enumerate(words) if word.startswith(("--dry-run", "--dryrun", "--no-dry-run"))]
    return bool(said) and all(
        _REHEARSAL.fullmatch(words[at]) and at and ("=" in words[at - 1] or words[at - 1][:1] != "-")
        for at in said
    )


def _is_dry_run(program: Program, arguments: Arguments) -> bool:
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
        if value and name in program.output and program.operands in ("copy", "move"):
            scope.use(value, Use.WRITE)
        elif value and name in program.output:
            if value != "-" and (program.connects or program.unpacks):
                scope.use(value, Use.WRITE)
            elif value != "-":
                scope.writes(value, "" if arguments.fit(program.builds) else UNKNOWN)
        elif value and name not in program.text and name not in program.code and name not in program.chdir:
            if program.operands == "mention":
                _mention(value, Use.MENTION, scope)
            elif program.operands != "text" or name in program.valued:
                scope.use(value, Use.READ)


def _mention(word: str, use: Use, scope: Scope) -> None:
    """Paths also come as `@file`, `name=@file`, `file://` and `source:target`."""
    is_expression = use is Use.MENTION and re.search(r"(?:^|/)\.\*", word)
    if "\n" not in word and not word.startswith(("http://", "https://")) and not is_expression:
        for path in {word, *re.split(r"[=@<:,;]", word)}:
            scope.use(scope.paths.home + path[1:] if path.startswith("~/") else path, use)


def _operand_paths(program: Program, arguments: Arguments, effect: ToolEffect, scope: Scope) -> None:
    operands = [word for word in arguments.operands if word or program.operands == "pattern"]
    match program.operands:
        case "mention" if arguments.fit(program.alters):
            for path in operands:
                scope.use(path, Use.WRITE)
        case "mention" if not arguments.fit(program.quiet):
            use = Use.READ if effect is ToolEffect.READ or arguments.fit(program.opens) else Use.MENTION
            for word in operands:
                if word.startswith("of="):
                    scope.writes(word[3:])
                else:
                    _mention(word, use, scope)
        case "pattern":
            _search(program, arguments, scope)
        case "read" | "convert":
            for path in operands:
                _read(path, program, arguments, scope)
                if program.operands == "convert" and effect is not ToolEffect.READ:
                    scope.use(path, Use.WRITE if arguments.fit(program.alters) else Use.MENTION)
                    if DOWNLOADED in map(scope.files.text_of, scope.places(path)):
                        scope.writes(re.sub(r"\.(?:gz|bz2|xz|zst)$", "", path), DOWNLOADED)
            if "uniq" in program.names and len(operands) > 1:
                scope.writes(operands[-1])
        case "write":
            # `tee` writes its input. `mkdir` and `touch` add nothing.
            is_tee = posixpath.basename(scope.words[0]) == "tee"
            text = UNKNOWN if scope.stdin is None else scope.stdin
            for path in operands:
                scope.writes(path, text * is_tee, append=not is_tee or arguments.has(["-a", "--append"]))
        case "alter":
            for path in operands:
                scope.use(path, Use.ALTER)
                if arguments.has(["-R", "--recursive"]) and _NEAR_ROOT.fullmatch(path):
                    scope.destroys()
        case "remove":
            recursive = program.forced or arguments.has(["-r", "-R", "--recursive"])
            forced = recursive or arguments.has(["-f", "--force"])
            for path in operands:
                scope.use(path, Use.ALTER)
                if forced or scope.paths.is_bounded or is_glob(path) or UNKNOWN in path:
                    scope.discards(path, with_contents=recursive)
        case "copy" | "move":
            _copy(program, arguments, scope)


def _read(path: str, program: Program, arguments: Arguments, scope: Scope) -> None:
    scope.use(path, Use.READ)
    if arguments.fit(program.recurses):
        scope.reads_beneath(path, _selection(program, arguments))


def _selection(program: Program, arguments: Arguments) -> Selection:
    def given(option: str) -> tuple[str, ...]:
        return tuple(arguments.values(options_of(program) & {option}))

    globs = arguments.values(frozenset({"-g", "--glob"}) & options_of(program))
    if globs and not any(re.search(r"[!{/]", glob) for glob in globs) and not arguments.has(["--iglob"]):
        return Selection(only=tuple(globs))
    if arguments.fit(program.hides) and "sh" not in arguments.values(frozenset({"-t", "--type"})):
        return Selection(skipped_files=(".*",), skipped_folders=(".*",))
    only, skipped = given("--include"), given("--exclude")
    if only and (skipped or program.operands != "pattern"):
        return Selection()  # Their order decides, and to rsync an inclusion only adds.
    return Selection(only, skipped, given("--exclude-dir") if program.operands == "pattern" else skipped)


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
            scope.writes(path)


def _copy(program: Program, arguments: Arguments, scope: Scope) -> None:
    sources, targets = arguments.operands, arguments.values(_TARGET_FOLDER)
    if not targets:
        sources, targets = sources[:-1], sources[-1:]
    # An option's value may follow the real target, and so pass for it.
    if program.network and any(map(_REMOTE.match, sources[1:])) and not _REMOTE.match(sources[0]):
        sends_to(UNKNOWN, scope)
    for source in sources:
        _read(source, program, arguments, scope)
        if program.operands == "move":
            scope.use(source, Use.ALTER)
        elif "ln" in program.names:
            scope.use(source, Use.MENTION)  # A later write to the link would land here.
    for target in targets:
        if program.network and _REMOTE.match(target):
            sends_to(host_of(target.partition(":")[0], with_user=True), scope)
            continue
        scope.use(target, Use.WRITE)
        if ("/dev/null" in sources or "/dev/zero" in sources) and not scope.is_scratch(target):
            scope.destroys(f"empties {target}")
        if target == "/dev/null" and program.operands == "move":
            scope.destroys()
        for source in sources:
            _arrives(posixpath.basename(source.rstrip("/")), target, arguments, scope)
            _follow(source, target, program, scope)


def _follow(source: str, target: str, program: Program, scope: Scope) -> None:
    """A copy is what its source was: a script, a download, or somebody's only version of their work."""
    is_moved = program.operands == "move" and not scope.is_scratch(source)
    if is_moved and scope.paths.is_bounded:
        pairs = zip(scope.folders, scope.places(target), strict=True)
        if any(
            scope.paths.is_disposable(target, cwd) or not scope.paths.in_project(place)
            for cwd, place in pairs
        ):
            scope.discards(source)
    for origin, place in zip(scope.places(source), scope.places(target), strict=True):
        if posixpath.isdir(place) or target.endswith(("/", ".")) or scope.files.is_new_folder(place):
            place = posixpath.normpath(posixpath.join(place, posixpath.basename(source.rstrip("/"))))
        scope.tally.spend(10)
        if place != scope.paths.project:
            scope.files.write(
                place,
                DOWNLOADED if program.network and _REMOTE.match(source) else scope.files.copy_of(origin),
            )
        if is_moved:
            scope.files.keep(place)


def _arrives(name: str, target: str, arguments: Arguments, scope: Scope) -> None:
    """The target may be a folder to put it in, or the new name of a whole tree."""
    if name not in ("", ".", "..") and UNKNOWN not in name:
        scope.use(posixpath.join(target, name), Use.WRITE if is_glob(name) else Use.ALTER)
    is_tree = arguments.has(["-r", "-R", "-a", "--recursive", "--archive"]) or "." not in name.strip(".")
    if is_tree and posixpath.basename(target.rstrip("/")) in knowledge().paths.gate_folders:
        scope.use(target, Use.ALTER)
