"""The Python API."""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.gate.batching import assess_all
from demur.gate.builder import build
from demur.gate.messaging import Messenger, Received, Sent
from demur.gate.promoted import Promoted
from demur.kinds.interface import refuse_unused_lists
from demur.settings import load_settings
from demur.store.approvals import ApprovalSource

Record = Mapping[str, Any] | str | bytes

_log = logging.getLogger("demur")


class Gate:
    """Decides cases and records each decision before returning it. Safe to share between threads.

    Args:
        config: A settings file, instead of `demur.toml` in the working folder.
        lookups: Your own sources of approvals, such as a ticketing system.
        settings: Any setting by name, such as `history`, `max_miss`, `approvals` or `policy`.

    Raises:
        DemurError: A setting, the policy, a list, the approvals or the history cannot be used.
    """

    def __init__(
        self,
        *,
        config: str | os.PathLike[str] | None = None,
        lookups: Sequence[ApprovalSource] = (),
        **settings: Any,
    ) -> None:
        warnings, loaded = Warnings(), load_settings(config, **settings)
        refuse_unused_lists(loaded)
        self._promoted = Promoted(build(loaded, warnings, lookups=lookups))
        if warnings.unreadable:
            self.close()
            raise InputError(str(warnings.unreadable[0]))
        self._promoted.current()
        for notice in (*warnings.notices, *self._promoted.notices):
            _log.warning("%s", notice)

    def assess(self, record: Record) -> Assessment:
        """Decide one record, given as a mapping or, so that repeated keys are noticed, as JSON text.

        Raises:
            InputError: The record cannot be read.
            LedgerError: The decision could not be recorded, so there is none.
        """
        pipeline = self._promoted.current()
        return pipeline.assess([pipeline.reader.case(record)])[0]

    async def assess_async(self, record: Record) -> Assessment:
        """Like `assess`, without blocking the event loop."""
        return await asyncio.to_thread(self.assess, record)

    def assess_many(self, records: Iterable[Record]) -> Iterator[Assessment]:
        """Decide records in order, in batches. An unreadable one raises after those before it are yielded."""
        unreadable: list[InputError] = []
        reader = self._promoted.current().reader

        def cases() -> Iterator[Case]:
            for number, record in enumerate(records, 1):
                try:
                    if not (isinstance(record, str | bytes) and record.isspace()):
                        yield reader.case(record)
                except InputError as error:
                    unreadable.append(InputError(f"record {number}: {error}"))
                    return

        for batch in assess_all(self._promoted.current, cases()):
            yield from batch
        if unreadable:
            raise unreadable[0]

    def send(
        self,
        *,
        sender: str,
        recipient: str,
        body: str,
        tools: Sequence[str] = (),
        expires: str = "10m",
        parent: Received | str | None = None,
        principal: str = "",
        request: str = "",
        episode: str = "",
        history: Sequence[Mapping[str, Any]] = (),
    ) -> Sent:
        """Assess a message from one agent to another, and sign it if it is permitted.

        Args:
            tools: The tools that the recipient, and any agent below it, may use for this message.
            parent: The message that the sender is acting on, or its handle. Its principal, request and
                episode replace those given here.
        """
        arguments = {"recipient": recipient, "body": body, "tools": tools, "expires": expires}
        context = {"principal": principal, "request": request, "episode": episode, "history": list(history)}
        call = {"agent": sender, "arguments": arguments, **context}
        return Messenger(self._promoted.pipeline).send(call, parent)

    def receive(self, message: str, *, recipient: str) -> Received:
        """Verify a message, once. The recipient's calls then carry the result's `delegation`."""
        return Messenger(self._promoted.pipeline).receive(message, recipient)

    def close(self) -> None:
        self._promoted.configured.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
