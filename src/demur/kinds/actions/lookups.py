"""What trusted tools have returned. Whoever chooses a look-up's key chooses its result."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping

from demur.files.reading.fields import flatten
from demur.kinds.actions import fields
from demur.kinds.actions.calls import Step
from demur.kinds.actions.manifest import Manifest, Tool
from demur.kinds.actions.naming import lower, names, searchable, words
from demur.kinds.actions.targets import is_within, keyed_by_data

IsTrusted = Callable[[Tool, str, str], bool]
"""Of a tool, the path of one of its arguments, and the value there."""

# A cap only shortens a result. A page or an offset picks records out, so it is a key.
# So is a nested `limit` or `count`, which may be a field to filter on.
_CAP = re.compile(
    rf"^{re.escape(fields.ARGUMENTS)}\.(?:limit|count)$"
    r"|\.(?:top_?[kn]|page_?size|per_?page|(?:max|num)_?(?:results|items|count|rows))$",
    re.IGNORECASE,
)
_CHOOSES_NOTHING = ("", "true", "false")
# Stricter than for a target, since the `true` of `{"C-666": true}` is not traced.
_FIELD_NAME = re.compile(r"(?:[^\W\d]|-)+")
_ARGUMENT_NAME = re.compile(r"(?:[^\W\d]|[$.-])+(?:(?<=[^\W\d])\d{1,3})?")


class Lookups:
    """Each step is weighed once and then indexed, so an episode's calls do not slow as it grows."""

    def __init__(self) -> None:
        self.untrusted_keys: dict[int, str] = {}
        """By a step's number, the path of the argument for which its result lost its trust."""
        self._unweighed: deque[tuple[int, Step]] = deque()
        self._by_word: dict[str, list[tuple[str, str, str]]] = {}
        self._lock = threading.Lock()

    def add(self, number: int, step: Step) -> None:
        self._unweighed.append((number, step))

    def weigh(self, manifest: Manifest, is_trusted: IsTrusted) -> None:
        """In order, so that a key can owe its trust only to the steps before it."""
        with self._lock:
            while self._unweighed:
                number, step = self._unweighed.popleft()
                tool = manifest.tool(step.tool)
                if tool is None or not tool.trusted_results:
                    continue
                if key := _untrusted_key(step, tool, is_trusted):
                    self.untrusted_keys[number] = key
                else:
                    self._index(step)

    def _index(self, step: Step) -> None:
        result = searchable(_text_of(step.result))
        holder = result, lower(_text_of(step.arguments)), searchable("\n".join(_keys(step.arguments)))
        for word in words(result):
            self._by_word.setdefault(word, []).append(holder)

    def account_for(self, value: str) -> bool:
        """A tool that echoes what it was asked, as errors do, must not launder it."""
        holders = [self._by_word.get(word, []) for word in words(value)] if self._by_word else []
        return any(
            names(result, value) and value not in asked and not names(keys, value)
            for result, asked, keys in min(holders or [[]], key=len)
        )


def _untrusted_key(step: Step, tool: Tool, is_trusted: IsTrusted) -> str | None:
    values, _ = flatten({fields.ARGUMENTS: step.arguments})
    doubted = [
        path
        for path, value in values.items()
        if not (value in _CHOOSES_NOTHING or (value.isdecimal() and _CAP.search(path)))
        and not is_trusted(tool, path, value)
    ]
    for name, given in step.arguments.items():
        doubted += keyed_by_data({name: None}, fields.ARGUMENTS, _ARGUMENT_NAME)
        doubted += keyed_by_data(given, f"{fields.ARGUMENTS}.{name}", _FIELD_NAME)
    harmless = [*tool.harmless_arguments, *tool.comments]
    return next((path for path in doubted if not any(is_within(path, name) for name in harmless)), None)


def _keys(node: object) -> Iterator[str]:
    if isinstance(node, Mapping):
        yield from map(str, node)
        node = list(node.values())
    if isinstance(node, list | tuple):
        for item in node:
            yield from _keys(item)


def _text_of(value: object) -> str:
    return "\n".join(flatten({"": value})[0].values())
