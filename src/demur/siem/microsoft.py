"""What Defender and Sentinel share: signing in to Entra ID, and listing an OData collection in order."""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median_low

from demur.core.errors import ConfigurationError
from demur.files.network import is_loopback
from demur.siem.address import origin, parse_address
from demur.siem.http import Api, Link, OversizeError, StatusError
from demur.siem.interface import SiemError
from demur.siem.records import EPOCH, MILLISECOND, is_id, milliseconds, moment, stamp
from demur.siem.replies import Json, at

PAGE = 500

_AUTHORITY = "AZURE_AUTHORITY_HOST"
_CREDENTIAL = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*):([\w-]+):(.+)")
_TOKEN = re.compile(r"[!-~]+")
_PASSES = 5
_MOST_AT_ONE_TIME = 50_000


class Entra:
    """An application's token, renewed before it expires."""

    def __init__(self, link: Link) -> None:
        if not (parts := _CREDENTIAL.fullmatch(link.secret)):
            raise ConfigurationError("for Microsoft, DEMUR_SIEM_CREDENTIAL must be TENANT:CLIENT_ID:SECRET")
        authority = parse_address(os.environ.get(_AUTHORITY) or "login.microsoftonline.com", _AUTHORITY)
        self._api = Api("Entra ID", replace(link, address=authority), None)
        self._path = f"/{parts[1]}/oauth2/v2.0/token"
        self._form = {
            "grant_type": "client_credentials",
            "client_id": parts[2],
            "client_secret": parts[3],
            "scope": f"{origin(link.address)}/.default",
        }
        self._token, self._renew_at = "", -math.inf

    def header(self) -> str:
        if time.monotonic() >= self._renew_at:
            reply = self._sign_in()
            token, seconds = reply.get("access_token"), str(reply.get("expires_in"))
            if not (isinstance(token, str) and _TOKEN.fullmatch(token) and seconds.isdecimal()):
                raise SiemError(f"Entra ID gave no token; check {_AUTHORITY}")
            self._token, self._renew_at = token, time.monotonic() + 0.9 * float(seconds)
        return f"Bearer {self._token}"

    def renew(self) -> bool:
        self._renew_at = -math.inf
        return True

    def _sign_in(self) -> Json:
        try:
            return self._api.read("POST", self._path, data=self._form)
        except SiemError as error:
            # Raised afresh, so that its status is never taken for the SIEM's word on an alert.
            if isinstance(error, StatusError) and error.status in (400, 401):
                raise SiemError(
                    f"Entra ID answered {error.status}: the tenant, client id or secret is wrong, or the "
                    "secret has expired; check DEMUR_SIEM_CREDENTIAL"
                ) from None
            raise SiemError(str(error)) from None
        finally:
            self._api.disconnect()


def microsoft_api(
    name: str, link: Link, *, privilege: str, per_minute: int, headers: Mapping[str, str] | None = None
) -> Api:
    # The limit is that of Microsoft's own hosts.
    pace = math.inf if is_loopback(link.address.host) else per_minute
    return Api(name, link, Entra(link), privilege=privilege, headers=headers, per_minute=pace)


@dataclass(frozen=True)
class Collection:
    """Its next-page links count rows, so each closure makes them skip one, and Graph cannot sort by time.

    So it is read in spans of time, each split until it fits in one reply.
    """

    api: Api
    path: str
    params: Mapping[str, str]
    id_field: str
    time_field: str

    def time_of(self, item: Json) -> datetime:
        return moment(at(item, *self.time_field.split("/")))

    def since(self, since: datetime, where: str) -> Iterator[Json]:
        spans: list[tuple[datetime, datetime | None]] = [(_floor(since), None)]
        size = PAGE
        while spans:
            start, end = spans.pop()
            wanted = f"{where} and {self.time_field} ge {stamp(start)}"
            wanted += f" and {self.time_field} lt {stamp(end)}" if end else ""
            params = {**self.params, "$filter": wanted}
            try:
                items, link = self._page(self.api.read("GET", self.path, params=params | {"$top": str(size)}))
            except OversizeError:
                if not (size := size // 2):
                    raise
                spans.append((start, end))
                continue
            if link or len(items) >= size:
                if middle := _middle([self.time_of(each) for each in items], start, end):
                    spans += [(middle, end), (start, middle)]
                    continue
                items = self._settled(params)
            named = (each for each in items if is_id(at(each, self.id_field), self.api.name))
            yield from sorted(named, key=self.time_of)

    def _settled(self, params: Mapping[str, str]) -> list[Json]:
        """All of one instant. A pass skipped nothing if all that it saw is still there in the next."""
        before: set[str] | None = None
        for _ in range(_PASSES):
            seen = {str(at(each, self.id_field)): each for each in self._linked(params)}
            if before is not None and before <= seen.keys():
                return list(seen.values())
            before = set(seen)
        raise self.api.partial("alerts of one instant kept changing while they were listed")

    def _linked(self, params: Mapping[str, str]) -> Iterator[Json]:
        reply, count = self.api.read("GET", self.path, params=params), 0
        while count <= _MOST_AT_ONE_TIME:
            items, link = self._page(reply)
            yield from items
            if not link:
                return
            count += max(len(items), 50)  # Empty pages must not go on for ever either.
            reply = self.api.follow(link)
        raise self.api.partial(f"more than {_MOST_AT_ONE_TIME:,} alerts changed in one millisecond")

    def _page(self, reply: Json) -> tuple[list[Json], object]:
        if not isinstance(reply.get("value"), list):
            raise self.api.partial("the reply holds no list")
        return reply["value"], reply.get("@odata.nextLink") or reply.get("nextLink")


def _floor(time: datetime) -> datetime:
    return EPOCH + milliseconds(time) * MILLISECOND


def _middle(times: list[datetime], start: datetime, end: datetime | None) -> datetime | None:
    """Where to split a span, unless it cannot be."""
    inside = [each for each in times if start <= each and (end is None or each < end)]
    if not inside:
        return None
    middle = max(EPOCH + median_low(map(milliseconds, inside)) * MILLISECOND, start + MILLISECOND)
    return middle if end is None or middle < end else None
