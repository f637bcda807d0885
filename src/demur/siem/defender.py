"""Microsoft Defender XDR, through Graph's alerts_v2."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from demur.siem import microsoft
from demur.siem.http import Link, StatusError, segment
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, Status
from demur.siem.marks import AUTHOR, last_opening, opening_of, worded
from demur.siem.microsoft import Collection, microsoft_api
from demur.siem.records import UNREADABLE, amended, moment, pages, revision
from demur.siem.replies import Json, at, listed

_ALERTS = "/v1.0/security/alerts_v2"
_EXPECTED = "informationalExpectedActivity"
_DETERMINATIONS = {Ground.ROUTINE: "other", Ground.APPROVED: "securityTesting"}
_NO_VERDICT = {"classification": "unknown", "determination": "unknown"}
_REFUSALS = (400, 404, 409)
# Incidents merge, and a device's risk falls as its alerts close. Neither is new evidence.
_TRIAGE = re.compile(
    r"status|classification|determination|assignedTo|comments|(lastUpdate|resolved)DateTime|incident"
    r'|\["@odata\.|evidence\[\d+\]\.(riskScore|tags)'
)


class Defender:
    formats: tuple[str, ...] = ("graph-alert",)

    def __init__(self, link: Link) -> None:
        self._api = microsoft_api(
            "Microsoft Graph",
            replace(link, address=link.address.copy_with(path="/")),
            privilege="SecurityAlert.Read.All or, to close alerts, SecurityAlert.ReadWrite.All",
            per_minute=140,  # Of 150.
            # Newer products would otherwise all be named unknownFutureValue.
            headers={"Prefer": "include-unknown-enum-members"},
        )
        self._alerts = Collection(self._api, _ALERTS, {}, "id", "lastUpdateDateTime")

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        found = self._alerts.since(since, "(status eq 'new' or status eq 'inProgress')")
        return pages(map(_alert, found), microsoft.PAGE)

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return pages(map(_alert, self._alerts.since(since, "status eq 'resolved'")), microsoft.PAGE)

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        found = []
        for name in ids:
            try:
                found.append(self._confirmed(self._api.read("GET", f"{_ALERTS}/{segment(name)}")))
            except StatusError as error:
                if error.status != 404:
                    raise
        return found

    def can_close(self, alert: Alert) -> bool:
        return True

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        if alert.status is Status.CLOSED:
            if alert.closed_by_demur and _last_said(alert.handle) != CLOSED:
                self._comment(alert, worded(CLOSED, comment))
            return alert.closed_by_demur
        # Graph has no conditional update, so the alert is compared just before, and again in the reply.
        if not self._is_unchanged(alert):
            return False
        verdict = {"classification": _EXPECTED, "determination": _DETERMINATIONS[ground]}
        closed = self._patch(alert, {"status": "resolved", "assignedTo": AUTHOR, **verdict})
        if closed.revision != alert.revision:
            self._patch(alert, {"status": "new", "assignedTo": alert.handle.get("assignedTo"), **_NO_VERDICT})
            return False
        self._comment(alert, worded(CLOSED, comment))
        return True

    def reopen(self, alert: Alert, comment: str) -> bool:
        was_closed = alert.status is Status.CLOSED
        if was_closed:
            if not (alert.closed_by_demur and self._is_unchanged(alert)):
                return False
            self._patch(alert, {"status": "new", **_NO_VERDICT})
        elif _is_marked(alert.handle) and _has_own_verdict(alert.handle):
            # It outlasts a person's reopening, and without the mark it would pass for theirs.
            if not self._is_unchanged(alert):
                return False
            self._patch(alert, _NO_VERDICT)
        # The assignment goes last, since it shows that something remains to be done.
        assigned, said = alert.handle.get("assignedTo") == AUTHOR, _last_said(alert.handle)
        if was_closed or said == CLOSED or (assigned and said is None):
            self._comment(alert, worded(REOPENED, comment))
        if assigned:
            self._patch(alert, {"assignedTo": None})
        return True

    def disconnect(self) -> None:
        self._api.disconnect()

    def _is_unchanged(self, alert: Alert) -> bool:
        def state(each: Alert) -> list[object]:
            return [each.revision, *map(each.handle.get, ("status", "assignedTo", "classification"))]

        return [state(each) for each in self.read([alert.id])] == [state(alert)]

    def _patch(self, alert: Alert, changes: Json) -> Alert:
        path = f"{_ALERTS}/{segment(alert.id)}"
        return self._confirmed(self._api.write("PATCH", path, json=changes, refusals=_REFUSALS))

    def _comment(self, alert: Alert, text: str) -> None:
        body = {"@odata.type": "microsoft.graph.security.alertComment", "comment": text}
        self._api.write("POST", f"{_ALERTS}/{segment(alert.id)}/comments", json=body, refusals=_REFUSALS)

    def _confirmed(self, reply: Json) -> Alert:
        if not isinstance(reply.get("id"), str):
            raise self._api.partial("the reply is not an alert")
        return _alert(reply)


def _last_said(item: Json) -> str | None:
    in_order = sorted(listed(item.get("comments")), key=lambda each: moment(at(each, "createdDateTime")))
    return last_opening(at(each, "comment") for each in in_order)


def _is_marked(item: Json) -> bool:
    return item.get("assignedTo") == AUTHOR or _last_said(item) == CLOSED


def _has_own_verdict(item: Json) -> bool:
    return item.get("classification") == _EXPECTED and item.get("determination") in _DETERMINATIONS.values()


def _alert(item: Json) -> Alert:
    owner, verdict, said = item.get("assignedTo"), item.get("classification"), _last_said(item)
    touched = owner or said or item.get("resolvedDateTime") or verdict not in (None, "unknown")
    if item.get("status") == "resolved":
        status = Status.CLOSED
    else:
        status = Status.OPEN if item.get("status") == "new" and not touched else Status.TAKEN
    marked = _is_marked(item)
    by_demur = status is Status.CLOSED and marked and _has_own_verdict(item)
    record = item
    if not by_demur and (marked or said):
        # A history would take the person's verdict for demur's own.
        comments = [each for each in listed(item.get("comments")) if not opening_of(at(each, "comment"))]
        record = amended(item, {"comments": comments, "assignedTo": None if owner == AUTHOR else owner})
    digest = revision(item, _TRIAGE)
    return Alert(
        id=item["id"],
        status=status,
        changed=moment(item.get("lastUpdateDateTime")),
        revision=digest,
        record=record,
        whole=digest != UNREADABLE,
        closed_by_demur=by_demur,
        handle=item,
    )
