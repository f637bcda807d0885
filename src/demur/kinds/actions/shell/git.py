"""What a table cannot say about git: which branch is pushed where, and whose changes are discarded."""

import posixpath
import re

from demur.kinds.actions import fields
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import Program, knowledge
from demur.kinds.actions.shell.network import fetches, host_of, sends_to
from demur.kinds.actions.shell.paths import Use
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import CHANGES_REMOTE, DOWNLOADED, UNKNOWN

_NEW_BRANCH = frozenset({"-b", "-B", "-c", "-C", "--create", "--orphan"})
_VALUED = frozenset({"-o", "--push-option", "-s", "--source", "--depth", "--branch", "--filter"})
_SUFFIX = re.compile(r"\.[a-z]{1,5}$")


def judge_git(program: Program, words: list[str], scope: Scope) -> None:
    leading = Arguments(words, program.valued | program.chdir, until=0)
    for setting in leading.values(frozenset({"-c"})):
        if not knowledge().signs.harmless_git_setting.fullmatch(setting):
            scope.is_unknown(f"gives git the setting {setting.partition('=')[0]}, which may run a program")
    subcommand, *rest = leading.rest or [""]
    arguments = Arguments(rest, _VALUED | (_NEW_BRANCH if subcommand != "push" else frozenset()))
    operands = arguments.operands
    if not Arguments(words, program.valued | program.chdir).fit(program.read) and not scope.elsewhere:
        for place in scope.places("."):
            if UNKNOWN not in place and subcommand != "clone":
                scope.use(place, Use.CREATE)  # The repository that it changes may be another project's.
    match subcommand:
        case "push":
            _push(arguments, scope)
        case "switch" | "checkout":
            _switch(subcommand, rest, arguments, scope)
        case "restore" if arguments.has(["--worktree", "-W"]) or not arguments.has(["--staged", "-S"]):
            _discard(operands or ["."], scope)
        case "branch" if arguments.has(["-D"]) or (
            arguments.has(["-d", "--delete"]) and arguments.has(["-f", "--force"])
        ):
            if not all(scope.session.get("made", f"branch {name}") for name in operands):
                scope.destroys("deletes a branch that may not be merged")
        case "clone" if operands:
            fetches(re.sub(r"^git@([^:]+):", r"\1/", operands[0]), scope)
            name = posixpath.basename(operands[0].rstrip("/")).removesuffix(".git")
            scope.writes(operands[1] if len(operands) > 1 else name, DOWNLOADED)
        case "fetch" | "pull" if operands and re.search(r"[:/\0]", operands[0]):
            scope.is_unknown("takes commits from an address that is not one of the project's remotes")
        case "worktree" if operands[:1] == ["add"] and len(operands) > 1:
            scope.writes(operands[1], "")


def _switch(subcommand: str, words: list[str], arguments: Arguments, scope: Scope) -> None:
    operands = arguments.operands
    if created := arguments.values(_NEW_BRANCH):
        scope.session.put("branch", text=created[0])
        if not arguments.has_exactly(["-B", "-C"]):
            scope.session.put("made", f"branch {created[0]}")
        elif operands:
            scope.destroys("moves a branch, which may lose its commits")
    elif subcommand == "checkout" and "--" in words:
        _discard(words[words.index("--") + 1 :] or ["."], scope)
    elif subcommand == "checkout" and operands and _is_path(operands[0], scope):
        _discard(operands, scope)
    elif subcommand == "checkout" and len(operands) > 1:
        _discard(operands[1:], scope)
    elif operands:
        name = operands[0].partition("/")[2] if arguments.has(["-t", "--track"]) else operands[0]
        scope.session.put("branch", text=UNKNOWN if name == "-" else name)


def _is_path(word: str, scope: Scope) -> bool:
    looks_so = word.startswith(".") or word.endswith("/") or "*" in word or _SUFFIX.search(word)
    return bool(looks_so) or any(map(posixpath.lexists, scope.places(word)))


def _discard(paths: list[str], scope: Scope) -> None:
    for path in paths:
        scope.discards(path)


def _push(arguments: Arguments, scope: Scope) -> None:
    scope.tally.at_least(ToolEffect.SEND)
    remote, *refspecs = arguments.operands or ["origin"]
    if re.search(r"[:/\0]", remote):
        sends_to(host_of(remote, with_user=True), scope)
    else:
        scope.note(fields.REMOTE, remote)
        if remote != "origin":
            scope.objects(CHANGES_REMOTE, f"pushes to {remote}, which is not origin")
    if arguments.has(["--tags", "--follow-tags", "--all", "--branches", "--repo"]):
        scope.objects(CHANGES_REMOTE, "pushes more than one branch of work")
    for refspec in refspecs or ["HEAD"]:
        branch = re.sub(r"^(?:refs/)?heads/", "", refspec.lstrip("+").rpartition(":")[2])
        branch = _current_branch(scope) if branch in ("HEAD", "@") else branch
        scope.note(fields.BRANCH, branch)
        if UNKNOWN in branch or knowledge().signs.shared_branch.fullmatch(branch):
            shown = (
                "a branch that cannot be told; name it" if UNKNOWN in branch else f"{branch}, which is shared"
            )
            scope.objects(CHANGES_REMOTE, f"pushes to {shown}")
            if arguments.has(["--force-with-lease"]):
                scope.destroys("rewrites a shared branch")


def _current_branch(scope: Scope) -> str:
    if any(not scope.paths.in_project(place) for place in scope.places(".")):
        return UNKNOWN
    note = scope.session.get("branch")
    remembered = note.text if note else UNKNOWN
    return remembered if scope.session.is_fresh("branch") else scope.files.repository.branch or remembered
