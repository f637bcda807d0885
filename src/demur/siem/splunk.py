"""Splunk Enterprise Security's notables, which version 8 calls findings, through the management port."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from demur.siem.http import Api, Fixed, Link, OversizeError
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, RefusedError, Status
from demur.siem.marks import opening_of, worded
from demur.siem.records import UNREADABLE, amended, is_id, moment, pages, revision
from demur.siem.replies import Json, at, listed

PAGE = 1000
REVIEWED_WITHIN = timedelta(days=30)
"""Reviews are joined to notables at search time, so only notables this recent are looked at for one."""

# "Other" is no verdict, so a history cannot learn from demur's closure even if its comment is lost.
_OTHER, _UNDETERMINED = "disposition:5", "disposition:6"
_NEW, _CLOSED = "1", "5"
_KEY = re.compile(r"(\d{11})-[0-9a-f]{64}")
# The lookup is by time, and gives the last review before `demur_now`.
_NOTABLES = (
    "search `notable` | fields - demur_* | eval demur_now=now()+86400"
    " | lookup update=true event_time_field=demur_now incident_review_lookup rule_id AS event_id"
    " OUTPUT time AS demur_reviewed comment AS demur_said"
    ' | eval demur_closed=if(status="4" OR status="5" OR status_end="true",1,0)'
)


class Splunk:
    """An alert's id is its time in seconds, a slash, and its event_id. Only digests of ids enter a search."""

    formats: tuple[str, ...] = ("splunk",)

    def __init__(self, link: Link) -> None:
        self._api = Api(
            "Splunk",
            link,
            Fixed(f"Bearer {link.secret.removeprefix('Bearer ')}"),
            privilege="to search the notable index and, to close notables, edit_notable_events",
            address_form="the management port, usually 8089, with no path",
        )

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, closed=False)

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, closed=True)

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        named = sorted(
            (int(time), name) for time, _, name in (i.partition("/") for i in ids) if time.isdecimal()
        )
        found: dict[str, Alert] = {}
        for some in pages(named, 100):
            digests = ",".join(f'"{hashlib.sha256(name.encode()).hexdigest()}"' for _, name in some)
            span = {"earliest_time": some[0][0], "latest_time": some[-1][0] + 1}
            rows = self._search(f"where in(sha256(event_id),{digests})", span)
            found |= {each.id: each for each in map(_alert, rows)}
        return list(found.values())

    def can_close(self, alert: Alert) -> bool:
        return True

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        if alert.status is Status.CLOSED:
            return alert.closed_by_demur
        return self._update(alert, _CLOSED, _OTHER, worded(CLOSED, comment))

    def reopen(self, alert: Alert, comment: str) -> bool:
        if alert.status is not Status.CLOSED:
            return True
        return alert.closed_by_demur and self._update(alert, _NEW, _UNDETERMINED, worded(REOPENED, comment))

    def disconnect(self) -> None:
        self._api.disconnect()

    def _listing(self, since: datetime, *, closed: bool) -> Iterator[Sequence[Alert]]:
        """Each page is a search of its own, from the last row's key, so that closures shift nothing."""
        start = max(int(since.timestamp()), 0)
        if closed:
            time = "max(_indextime,coalesce(demur_reviewed,0))"
            span = {"earliest_time": max(start - int(REVIEWED_WITHIN.total_seconds()), 0)}
        else:
            time, span = "_indextime", {"earliest_time": 0, "index_earliest": start}
        place, size = f"{start:011}-", PAGE
        while True:
            steps = (
                f'eval demur_key=printf("%011d",floor({time}))."-".sha256(event_id)'
                f' | where demur_closed={closed:d} AND demur_key>"{place}" | sort {size} str(demur_key)'
            )
            try:
                rows = self._search(steps, span)
            except OversizeError:
                if not (size := size // 2):
                    raise
                continue
            page = []
            for row in rows:
                if not (key := _KEY.fullmatch(str(at(row, "demur_key")))) or key[0] < place:
                    raise self._api.partial("the rows are not sorted")
                place = key[0]
                if is_id(row.get("event_id"), self._api.name):
                    page.append(_alert(row)._replace(changed=datetime.fromtimestamp(int(key[1]), UTC)))
            if page:
                yield page
            if len(rows) < size:
                return

    def _search(self, steps: str, span: dict[str, int]) -> list[Json]:
        form = {"exec_mode": "oneshot", "output_mode": "json", "count": 0, "segmentation": "none", **span}
        form["search"] = f"{_NOTABLES} | {steps} | fields *"
        reply = self._api.read("POST", "/services/search/v2/jobs", data=form)
        if any(at(each, "type") not in ("INFO", "DEBUG") for each in listed(reply.get("messages"))):
            raise self._api.partial(
                "the search ended with a warning; search `notable` as this user to see it"
            )
        if reply.get("preview") or not isinstance(reply.get("results"), list):
            raise self._api.partial("the search did not finish")
        return listed(reply["results"])

    def _update(self, alert: Alert, status: str, disposition: str, comment: str) -> bool:
        """There is no conditional update, so the notable is compared just before. Its evidence never changes."""
        now = [(each.revision, each.status, each.handle) for each in self.read([alert.id])]
        if now != [(alert.revision, alert.status, alert.handle)]:
            return False
        form = {
            "ruleUIDs": alert.id.partition("/")[2],
            "status": status,
            "disposition": disposition,
            "comment": comment,
            "output_mode": "json",
        }
        reply = self._api.write("POST", "/services/notable_update", data=form, refusals=[400])
        if reply.get("success") is not True or reply.get("failure_count"):
            raise RefusedError(
                "Splunk did not update this notable; check that the role may change its status"
            )
        return True


def _alert(row: Json) -> Alert:
    reviewed, state = row.get("demur_reviewed"), row.get("status")
    if str(row.get("demur_closed")) == "1":
        status = Status.CLOSED
    elif state in ("0", _NEW) and not reviewed and row.get("owner") in (None, "unassigned"):
        status = Status.OPEN
    else:
        status = Status.TAKEN
    # A later remark leaves the closure demur's. Comments come in no promised order, so they are counted.
    comments = listed(row.get("comment"))
    openings = [opening_of(each) for each in comments]
    marked = opening_of(row.get("demur_said")) == CLOSED or openings.count(CLOSED) > openings.count(REOPENED)
    by_demur = status is Status.CLOSED and marked and row.get("disposition") == _OTHER
    record = row
    if type(row) is dict:
        record = {name: value for name, value in row.items() if not name.startswith("demur_")}
    if not by_demur and any(openings):
        # A history would take the person's verdict for demur's own.
        theirs = [each for each in comments if not opening_of(each)]
        record = amended(record, {"comment": theirs, "reviewer": None})
    # The other fields are extracted from these, or looked up afresh at each search.
    digest = revision({name: row.get(name) for name in ("_raw", "event_id")})
    return Alert(
        id=f"{int(moment(row.get('_time')).timestamp())}/{row.get('event_id')}",
        status=status,
        changed=max(moment(row.get("_indextime")), moment(reviewed)),
        revision=digest,
        record=record,
        whole=digest != UNREADABLE,
        closed_by_demur=by_demur,
        handle=reviewed,
    )
