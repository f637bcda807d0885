"""Guards any Python function."""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar, overload

from demur.core.errors import ConfigurationError, InputError
from demur.integrations.episode import Proposal, current_episode
from demur.integrations.values import as_json

Tool = TypeVar("Tool", bound=Callable[..., Any])


@overload
def guard(tool: Tool, /, *, name: str = "", skip: Collection[str] = ()) -> Tool: ...
@overload
def guard(*, name: str = "", skip: Collection[str] = ()) -> Callable[[Tool], Tool]: ...
def guard(tool: Tool | None = None, /, *, name: str = "", skip: Collection[str] = ()) -> Any:
    """Run a tool only when the gate of the current `Episode` permits the call; else raise `ActionStopped`.

    The tool receives copies of its arguments, so that nothing can change them once they are assessed.

    Args:
        name: The tool's name in the manifest, if not the function's own.
        skip: Parameters that the host fills and the model cannot, such as a context or a connection.
            Like `self` and `cls`, they are neither assessed nor copied.
    """
    if tool is None:
        return functools.partial(guard, name=name, skip=skip)
    if not inspect.isroutine(tool) or isinstance(tool, classmethod | staticmethod):
        raise ConfigurationError("guard takes a function or method; put it beneath other decorators")
    if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
        raise ConfigurationError(
            f"{tool.__name__} is a generator, which would act long after it was assessed"
        )
    binder = _Binder(tool, name or tool.__name__, [skip] if isinstance(skip, str) else skip)

    @functools.wraps(tool)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        episode, (proposal, bound) = current_episode(), binder.bind(args, kwargs)
        episode.admit(proposal)
        result = tool(*bound.args, **bound.kwargs)
        episode.record(proposal, result, defaults=binder.defaults_in(proposal))
        return result

    @functools.wraps(tool)
    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        episode, (proposal, bound) = current_episode(), binder.bind(args, kwargs)
        await asyncio.to_thread(episode.admit, proposal)
        result = await tool(*bound.args, **bound.kwargs)
        episode.record(proposal, result, defaults=binder.defaults_in(proposal))
        return result

    return guarded_async if inspect.iscoroutinefunction(tool) else guarded


class _Binder:
    def __init__(self, tool: Callable[..., Any], name: str, skip: Collection[str]) -> None:
        self._name = name
        self._signature = inspect.signature(tool)
        parameters = list(self._signature.parameters)
        if unknown := set(skip) - set(parameters):
            raise ConfigurationError(f"{name} has no parameter {min(unknown)} to skip")
        self._skip = {*skip, *({"self", "cls"} & set(parameters[:1]))}
        self._defaults: dict[str, Any] = {}
        for each in self._signature.parameters.values():
            with suppress(InputError):  # It has no default, or one that no call could be assessed with.
                self._defaults[each.name] = as_json(each.default)

    def defaults_in(self, proposal: Proposal) -> list[str]:
        """By value, since frameworks fill in defaults before they call."""
        given = proposal.arguments
        return [name for name, value in self._defaults.items() if given.get(name) == value]

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Proposal, inspect.BoundArguments]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if name in self._skip:
                continue
            try:
                bound.arguments[name] = copy.deepcopy(value)
                plain = as_json(bound.arguments[name])
            except (TypeError, RecursionError, InputError) as error:
                raise InputError(f"{self._name}, argument {name}: {error}") from error
            # The manifest names `to` the same way whether or not it arrives through **kwargs.
            spread = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            named = plain if spread else {name: plain}
            if repeated := named.keys() & arguments.keys():
                raise InputError(f"{self._name} was given two arguments named {min(repeated)}")
            arguments |= named
        return Proposal(self._name, arguments), bound
