"""Elastic Security 8 and 9, through Kibana's API."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from demur.siem import search
from demur.siem.http import Api, Fixed, Link
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, Status
from demur.siem.marks import CLOSED_TAG, as_markdown, last_opening, worded
from demur.siem.records import UNREADABLE, amended, moment, pages, revision
from demur.siem.replies import Json, at, listed
from demur.siem.search import Index, Order, all_of, exists, none_of, term, with_ids

_SIGNALS = "/api/detection_engine/signals"
_RAISED = "@timestamp"
_UUID = "kibana.alert.uuid"
_STATUS = "kibana.alert.workflow_status"
_MOVED = "kibana.alert.workflow_status_updated_at"
_REASON = "kibana.alert.workflow_reason"
_TAGS = "kibana.alert.workflow_tags"
_USER = "kibana.alert.workflow_user"
_GREW = "kibana.alert.last_detected"
_SUPPRESSED = "kibana.alert.suppression.docs_count"
_CLAIMS = ("kibana.alert.workflow_assignee_ids", "kibana.alert.case_ids")
_AUTOMATED = "automated_closure"
_REFRESH_WAITS = (1.0, 5.0)
_TRIAGE = re.compile(r'(\[")?(kibana\.alert\.(workflow_|case_ids|updated_|status)|signal\.status)')


class Elastic:
    formats: tuple[str, ...] = ("elastic",)

    def __init__(self, link: Link) -> None:
        self._api = Api(
            "Kibana",
            link,
            Fixed(f"ApiKey {link.secret.removeprefix('ApiKey ')}"),
            privilege="to read the space's Security alerts and, to close them, to change alerts and notes",
            address_form="Kibana's address, with any /s/SPACE and nothing after that",
            headers={"kbn-xsrf": "true", "elastic-api-version": "2023-10-31"},
        )
        self._index = Index(
            self._api,
            f"{_SIGNALS}/search",
            "Kibana shows no alerts index: this space has had no alert, or the API key cannot read them",
        )

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, none_of(term(_STATUS, "closed")))

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, term(_STATUS, "closed"))

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        return [
            _alert(hit)
            for some in pages(ids, 100)
            for hit in self._index.hits({"query": with_ids(some), "size": 2 * len(some)})
        ]

    def can_close(self, alert: Alert) -> bool:
        return True

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        if alert.status is not Status.CLOSED:
            if not _is_tagged(alert.handle):
                self._tag(alert, add=[CLOSED_TAG])
            # Version 8 has no reasons, and ignores this one.
            if self._move(alert, {"status": "closed", "reason": _AUTOMATED}):
                self._note(alert, worded(CLOSED, comment))
                return True
            if not any(each.closed_by_demur for each in self.read([alert.id])):
                self._tag(alert, remove=[CLOSED_TAG])
                return False
        elif not alert.closed_by_demur:
            return False
        if self._last_said(alert) != CLOSED:
            self._note(alert, worded(CLOSED, comment))
        return True

    def reopen(self, alert: Alert, comment: str) -> bool:
        was_closed = alert.status is Status.CLOSED
        if was_closed and not (alert.closed_by_demur and self._move(alert, {"status": "open"})):
            return False
        # The tag goes last, since it shows that something remains to be done.
        if _is_tagged(alert.handle):
            if was_closed or self._last_said(alert) == CLOSED:
                self._note(alert, worded(REOPENED, comment))
            self._tag(alert, remove=[CLOSED_TAG])
        return True

    def disconnect(self) -> None:
        self._api.disconnect()

    def _listing(self, since: datetime, status: Json) -> Iterator[Sequence[Alert]]:
        # Building blocks feed other rules, and Kibana hides them from analysts.
        wanted = all_of(status, none_of(exists("kibana.alert.building_block_type")))
        found = self._index.since(
            since,
            Order(_RAISED, _UUID, all_of(wanted, none_of(exists(_MOVED)))),
            Order(_MOVED, _UUID, wanted),
            Order(_GREW, _UUID, all_of(wanted, {"range": {_SUPPRESSED: {"gt": 0}}})),
        )
        return pages((_alert(hit, time) for time, hit in found), search.PAGE)

    def _move(self, alert: Alert, change: Json) -> bool:
        """Only while it is as it was read. Elasticsearch matches and writes one version of the document."""
        unchanged = [with_ids([alert.id])]
        for name in (_STATUS, _MOVED, _SUPPRESSED, *_CLAIMS):
            values = listed(_field(alert.handle, name))
            unchanged += [term(name, value) for value in values] or [none_of(exists(name))]
        body = change | {"query": all_of(*unchanged), "conflicts": "proceed"}
        # Some versions tag without a refresh, and until the next one the search finds a stale version.
        for pause in (0, *_REFRESH_WAITS):
            self._api.wait(pause)
            if not (reply := self._update("status", body)).get("version_conflicts"):
                return bool(reply.get("updated"))
        raise self._api.partial("the alert's last change has not yet been indexed")

    def _tag(self, alert: Alert, *, add: Sequence[str] = (), remove: Sequence[str] = ()) -> None:
        self._update("tags", {"ids": [alert.id], "tags": {"tags_to_add": add, "tags_to_remove": remove}})

    def _update(self, what: str, body: Json) -> Json:
        reply = self._api.write("POST", f"{_SIGNALS}/{what}", json=body, refusals=[409])
        if reply.get("timed_out") or reply.get("failures"):
            raise self._api.partial("an update timed out or failed")
        return reply

    def _note(self, alert: Alert, text: str) -> None:
        note = {"eventId": alert.id, "note": as_markdown(text), "timelineId": ""}
        self._api.write("PATCH", "/api/note", json={"note": note}, refusals=[409])

    def _last_said(self, alert: Alert) -> str | None:
        notes = self._api.read("GET", "/api/note", params={"documentIds": alert.id}).get("notes")
        if not isinstance(notes, list):
            raise self._api.partial("the reply lists no notes")
        in_order = sorted(notes, key=lambda note: moment(at(note, "created")))
        return last_opening(at(note, "note") for note in in_order)


def _field(source: Json, name: str) -> Any:
    """Kibana writes dotted keys, and an ingest pipeline may nest them."""
    return source[name] if name in source else at(source, *name.split("."))


def _is_tagged(source: Json) -> bool:
    return CLOSED_TAG in listed(_field(source, _TAGS))


def _alert(hit: Json, changed: datetime | None = None) -> Alert:
    source = hit["_source"] if isinstance(hit.get("_source"), dict) else {}
    state, reason = _field(source, _STATUS), _field(source, _REASON)
    if state == "closed":
        status = Status.CLOSED
    elif state == "open" and not any(_field(source, name) for name in (_MOVED, _USER, *_CLAIMS)):
        status = Status.OPEN
    else:
        status = Status.TAKEN
    # A person may close it before a stale tag is taken away. Their closure has another reason, or names them.
    automated = reason == _AUTOMATED or not (reason or _field(source, _USER))
    by_demur = status is Status.CLOSED and _is_tagged(source) and automated
    record = source
    if not by_demur and CLOSED_TAG in (tags := listed(source.get(_TAGS))):
        record = amended(source, {_TAGS: [tag for tag in tags if tag != CLOSED_TAG]})
    digest = revision(source, _TRIAGE)
    return Alert(
        id=hit["_id"],
        status=status,
        changed=changed or max(moment(_field(source, name)) for name in (_RAISED, _MOVED, _GREW)),
        revision=digest,
        record=record,
        # Suppressed events are only counted, and may differ from the one that the alert shows.
        whole=bool(source) and digest != UNREADABLE and not _field(source, _SUPPRESSED),
        closed_by_demur=by_demur,
        handle=source,
    )
