"""Containers and clusters: which are the session's own, which are on this machine, and what they are given."""

import re

from demur.kinds.actions import fields
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.network import judge_login
from demur.kinds.actions.shell.paths import Use, expand_home
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import CHANGES_REMOTE, RUNS_DOWNLOAD, UNKNOWN

_NAME, _TAG = frozenset({"--name"}), frozenset({"-t", "--tag"})


def _all_made(things: list[str], scope: Scope) -> bool:
    return bool(things) and all(scope.session.get("made", each) for each in things)


def _registry_of(image: str) -> str:
    first, slash, _ = image.partition("/")
    return first if slash and re.search(r"[.:]|^localhost$", first) else "docker.io"


def judge_docker(arguments: Arguments, scope: Scope) -> None:
    operands = (
        arguments.operands[1:] if arguments.operands[:1] in (["container"], ["image"]) else arguments.operands
    )
    verb, *names = operands or [""]
    if arguments.has_exactly(["-H", "--host", "--context"]):
        scope.objects(CHANGES_REMOTE, "may run on another machine")
    match verb:
        case "build":
            for tag in arguments.values(_TAG):
                scope.session.put("made", f"container {tag}")
        case "run" | "create":
            for name in arguments.values(_NAME):
                scope.session.put("made", f"container {name}")
            # An official image has no owner in its name.
            if names and re.search(r"[/\0]", names[0]) and not _all_made([f"container {names[0]}"], scope):
                scope.objects(
                    RUNS_DOWNLOAD, "runs an image that is neither official nor built in this session"
                )
        case "rm" | "rmi" | "remove":
            names += arguments.values(frozenset({"-f"}))  # Here it takes no value.
            scope.destroys_nothing = _all_made([f"container {name}" for name in names], scope)
        case "cp" if len(names) == 2 and ":" not in names[1]:
            scope.writes(names[1])
        case "login":
            judge_login(names[0] if names else "docker.io", scope)
        case "push":
            scope.note(fields.REGISTRY, _registry_of(names[0]) if names else UNKNOWN)
    if "run" in operands[:2] or verb == "create":
        _mounts(arguments, scope)


def _mounts(arguments: Arguments, scope: Scope) -> None:
    volumes = arguments.values(frozenset({"-v", "--volume"}))
    for mount in arguments.values(frozenset({"--mount"})):
        volumes += re.findall(r"(?:source|src)=([^,]+)", mount)
    for volume in volumes:
        if re.match(r"[/.~\0]", source := volume.partition(":")[0]):
            is_read_only = volume.endswith(":ro") and not source.endswith(".sock")
            scope.use(expand_home(source), Use.READ if is_read_only else Use.WRITE)


def judge_local_cluster(arguments: Arguments, scope: Scope) -> None:
    """For kind, k3d and minikube."""
    cluster = f"cluster {scope.words[0]} {' '.join([*arguments.values(_NAME), *arguments.operands[2:]])}"
    if "create" in arguments.operands[:2]:
        scope.session.put("made", cluster)
    elif "delete" in arguments.operands[:2]:
        scope.destroys_nothing = _all_made([cluster], scope)


def is_local_cluster(arguments: Arguments, scope: Scope) -> bool:
    contexts = arguments.values(frozenset({"--context", "--kube-context"}))
    for context in contexts or [UNKNOWN]:
        scope.note(fields.CLUSTER, context)
    redirected = arguments.has_exactly(["--server", "-s", "--kubeconfig", "--cluster", "--kube-apiserver"])
    return bool(contexts) and not redirected and all(map(knowledge().signs.local_cluster.fullmatch, contexts))
