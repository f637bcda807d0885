"""Microsoft Sentinel, through Azure Resource Manager. What closes is an incident, with all its alerts."""

import html
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from demur.core.errors import ConfigurationError
from demur.siem.http import Link, OversizeError, StatusError, segment
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, Status
from demur.siem.marks import CLOSED_TAG, opening_of, worded
from demur.siem.microsoft import Collection, microsoft_api
from demur.siem.records import UNREADABLE, amended, moment, pages, revision
from demur.siem.replies import Json, at, listed

_WORKSPACE = re.compile(
    r"/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.OperationalInsights/workspaces/[^/]+",
    re.IGNORECASE,
)
_VERSION = {"api-version": "2024-03-01"}
_HELD_TAG = "demur:held"
_MOST_ALERTS = 150
"""An incident shows no more, however many it has."""
_PAGE = 25
"""Small, since each incident costs a request."""
_KEPT = ("title", "description", "severity", "owner", "firstActivityTimeUtc", "lastActivityTimeUtc")
"""An update replaces the incident, so these are sent back."""
_TRIAGE = re.compile(
    r"properties\.(status|additionalData\.(Classification|Determination|AssignedTo|LastUpdated))|systemData"
)


class Sentinel:
    formats: tuple[str, ...] = ("sentinel-incident", "sentinel-alert-api")

    def __init__(self, link: Link) -> None:
        if not (workspace := _WORKSPACE.match(link.address.path)):
            raise ConfigurationError(
                "for Sentinel, --siem needs the workspace's resource id: /subscriptions/ID/resourceGroups/"
                "GROUP/providers/Microsoft.OperationalInsights/workspaces/NAME"
            )
        root = link.address.copy_with(path=f"{workspace[0]}/providers/Microsoft.SecurityInsights")
        self._api = microsoft_api(
            "Sentinel",
            replace(link, address=root),
            privilege="the role Microsoft Sentinel Reader or, to close incidents, Responder",
            per_minute=300,
        )
        self._incidents = Collection(
            self._api, "/incidents", _VERSION, "name", "properties/lastModifiedTimeUtc"
        )

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, "(properties/status eq 'New' or properties/status eq 'Active')")

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, "properties/status eq 'Closed'")

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        incidents = filter(None, map(self._incident, ids))
        return [_alert(each, self._alerts_of(each["name"])) for each in incidents]

    def can_close(self, alert: Alert) -> bool:
        return True

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        if alert.status is Status.CLOSED:
            return alert.closed_by_demur
        # Nothing promises that a new alert changes the etag, so alerts are compared before and after.
        alerts = self._alerts_of(alert.id)
        if _alert(alert.handle, alerts).revision != alert.revision:
            return False
        verdict = {
            "status": "Closed",
            "classification": "BenignPositive",
            "classificationReason": "SuspiciousButExpected",
            "classificationComment": html.escape(worded(CLOSED, comment), quote=False),
        }
        if not (closed := self._put(alert.handle, verdict, CLOSED_TAG)):
            return False
        if _alert(closed, alerts).revision != alert.revision:
            self._put(closed, {"status": at(alert.handle, "properties", "status")}, None)
            return False
        return True

    def reopen(self, alert: Alert, comment: str) -> bool:
        if alert.status is Status.CLOSED and not alert.closed_by_demur:
            return False
        labels = _labels(alert.handle)
        if alert.status is Status.CLOSED or CLOSED_TAG in labels:
            status = "Active" if alert.status is Status.CLOSED else at(alert.handle, "properties", "status")
            if not self._put(alert.handle, {"status": status}, _HELD_TAG):
                return False
        elif _HELD_TAG not in labels:
            return True
        # The caller names a comment, so sending it again adds no second one.
        path = f"{_path(alert.id)}/comments/{uuid.uuid5(uuid.NAMESPACE_URL, f'demur:held:{alert.id}')}"
        body = {"properties": {"message": html.escape(worded(REOPENED, comment), quote=False)}}
        try:
            self._api.write("PUT", path, params=_VERSION, json=body, refusals=[400, 404])
        except StatusError as error:
            if error.status != 409:  # It is there already.
                raise
        return True

    def disconnect(self) -> None:
        self._api.disconnect()

    def _listing(self, since: datetime, where: str) -> Iterator[Sequence[Alert]]:
        incidents = self._incidents.since(since, where)
        return pages((_alert(each, self._alerts_of(each["name"])) for each in incidents), _PAGE)

    def _incident(self, name: str) -> Json | None:
        try:
            return self._confirmed(self._api.read("GET", _path(name), params=_VERSION))
        except StatusError as error:
            if error.status == 404:
                return None
            raise

    def _alerts_of(self, name: str) -> list[Json]:
        """None of them, if this incident can never give them. A passing fault could hide an attack's hosts."""
        try:
            reply = self._api.read("POST", f"{_path(name)}/alerts", params=_VERSION)
        except OversizeError:
            return []
        except StatusError as error:
            if error.status not in (400, 404):
                raise
            self._incident(name)  # Raises if Sentinel as a whole is failing.
            return []
        if not isinstance(reply.get("value"), list) or reply.get("nextLink"):
            raise self._api.partial("an incident's alerts are not all listed")
        return sorted(reply["value"], key=lambda each: str(at(each, "name")))

    def _put(self, incident: Json, changes: Json, label: str | None) -> Json | None:
        """The incident as it then stands, or None if it has changed since it was read."""
        if not incident.get("etag"):
            return None
        kept = {name: value for name in _KEPT if (value := at(incident, "properties", name)) is not None}
        labels = [each for each in _labels(incident) if each not in (CLOSED_TAG, _HELD_TAG)] + listed(label)
        properties = kept | changes | {"labels": [{"labelName": each} for each in labels]}
        body = {"etag": incident["etag"], "properties": properties}
        try:
            reply = self._api.write(
                "PUT", _path(incident["name"]), params=_VERSION, json=body, refusals=[400]
            )
        except StatusError as error:
            if error.status in (404, 409, 412):
                return None
            raise
        return self._confirmed(reply)

    def _confirmed(self, reply: Json) -> Json:
        if not isinstance(reply.get("name"), str):
            raise self._api.partial("the reply is not an incident")
        return reply


def _path(name: str) -> str:
    return f"/incidents/{segment(name)}"


def _labels(incident: Json) -> list[object]:
    return [at(each, "labelName") for each in listed(at(incident, "properties", "labels"))]


def _alert(incident: Json, alerts: list[Json]) -> Alert:
    properties = incident["properties"] if isinstance(incident.get("properties"), dict) else {}
    verdict, owner = properties.get("classification"), properties.get("owner")
    owned = isinstance(owner, dict) and any(value for key, value in owner.items() if key != "ownerType")
    touched = owned or verdict or any(each in (CLOSED_TAG, _HELD_TAG) for each in _labels(incident))
    if properties.get("status") == "Closed":
        status = Status.CLOSED
    else:
        status = Status.OPEN if properties.get("status") == "New" and not touched else Status.TAKEN
    marked = opening_of(properties.get("classificationComment")) == CLOSED
    by_demur = status is Status.CLOSED and marked and verdict == "BenignPositive"
    # A person who changes the verdict may leave demur's words beside it.
    stale = {"classificationComment": None} if marked and not by_demur else {}
    count = at(properties, "additionalData", "alertsCount")
    digests = [revision(each, _TRIAGE) if isinstance(each, dict) else UNREADABLE for each in alerts]
    record = amended(incident, {"properties": amended(properties, {"alerts": alerts, **stale})})
    return Alert(
        id=incident["name"],
        status=status,
        changed=moment(properties.get("lastModifiedTimeUtc")),
        revision=revision({"count": count, "alerts": digests}),
        record=record,
        whole=0 < len(alerts) < _MOST_ALERTS and len(alerts) == count and UNREADABLE not in digests,
        closed_by_demur=by_demur,
        handle=incident,
    )
