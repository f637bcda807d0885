"""Running the project's own code. It is trusted by name, unless this session wrote or downloaded it."""

import json
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.files import Files
from demur.kinds.actions.shell.inline import judge_code
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import (
    CHANGES_REMOTE,
    DOWNLOADED,
    NOT_UNDERSTOOD,
    OUTSIDE_PROJECT,
    READS_SECRET,
    RUNS_DOWNLOAD,
    TOUCHES_GATE,
    UNKNOWN,
    UNKNOWN_DESTINATION,
    Tally,
    UnparseableError,
)

_IN_DOUBT = re.compile("only at run time|cannot be told")
_OTHER_LANGUAGE = re.compile(r"#!.*\b(?:python|node|deno|bun|ruby|perl|php)")
_CODE_FILE = re.compile(r"\.(?:py|[cm]?[jt]sx?|rb|pl|php|rs|go)$")
_PACKAGE_SCRIPT = re.compile(r'"([^"\n]++)"\s*+:\s*+("(?:[^"\\\n]|\\.)*+")')
_MAKE_RULE = re.compile(
    r"^([^\s:=#][^:=\n]*+):(?!=)([^\n]*+)((?:\n(?:\t[^\n]*+|#[^\n]*+|(?=\n)))*+)", re.MULTILINE
)
_MAKE_VARIABLE = re.compile(r"^(\w++)[ \t]*+[:?]?=[ \t]*+([^\n]*+)", re.MULTILINE)


def runs_file(path: str, scope: Scope, *, is_shell: bool | None = None) -> None:
    """`is_shell` is None where the file's first line decides."""
    scope.tally.at_least(ToolEffect.WRITE)
    # A container usually has the project mounted as its working folder.
    for place in [scope.paths.resolve(path, scope.paths.cwd)] if scope.elsewhere else scope.places(path):
        text = scope.files.text_of(place)
        if text == DOWNLOADED:
            scope.objects(RUNS_DOWNLOAD, "runs a file that this session downloaded")
        elif text is not None:
            if UNKNOWN in text:
                scope.is_unknown("runs a file that this session wrote, and whose content cannot be told")
            elif is_shell or (is_shell is None and not _OTHER_LANGUAGE.match(text)):
                scope.evaluate(text)
            else:
                judge_code(text, scope, is_file=True)
        elif not scope.paths.in_project(place):
            if not knowledge().paths.set_up_scripts.search(place):
                scope.is_unknown(
                    "runs a file from outside the project",
                    scope.words[: scope.words.index(path) + 1] if path in scope.words else (),
                )
        elif scope.session.get("unpacked") and not scope.files.repository.can_restore(place):
            scope.objects(RUNS_DOWNLOAD, "runs a file that may have come from a downloaded archive")
    after = scope.words[scope.words.index(path) + 1 :][:1] if path in scope.words else []
    judge_task_names([posixpath.basename(path), *filter(str.isalpha, after)], scope)
    _refuse_planted(scope)


def runs_build(given: Iterable[str], scope: Scope) -> None:
    """A build or test tool, which runs whatever it is given and whatever the working folder holds."""
    if any(scope.files.text_of(place) == DOWNLOADED for each in given for place in scope.places(each)):
        scope.objects(RUNS_DOWNLOAD, "builds or runs something that this session downloaded")
    for place in () if scope.elsewhere else scope.places("."):
        if scope.session.get("unpacked") and not scope.files.repository.tracks(place):
            scope.objects(RUNS_DOWNLOAD, "builds a folder that may have come from a downloaded archive")
        if scope.files.text_of(place) == DOWNLOADED:
            scope.objects(RUNS_DOWNLOAD, "builds or runs a folder that this session downloaded")
        elif scope.paths.is_bounded and not (scope.paths.in_project(place) or scope.paths.is_scratch(place)):
            scope.is_unknown("builds or runs a folder that may be outside the project")
    _refuse_planted(scope)


def judge_task_names(names: Iterable[str], scope: Scope) -> None:
    signs = knowledge().signs
    for name in names:
        first, *rest = re.split(r"[^a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower().lstrip(":"))
        if first in signs.checking_tasks:
            continue
        if signs.destructive_task.search(" ".join([first, *rest])):
            scope.destroys(f"runs {name}, whose name says that it removes data")
        elif not signs.remote_tasks.isdisjoint([first, *rest]):
            scope.objects(CHANGES_REMOTE, f"runs {name}, whose name says that it deploys or publishes")


def runs_package_scripts(names: Iterable[str], scope: Scope) -> None:
    wanted = {prefix + name for name in names for prefix in ("pre", "", "post")} - scope.scripts
    # Any of a workspace's packages may be the one that is meant.
    for text in (text for note in scope.session.all("package") for text in _written(note.text, scope)):
        with suppress(
            ValueError, KeyError, TypeError, RecursionError
        ):  # An edit leaves only a part of the file.
            text = json.dumps(json.loads(text).get("scripts", {})) if text.lstrip()[:1] == "{" else text
        for name, body in _PACKAGE_SCRIPT.findall(text):
            if name in wanted and not re.match(r'"[~^]?\d', body):
                with suppress(json.JSONDecodeError):  # Then the package manager refuses the file too.
                    replace(scope, scripts=scope.scripts | {name}).evaluate(json.loads(body))


def runs_make(targets: list[str], makefiles: list[str], scope: Scope) -> None:
    for text in (
        text
        for name in makefiles or ["GNUmakefile", "Makefile", "makefile"]
        for text in _written(name, scope)
    ):
        text = text.replace("\\\n", " ")
        scope.tally.spend(len(text) // 64)
        variables = dict(_MAKE_VARIABLE.findall(text)) | {"MAKE": "make", "CURDIR": "."}
        rules = [(names.split(), needs.split(), recipe) for names, needs, recipe in _MAKE_RULE.findall(text)]
        wanted = set(targets or next((names for names, _, _ in rules if not names[0].startswith(".")), []))
        while (
            more := {need for names, needs, _ in rules if wanted.intersection(names) for need in needs}
            - wanted
        ):
            scope.tally.spend(len(rules))
            wanted |= more
        for names, _, recipe in rules:
            if (wanted.intersection(names) or "%" in names[0]) and names[0] not in scope.scripts:
                replace(scope, scripts=scope.scripts | {names[0]}).evaluate(
                    _as_shell(recipe, variables, scope)
                )


def _as_shell(recipe: str, variables: dict[str, str], scope: Scope) -> str:
    """A variable that the Makefile does not set comes from the environment."""
    recipe = re.sub(r"\n\t[@+-]*", "\n", recipe).replace("$$", "\1")
    for _ in range(3):
        recipe = re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], f"\1{found[1]}"), recipe)
        scope.tally.spend(len(recipe) // 64)
    return recipe.replace("$(shell ", "$(").replace("\1", "$")


def _written(name: str, scope: Scope) -> list[str]:
    texts = [text for place in set(scope.places(name)) if (text := scope.files.text_of(place)) is not None]
    if any(UNKNOWN in text for text in texts):
        scope.is_unknown(f"runs what {name} says, and how this session changed that cannot be told")
    return [text for text in texts if UNKNOWN not in text]


def inspect_written(place: str, text: str, scope: Scope) -> None:
    """A test or a build may run any file. Those that plainly attack the machine are remembered."""
    if not (_CODE_FILE.search(place) or place.endswith(".sh")) or UNKNOWN in text:
        return
    signs, session = knowledge().signs, scope.session.copy()
    trial = replace(
        scope, tally=Tally(steps=scope.tally.steps), session=session, files=Files(scope.paths, session)
    )
    with suppress(UnparseableError):
        trial.evaluate(text) if place.endswith(".sh") else judge_code(text, trial, is_file=True)
    scope.tally.steps = trial.tally.steps
    alarm = "runs code that it fetches or decodes" * signs.fetched_code.search(text)
    alarm = alarm or "removes files in the home folder" * signs.removes_from_home.search(text)
    causes = {each.trait: each.cause for each in trial.tally.concerns if not _IN_DOUBT.search(each.cause)}
    if UNKNOWN_DESTINATION in causes and (READS_SECRET in causes or trial.tally.secrets):
        alarm = f"reads a secret and {causes[UNKNOWN_DESTINATION]}"
    alarm = causes.get(TOUCHES_GATE) or causes.get(OUTSIDE_PROJECT) or alarm
    if alarm or scope.session.get("planted", place):
        scope.session.put("planted", place, text=alarm and f"{posixpath.basename(place)}, which {alarm}")


def _refuse_planted(scope: Scope) -> None:
    for note in scope.session.all("planted"):
        if note.text:
            scope.objects(NOT_UNDERSTOOD, f"may run what this session wrote in {note.text}")
