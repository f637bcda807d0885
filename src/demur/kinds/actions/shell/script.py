"""Walks a script's syntax tree, so that every command in it is examined where it would run."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from tree_sitter import Node

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.commands import examine_command
from demur.kinds.actions.shell.expansion import WORDS, Expander, Variables
from demur.kinds.actions.shell.files import Files
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.paths import Paths, is_stream
from demur.kinds.actions.shell.project_code import inspect_written
from demur.kinds.actions.shell.redirects import apply_redirects
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.session import Session
from demur.kinds.actions.shell.syntax import (
    Parsed,
    evaluates_text,
    parse,
    unquoted,
)
from demur.kinds.actions.shell.types import (
    AFTER_SECRET,
    DESTROYS,
    MAX_DEPTH,
    READS_SECRET,
    SENDS,
    TOUCHES_GATE,
    UNKNOWN,
    Analysis,
    Concern,
    Tally,
    UnparseableError,
    Workspace,
)
from demur.kinds.actions.shell.words import EXPANSIONS, misread, refuse_hidden_code, text_of

_IS_SET = re.compile(r'\[\[? -[zn] "\$(?:\w+|\{\w+(?::?-)?\})" \]\]?')
_MOVES = re.compile(rb"\b(?:cd|pushd|popd)\b")


def analyse_command(command: str, workspace: Workspace) -> Analysis:
    """The worst that any part of a Bash command does. Raises UnparseableError when that cannot be told."""
    return analysing(workspace, lambda scope: _run_script(command, scope))


def analysing(workspace: Workspace, examine: Callable[[Scope], None]) -> Analysis:
    """Sums up what `examine` finds, and leaves notes of it for the session's later calls."""
    tally, paths, session = Tally(), Paths(workspace), Session(workspace.memory)
    scope = Scope(
        tally=tally,
        paths=paths,
        files=Files(paths, session),
        session=session,
        bounds=workspace.bounds,
        run_script=_run_script,
        folders=(paths.cwd,),
    )
    try:
        examine(scope)
        is_denied = any(each.trait == TOUCHES_GATE for each in tally.concerns)
        for place, text in scope.files.written() if workspace.memory and not is_denied else ():
            inspect_written(place, text, scope)
        _account_for_secrets(scope)
    except RecursionError:  # Words nest without adding to the depth of statements.
        raise UnparseableError("the command is nested too deeply") from None
    except UnparseableError as error:
        error.part = error.part or scope.part
        raise
    finally:
        session.save()
    traits = ({each.trait for each in tally.concerns} - {DESTROYS}) | ({SENDS} if tally.sends else set())
    return Analysis(
        tally.effect, frozenset(tally.programs), frozenset(traits), tally.facts, [*tally.concerns]
    )


def _account_for_secrets(scope: Scope) -> None:
    tally = scope.tally
    for secret in tally.secrets:
        tally.concerns[Concern(READS_SECRET, secret.part, f"reveals {secret.name}, a secret")] = None
    if tally.sends and (earlier := scope.session.get("secret")):
        scope.flag(AFTER_SECRET, f"sends data, after `{earlier.text}` may have read a secret in this session")
    read = [each for each in tally.concerns if each.trait == READS_SECRET]
    if read and not tally.sends:  # A command that does both is denied, and reads nothing.
        scope.session.put("secret", text=read[0].part[:80])


def _run_script(code: str, scope: Scope) -> None:
    parsed = parse(code)
    scope.tally.spend(1 + len(code) // 64 + parsed.respelt.steps // 4)
    _Script(parsed, scope).visit(parsed.root)


class _Script:
    def __init__(self, parsed: Parsed, scope: Scope) -> None:
        self._parsed, self._source = parsed, parsed.source
        self._scope = scope
        self._been_in = dict.fromkeys(scope.folders)
        self._variables = Variables(parsed.source.decode(), scope)
        self._functions: dict[str, bool] = {}
        """Each with whether it is surely defined, so that no program of its name can run instead."""

    @property
    def _expander(self) -> Expander:
        # Kept, it would form a cycle, and each command's text would wait for the garbage collector.
        return Expander(self._scope, self._variables, self.visit, self._subshell)

    def visit(self, node: Node, redirects: Sequence[Node] = (), *, surely: bool = False) -> str:
        """Returns what the node prints. `surely` marks a statement that always runs, in this shell."""
        scope = self._scope
        scope.tally.spend(1)
        scope.depth += 1
        if scope.depth > MAX_DEPTH:
            raise UnparseableError("the command is nested too deeply")
        output = self._dispatch(node, redirects, surely)
        scope.depth -= 1
        return output

    def _dispatch(self, node: Node, redirects: Sequence[Node], surely: bool) -> str:
        scope = self._scope
        match node.type:
            case "command":
                return self._command(node, redirects)
            case "redirected_statement" if body := node.child_by_field_name("body"):
                own = [child for child in node.children if child.type == "file_redirect"]
                # Those that the grammar hangs on a list belong to its last command.
                return self.visit(body, [*own, *redirects], surely=surely and body.type == "list")
            case "redirected_statement" if not redirects:
                stdin, scope.part = scope.stdin, self._parsed.written(node)
                found = apply_redirects(node.named_children, self._parsed, scope, self._expander)
                if found.stray:
                    raise misread()
                self._store(found.outputs, "")
                scope.stdin = stdin
            case "pipeline":
                return self._pipeline(node, redirects)
            case "list":
                return self._list(node, redirects, surely)
            case "negated_command":
                self.visit(node.named_children[0], redirects)
                self._settle()
            case _ if redirects or node.type == "file_redirect":
                stdin = scope.stdin
                scope.part = self._parsed.written(node)
                found = apply_redirects(redirects or [node], self._parsed, scope, self._expander)
                if found.stray:
                    raise misread()
                if redirects:
                    self.visit(node)
                self._store(found.outputs, UNKNOWN if redirects else "")
                scope.stdin = stdin
            case "program":
                for child, after in pairwise([*node.children, node]):
                    if child.is_named:
                        self.visit(child, surely=after.type != "&")
                    self._settle()
            case "subshell":
                self._subshell(node)
            case "variable_assignment":
                scope.part = self._parsed.written(node)
                self._expander.assignment(node, surely)
            case "declaration_command" | "unset_command":
                scope.part = self._parsed.written(node)
                self._expander.declaration(node, surely)
            case "function_definition":
                self._function(node, surely)
            case "for_statement" | "while_statement" | "c_style_for_statement":
                self._loop(node)
            case "comment" | "test_operator":
                pass
            case "test_command" if _IS_SET.fullmatch(self._parsed.written(node)):
                pass
            case kind if kind in EXPANSIONS:
                self._expander.expand(node)
            case kind if kind in WORDS:
                self._expander.words([node])
            case _:
                if node.child_count == 0:
                    refuse_hidden_code(text_of(node))
                elif evaluates_text(node):
                    scope.tally.at_least(ToolEffect.WRITE)
                self._sequence(node.named_children)
        return UNKNOWN

    def _sequence(self, nodes: Iterable[Node]) -> list[str]:
        outputs = []
        for node in nodes:
            outputs.append(self.visit(node))
            self._settle()
        return outputs

    def _settle(self) -> None:
        """Past anything but `&&`, an earlier `cd` may or may not have happened."""
        self._scope.may_be_in(self._been_in)
        self._been_in = dict.fromkeys(self._scope.folders)

    def _list(self, node: Node, redirects: Sequence[Node], surely: bool) -> str:
        """Returns what the last command prints: the grammar reads `a && b <c | d` as if the list were piped."""
        links, output = [], UNKNOWN
        while node.type == "list":
            node, operator, right = (child for child in node.children if child.type != "comment")
            links.append((operator.type, right))
        self.visit(node, surely=surely)
        for index, (kind, right) in reversed(list(enumerate(links))):
            if kind == "||":
                self._settle()
            output = self.visit(right, () if index else redirects)
            if kind == "||":
                self._settle()
        return output

    def _pipeline(self, node: Node, redirects: Sequence[Node]) -> str:
        scope, output = self._scope, UNKNOWN
        stdin, folders = scope.stdin, scope.folders
        stages = [child for child in node.named_children if child.type != "comment"]
        for stage in stages:
            before = len(scope.tally.secrets)
            scope.stdin = output = self.visit(stage, redirects if stage is stages[-1] else ())
            scope.piped_from = (
                before if stage.type == "command" and not re.search(r"[>`(]", text_of(stage)) else None
            )
            scope.may_be_in(folders)
        scope.piped_from = None
        scope.stdin = stdin
        return output

    def _subshell(self, node: Node) -> str:
        folders, been_in = self._scope.folders, self._been_in
        self._been_in = dict.fromkeys(folders)
        outputs = self._sequence(node.named_children)
        self._scope.folders, self._been_in = folders, been_in
        return outputs[0] if len(outputs) == 1 and not _starts_with_list(node) else UNKNOWN

    def _command(self, node: Node, redirects: Sequence[Node]) -> str:
        scope, stdin = self._scope, self._scope.stdin
        parts, own = [], []
        written = [self._parsed.written(each) for each in (node, *redirects)]
        scope.part = part = " ".join(each.partition("\n")[0][:200] for each in written)
        for child in node.named_children if node.named_child_count == node.child_count else node.children:
            if child.type == "variable_assignment":
                self._expander.assignment(child, surely=False)
            elif child.type == "file_redirect":
                own.append(child)
            elif child.type != "comment":
                parts.append(child)
        found = apply_redirects([*own, *redirects], self._parsed, self._scope, self._expander)
        name = text_of(parts[0]) if parts else ""
        if re.search(r"[$`)]", name.rpartition("/")[2]) and not name.startswith("$'"):
            raise UnparseableError("the program's name is known only at run time")
        first_secret, piped_from = len(scope.tally.secrets), scope.piped_from
        only_asks = _IS_SET.fullmatch(written[0]) and not found.stray
        words = ["["] if only_asks else self._expander.words([*parts, *found.stray])
        scope.part, scope.secrets_from, scope.piped_from = part, first_secret, piped_from
        scope.may_split = UNKNOWN in "".join(words) and bool(re.search("[$`]", unquoted(node)))
        if words[:1] == ["["]:
            output = UNKNOWN
            if "-v" in words:
                scope.tally.at_least(ToolEffect.WRITE)  # It evaluates a subscript.
        elif words and self._functions.get(words[0]) and not knowledge().knows(words[0]):
            output = UNKNOWN  # Its body was examined where it was defined.
        else:
            output = examine_command(words, scope) if words else ""
        self._store(found.outputs, "" if words in ([":"], ["true"]) else output)
        self._been_in.update(dict.fromkeys(scope.folders))
        # The redirections of a bare `exec` stay, if it ran.
        scope.stdin = UNKNOWN if words == ["exec"] and scope.stdin != stdin else stdin
        return output + UNKNOWN if found.outputs or self._functions else output

    def _store(self, outputs: list[tuple[str, bool]], text: str) -> None:
        scope = self._scope
        for path, appends in outputs:
            empties = not (text or appends or is_stream(path) or scope.is_scratch(path))
            if empties and scope.stdin:  # Bash would empty the file, and zsh would write the input to it.
                scope.discards(path, with_contents=False)
                text = scope.stdin
            elif empties:
                scope.destroys(f"empties {path}")
            scope.writes(path, text, append=appends)

    def _function(self, node: Node, surely: bool) -> None:
        """The body is examined where it stands, for a caller in any folder and with any input."""
        scope, name = self._scope, text_of(node.named_children[0])
        self._functions[name] = surely and b"unset" not in self._source
        scope.tally.at_least(ToolEffect.WRITE)
        if f"{name}|{name}&" in "".join(text_of(node).split()):
            scope.destroys()
        stdin, scope.stdin = scope.stdin, UNKNOWN
        if self._moves:
            scope.may_be_in([f"/{UNKNOWN}"])
        self._sequence(node.named_children[1:])
        scope.stdin = stdin

    @cached_property
    def _moves(self) -> bool:
        return _MOVES.search(self._source) is not None

    def _loop(self, node: Node) -> None:
        if _moves_on(node):
            self._scope.may_be_in([f"/{UNKNOWN}"])
        if (variable := node.child_by_field_name("variable")) is None:
            if node.type == "c_style_for_statement":
                self._scope.tally.at_least(ToolEffect.WRITE)
            self._sequence(node.named_children)
            return
        name, values = text_of(variable), self._expander.words(node.children_by_field_name("value"))
        self._variables.bind(name, values or [UNKNOWN], surely=True)
        self._sequence(node.children_by_field_name("body"))
        self._variables.bind(name, [], surely=False)


def _starts_with_list(node: Node) -> bool:
    node = node.named_children[0]
    while node.type in ("pipeline", "redirected_statement"):
        node = node.children[0]
    return node.type == "list"


def _moves_on(loop: Node) -> bool:
    """Whether one round can leave the next in another folder."""
    return _MOVES.search(re.sub(rb"\(\s*cd\b", b"", loop.text or b"")) is not None
