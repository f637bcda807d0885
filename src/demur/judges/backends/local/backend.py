"""Puts a model in this process behind the `Backend` interface."""

import asyncio
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from threading import Event
from typing import TYPE_CHECKING, TypeVar, cast

from demur.core.errors import missing_extra
from demur.core.findings import Code
from demur.judges.backends.local.checkpoint import ModelCheckpoint, find_checkpoint
from demur.judges.backends.requests import Backend, ModelError, Prompt, Prose, Questionnaire, Reply, Request

if TYPE_CHECKING:
    from demur.judges.backends.local.entailment import EntailmentEngine
    from demur.judges.backends.local.states import StateReader
    from demur.judges.backends.local.writer import Writer

T = TypeVar("T")

# One thread for all models: each call already uses every core, and loading is not thread-safe.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="demur-local")
_WAITING: defaultdict[ModelCheckpoint, deque[tuple[Prose, Future[Reply]]]] = defaultdict(deque)
_LARGEST_BATCH = 32
_GATHERING_SECONDS = 0.02


def open_local(name: str) -> Backend:
    return LocalBackend(find_local(name))


def find_local(name: str) -> ModelCheckpoint:
    """`name` is a folder, or a Hugging Face name, which is downloaded here unless it was before."""
    if not all(map(find_spec, ("torch", "transformers", "llguidance", "onnx"))):
        raise missing_extra("a local model", "local")
    # Read when PyTorch is imported. Threads that spin while they wait crawl if anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return find_checkpoint(name)


async def in_turn(work: Callable[[], T]) -> T:
    """On the thread that all local models share."""
    return await asyncio.wrap_future(_WORKER.submit(work))


class LocalBackend:
    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        self._checkpoint = checkpoint
        self.identity = f"local:{checkpoint.name}@{checkpoint.revision}"

    def serves(self, kind: type[Request]) -> bool:
        return kind is Questionnaire or self._checkpoint.entailment_label is None

    async def call(self, request: Request) -> Reply:
        if not self.serves(type(request)):
            raise ModelError(Code.JUDGE_FAILED, "an entailment model cannot write")
        if isinstance(request, Prose):
            reply = Future[Reply]()
            _WAITING[self._checkpoint].append((request, reply))
            _WORKER.submit(self._compose_waiting)
            return await asyncio.wrap_future(reply)
        abandoned = Event()
        try:
            return await in_turn(lambda: self._reply(request, abandoned))
        finally:
            abandoned.set()

    async def close(self) -> None:
        """The weights stay loaded, since another judge may share them."""

    def _reply(self, request: Prompt | Questionnaire, abandoned: Event) -> Reply:
        with self._running() as engine:
            if isinstance(request, Prompt):
                return cast("Writer", engine).write(request, abandoned.is_set)
            return engine.answer(request, abandoned.is_set)

    def _compose_waiting(self) -> None:
        """Writing a token reads every weight, so it costs little more for many replies than for one."""
        waiting = _WAITING[self._checkpoint]
        gathered = 0
        while gathered < len(waiting) < _LARGEST_BATCH:
            gathered = len(waiting)
            time.sleep(_GATHERING_SECONDS)
        taken = [waiting.popleft() for _ in range(min(len(waiting), _LARGEST_BATCH))]
        batch = {reply: request for request, reply in taken if not reply.cancelled()}
        if not batch:
            return
        try:
            with self._running() as engine:
                writer = cast("Writer", engine)
                outcomes = writer.compose([*batch.values()], lambda: all(each.cancelled() for each in batch))
        except ModelError as error:
            outcomes = [error] * len(batch)
        for reply, outcome in zip(batch, outcomes, strict=True):
            with suppress(InvalidStateError):  # Its caller has left.
                if isinstance(outcome, ModelError):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    @contextmanager
    def _running(self) -> Iterator["Writer | EntailmentEngine"]:
        try:
            yield _engine(self._checkpoint)
        except ModelError:
            raise
        except Exception as error:  # Damaged files and exhausted memory have no narrower base class.
            raise ModelError(
                Code.JUDGE_FAILED, f"{self._checkpoint.name} could not be run ({type(error).__name__})"
            ) from error


@cache
def _engine(checkpoint: ModelCheckpoint) -> "Writer | EntailmentEngine":
    from demur.judges.backends.local.causal import CausalEngine
    from demur.judges.backends.local.entailment import EntailmentEngine
    from demur.judges.backends.local.t5 import T5Engine

    if checkpoint.entailment_label is not None:
        return EntailmentEngine(checkpoint)
    return T5Engine(checkpoint) if checkpoint.encoder_decoder else CausalEngine(checkpoint)


@cache
def state_reader(checkpoint: ModelCheckpoint) -> "StateReader":
    from demur.judges.backends.local.states import StateReader

    return StateReader(checkpoint)
