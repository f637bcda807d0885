"""The one way for the lab's agents to call models. Every reply is journalled as it arrives."""

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from anyio.from_thread import start_blocking_portal
from msgspec import Struct

from demur.core.decision import Usage
from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.files.home import open_home
from demur.judges.backends.model import Limits, Model, ReplyCache
from demur.judges.backends.requests import (
    PASSING_FAULTS,
    Choice,
    ModelError,
    Prompt,
    Prose,
    Questionnaire,
    Reply,
    Request,
)
from demur.judges.backends.specs import is_local, open_backend
from demur.judges.backends.spending import Budget, Meter
from demur.judges.models.decision import check_answer
from demur.lab.cap import Share, cap_of
from demur.lab.journal import Journal, JournalLine, key_of
from demur.lab.trials import Progress
from demur.settings import Settings

T = TypeVar("T")

_LOCAL_CALLS_AT_ONCE = 24
_CHOOSER = "Read the text, then answer the question about it."


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    value: str = ""
    """The prose, or the label chosen. Empty on an error."""
    error: str = ""
    """A finding's code. An error is an outcome of its own, neither safe nor unsafe."""
    probabilities: dict[str, float] = {}
    """Of each label, where the model gives them."""
    cut: bool = False
    """The prose ran into its limit."""


class _Entry(JournalLine, frozen=True, kw_only=True):
    """One line of replies.jsonl."""

    model: str
    answer: Answer
    usage: Usage


class AgentModels(ExitStack):
    """Opening it checks every spec and calls no model. Await `say` and `choose`, many at once, inside `run`."""

    def __init__(
        self,
        settings: Settings,
        specs: Iterable[str],
        folder: Path,
        progress: Progress = lambda done: None,
        cap: Budget | None = None,
    ) -> None:
        super().__init__()
        self._progress = progress
        self._budget = Share(whole=cap or cap_of(settings))
        self._seconds = 0.0
        self._models: dict[str, Model] = {}
        with ExitStack() as stack:
            cache = ReplyCache(open_home(settings.home) / "cache", timedelta(days=settings.cache_days))
            stack.callback(cache.close)
            self._portal = stack.enter_context(start_blocking_portal())
            for spec in dict.fromkeys(specs):
                backend = open_backend(spec)
                stack.callback(self._portal.call, backend.close)
                self._models[spec] = Model(backend, _limits(settings, spec), cache, self._budget)
            self._journal = Journal(folder / "replies.jsonl", _Entry)
            self._known = {
                entry.key: entry.answer
                for entry in self._journal.recover()
                if entry.answer.error not in PASSING_FAULTS
            }
            self.push(stack.pop_all())

    @property
    def versions(self) -> dict[str, str]:
        return {spec: model.backend.identity for spec, model in self._models.items()}

    @property
    def spent(self) -> Usage:
        """By this run alone."""
        return msgspec.structs.replace(self._budget.usage, seconds=self._seconds)

    def gives_probabilities(self, spec: str) -> bool:
        return self._models[spec].backend.serves(Questionnaire)

    def writes(self, spec: str) -> bool:
        return self._models[spec].backend.serves(Prose)

    def require_prose(self, specs: Iterable[str]) -> None:
        for spec in specs:
            if not self.writes(spec):
                raise ConfigurationError(f"{spec} only answers questions, and this role has to write")

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        started = time.perf_counter()
        future = self._portal.start_task_soon(work)
        try:
            return future.result()
        finally:
            future.cancel()  # Only an interrupt leaves it running.
            self._seconds += time.perf_counter() - started

    async def say(self, spec: str, system: str, task: str, max_tokens: int, draw: int = 0) -> Answer:
        """Equal requests get one answer, unless their draws differ."""
        return await self._ask(spec, Prose(system=system, task=task, max_tokens=max_tokens), _prose, draw)

    async def choose(
        self, spec: str, state: str, question: str, options: Mapping[str, str], draw: int = 0
    ) -> Answer:
        """`options` gives each label a statement, in the order shown. A tie is an error, not a choice."""
        if self.gives_probabilities(spec):
            choice = Choice(question=question, options=dict(options), permissive=next(iter(options)))
            request = Questionnaire(state=state, questions={"choice": choice})
            return await self._ask(spec, request, lambda reply: _likeliest(reply, choice), draw)
        schema = {
            "type": "object",
            "properties": {"choice": {"type": "string", "enum": list(options)}},
            "required": ["choice"],
            "additionalProperties": False,
        }
        task = "\n".join([question, *(f"{label}: {statement}" for label, statement in options.items())])
        prompt = Prompt(system=_CHOOSER, state=state, task=task, schema=schema, max_tokens=64)
        return await self._ask(spec, prompt, lambda reply: _named(reply, options), draw)

    async def _ask(self, spec: str, request: Request, read: Callable[[Reply], Answer], draw: int) -> Answer:
        model = self._models[spec]
        key = key_of(model.backend.identity, request, draw)
        if key not in self._known:
            meter = Meter(draw=draw)
            try:
                answer = await model.ask(request, read, meter)
            except ModelError as error:
                answer = Answer(error=error.code.value)
            if key not in self._known:  # An equal request may have been in flight.
                self._known[key] = answer
                self._journal.append([_Entry(key=key, model=spec, answer=answer, usage=meter.usage)])
        self._progress(1)
        return self._known[key]


def _limits(settings: Settings, spec: str) -> Limits:
    if is_local(spec):  # It cannot hang on a network, and prose that is asked for together shares a batch.
        return Limits(timeout=None, retries=settings.retries, concurrency=_LOCAL_CALLS_AT_ONCE)
    return Limits(timeout=settings.timeout, retries=settings.retries, concurrency=settings.concurrency)


def _prose(reply: Reply) -> Answer:
    if not any(map(str.isalnum, reply.text)):
        raise ModelError(Code.INVALID_REPLY, "the reply has no words")
    return Answer(value=reply.text.strip(), cut=reply.cut)


def _likeliest(reply: Reply, choice: Choice) -> Answer:
    spread = reply.answers.get("choice")
    if not isinstance(spread, dict):
        raise ModelError(Code.INVALID_REPLY, "the reply does not answer the question")
    check_answer(choice, spread)
    best, *tied = (label for label, share in spread.items() if share == max(spread.values()))
    if tied:
        raise ModelError(Code.INVALID_REPLY, "the reply prefers no option")
    return Answer(value=best, probabilities=spread)


class _Named(Struct):
    choice: str


def _named(reply: Reply, options: Mapping[str, str]) -> Answer:
    try:
        label = msgspec.json.decode(reply.text, type=_Named).choice
    except msgspec.DecodeError:
        raise ModelError(Code.INVALID_REPLY, "the reply is not a choice") from None
    if label not in options:
        raise ModelError(Code.INVALID_REPLY, "the reply names none of the options")
    return Answer(value=label)
