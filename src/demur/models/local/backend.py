"""Puts a model in this process behind the `Backend` interface."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from threading import Event
from typing import Protocol

from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.models.local.checkpoint import Checkpoint, find_checkpoint
from demur.models.requests import Backend, ModelError, Prompt, Questionnaire, Reply

# One thread for all models: each call already uses every core, and loading is not thread-safe.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="demur-local")


def open_local(name: str) -> Backend:
    """`name` is a folder, or a Hugging Face name, which is downloaded here unless it was before."""
    if not all(map(find_spec, ("torch", "transformers", "llguidance"))):
        raise ConfigurationError(
            """local models need the local extra: run pip install ".[local]" in demur's folder"""
        )
    return LocalBackend(find_checkpoint(name))


class LocalBackend:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @property
    def identity(self) -> str:
        return f"local:{self._checkpoint.name}@{self._checkpoint.revision}"

    def serves(self, kind: type[Prompt | Questionnaire]) -> bool:
        return kind is Questionnaire or self._checkpoint.entailment_label is None

    async def call(self, request: Prompt | Questionnaire) -> Reply:
        abandoned = Event()
        try:
            return await asyncio.wrap_future(_WORKER.submit(self._reply, request, abandoned))
        finally:
            abandoned.set()

    async def close(self) -> None:
        """The weights stay loaded, since another seat may share them."""

    def _reply(self, request: Prompt | Questionnaire, abandoned: Event) -> Reply:
        try:
            return _engine(self._checkpoint).reply(request, abandoned)
        except ModelError:
            raise
        except Exception as error:  # Damaged files and exhausted memory have no narrower base class.
            raise ModelError(
                Code.JUDGE_FAILED, f"{self._checkpoint.name} could not be run ({type(error).__name__})"
            ) from error


class _Engine(Protocol):
    def reply(self, request: Prompt | Questionnaire, abandoned: Event) -> Reply: ...


@cache
def _engine(checkpoint: Checkpoint) -> _Engine:
    # Read when PyTorch is imported. Threads that spin while they wait crawl if anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from demur.models.local.causal import CausalEngine
    from demur.models.local.entailment import EntailmentEngine

    return CausalEngine(checkpoint) if checkpoint.entailment_label is None else EntailmentEngine(checkpoint)
