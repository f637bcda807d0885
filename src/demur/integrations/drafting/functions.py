"""The tools in a Python file. It is parsed and never run, so it needs none of its imports."""

import ast
from pathlib import Path

from demur.core.errors import InputError
from demur.integrations.drafting.guesses import Signature

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def signatures_in(place: str) -> list[Signature]:
    """`FILE:NAME` is one function. `FILE` is those under `@guard` or, if none is, the public ones."""
    file, colon, name = place.rpartition(":")
    path, name = (Path(file), name) if colon and name.isidentifier() else (Path(place), "")
    try:
        module = ast.parse(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}: not Python: {error}") from error
    every = [node for node in ast.walk(module) if isinstance(node, _Function)]
    public = [node for node in module.body if isinstance(node, _Function) and not node.name.startswith("_")]
    guarded = [node for node in every if _guard_options(node) is not None]
    chosen = [node for node in every if node.name == name] if name else guarded or public
    if not chosen:
        raise InputError(f"{path} has no function {name}" if name else f"{path} has no public function")
    return [_signature(node, path) for node in chosen]


def _signature(function: _Function, path: Path) -> Signature:
    options, given = _guard_options(function) or {}, function.args
    try:
        name = ast.literal_eval(options["name"]) if "name" in options else ""
        skip = ast.literal_eval(options["skip"]) if "skip" in options else []
        skipped = {"self", "cls", *([skip] if isinstance(skip, str) else skip)}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}:{function.lineno}: guard's name and skip must be written out") from error
    positional = [*given.posonlyargs, *given.args]
    required = positional[: len(positional) - len(given.defaults)]
    required += [
        each for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    ]
    return Signature(
        str(name or function.name),
        ast.get_docstring(function) or "",
        [
            each.arg
            for each in (*positional, given.vararg, *given.kwonlyargs)
            if each and each.arg not in skipped
        ],
        needs_one=any(each.arg not in skipped for each in required),
        takes_more=given.kwarg is not None,
    )


def _guard_options(function: _Function) -> dict[str | None, ast.expr] | None:
    for decorator in function.decorator_list:
        called, keywords = (
            (decorator.func, decorator.keywords) if isinstance(decorator, ast.Call) else (decorator, [])
        )
        if ast.unparse(called) in ("guard", "demur.guard"):
            return {each.arg: each.value for each in keywords}
    return None
