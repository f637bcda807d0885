"""What `demur sync` asks of a SIEM.

A connector keeps no state. Whatever it cannot do wholly and surely, it raises as a `SiemError`: an answer that is
cut short, timed out or missing a shard is never passed off as the whole.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from demur.core.errors import DemurError

CLOSED = "Closed by demur"
"""Starts the comment on a closure. A history is read by these words, so that demur never learns from itself."""
REOPENED = "Held by demur"
"""Starts the comment on a reopening. A verdict that follows it is a person's."""


class SiemError(DemurError):
    """The SIEM is down, slow, out of quota, or answered in part. The message holds no credential or evidence."""


class RefusedError(SiemError):
    """The SIEM will not do this to this one alert. Others may go on."""


class Status(StrEnum):
    OPEN = "open"
    """Nobody has started on it, and nothing shows that it was ever closed."""
    TAKEN = "taken"
    """In progress, or reopened. It is a person's, and demur never closes it unasked."""
    CLOSED = "closed"


class Ground(StrEnum):
    """Why an alert is closed, for the SIEM's own field of that meaning."""

    ROUTINE = "routine"
    APPROVED = "approved"


class Alert(NamedTuple):
    """What the SIEM opens and closes as one. In Sentinel that is an incident, with all its alerts."""

    id: str
    """All that `read` needs to find it again."""
    status: Status
    changed: datetime
    """The SIEM's own time, by which this listing is filtered and sorted."""
    revision: str
    """Changes whenever the evidence does. Triage, and demur's own marks, leave it as it is."""
    record: dict[str, Any]
    """As demur's alert reader takes it, with the SIEM's verdict and comments where a history looks for them."""
    whole: bool = True
    """False if the SIEM cannot give all the evidence. Such an alert is assessed, and never closed."""
    closed_by_demur: bool = False
    """Its present closure bears demur's mark."""
    handle: Any = None
    """Whatever else the connector needs to change it, such as an etag."""


class Connector(Protocol):
    formats: tuple[str, ...]
    """The only trust maps that its records are read with."""

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        """Pages of the alerts that are not closed, and were raised or grew at or after that time. Oldest first.

        An alert may come twice. None is passed over because others are closed while the pages are read.
        """

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        """Likewise, the closed alerts that were closed, judged again or grew since."""

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        """As they stand now. One that no longer exists is left out."""

    def can_close(self, alert: Alert) -> bool:
        """False where the product has no such thing as a closed alert."""

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        """Close an alert that was just read, mark it and comment. False if it has changed since, and stays open.

        After a cut at any request, a call with the alert as it then stands does only what remains. The mark is
        set no later than the status, and the comment no earlier.
        """

    def reopen(self, alert: Alert, comment: str) -> bool:
        """The reverse, and likewise safe to repeat. It takes away the mark and the verdict that `close` gave.

        From an alert that is not closed it takes any mark that is left, or a person's closure would bear it.
        """

    def disconnect(self) -> None: ...
