"""What the gate asks of a reader of any kind of case."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from demur.core.case import Case
from demur.readers.reader import Notice, Skipped, Unreadable


class CaseReader(Protocol):
    @property
    def formats(self) -> Sequence[str]: ...

    def read(self, path: Path) -> Iterator[Case | Skipped | Unreadable | Notice]: ...

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case: ...
