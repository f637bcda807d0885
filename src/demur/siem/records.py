"""What all connectors do with a record: date it, fingerprint its evidence, and put it on a page."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TypeVar

import msgspec

from demur.core.errors import InputError
from demur.files.reading.fields import flatten
from demur.files.times import parse_time
from demur.siem.replies import Json

EPOCH = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)
UNREADABLE = "unreadable"
"""The revision of a record that is past the reader's limits."""

T = TypeVar("T")
_log = logging.getLogger(__name__)


def revision(record: Json, triage: re.Pattern[str] | None = None) -> str:
    """A digest of all values but those whose paths start with a match of `triage`."""
    try:
        fields, repeated = flatten(record)
    except InputError:
        return UNREADABLE
    evidence = {path: value for path, value in fields.items() if not (triage and triage.match(path))}
    return hashlib.sha256(msgspec.json.encode([evidence, repeated], order="sorted")).hexdigest()[:32]


def amended(record: Json, changes: Json) -> Json:
    """A copy would hide that a key is repeated, so such a record stays as it came."""
    return record | changes if type(record) is dict else record


def moment(value: object) -> datetime:
    """The epoch stands for a time that is missing or cannot be read."""
    try:
        return parse_time(value, assume=UTC) if isinstance(value, str | int | float) else EPOCH
    except InputError:
        return EPOCH


def milliseconds(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND


def stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_id(value: object, product: str) -> bool:
    """A record without one can never be read again or closed, and must not hold up the rest."""
    if isinstance(value, str) and value.isprintable() and value:
        return True
    _log.warning("%s listed a record with no usable id, which is left as it is", product)
    return False


def pages(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page
