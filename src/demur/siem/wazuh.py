"""The Wazuh indexer. Version 4's alerts can only be read; a finding of version 5 has a case, which closes."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from demur.core.errors import ConfigurationError
from demur.siem import search
from demur.siem.http import Api, Fixed, Link, StatusError, segment
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, RefusedError, Status
from demur.siem.marks import AUTHOR, CLOSED_TAG, opening_of, worded
from demur.siem.records import UNREADABLE, amended, moment, pages, revision, stamp
from demur.siem.replies import Json, at, listed
from demur.siem.search import Index, Order, all_of, exists, none_of, term

_ALERTS, _FINDINGS = "wazuh-alerts-", "wazuh-findings-v5-"
_COMPLETED = term("wazuh.case.status", "completed")
_UPDATED = "wazuh.case.updated_at"
_EVENT = "wazuh.event.id"
_TRIAGE = re.compile(r"wazuh\.case\.")


class Wazuh:
    """An alert's id is its index, a slash, and its document's id."""

    formats: tuple[str, ...] = ("wazuh", "wazuh-5")

    def __init__(self, link: Link) -> None:
        if ":" not in link.secret:
            raise ConfigurationError("for Wazuh, DEMUR_SIEM_CREDENTIAL must be USER:PASSWORD of the indexer")
        self._api = Api(
            "the Wazuh indexer",
            link,
            Fixed(f"Basic {b64encode(link.secret.encode()).decode()}"),
            privilege=f"to read {_ALERTS}* and {_FINDINGS}* and, to close findings, to write to them",
            address_form="the indexer's port, usually 9200, with no path",
        )
        self._index = Index(
            self._api,
            f"/{_ALERTS}*,{_FINDINGS}*/_search",
            f"the Wazuh indexer shows this user no index named {_ALERTS}* or {_FINDINGS}*",
        )

    def open_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        # The decision log returns as alerts of this group, and deciding those would never end.
        version_4 = Order("timestamp", "id", none_of(term("rule.groups", "demur")))
        return self._listing(since, none_of(_COMPLETED), version_4)

    def closed_since(self, since: datetime) -> Iterator[Sequence[Alert]]:
        return self._listing(since, _COMPLETED)

    def read(self, ids: Sequence[str]) -> Sequence[Alert]:
        """Unlike a search, this sees a write at once."""
        found = []
        for some in pages(ids, 100):
            wanted = [{"_index": index, "_id": name} for index, _, name in (i.partition("/") for i in some)]
            documents = listed(self._api.read("POST", "/_mget", json={"docs": wanted}).get("docs"))
            faults = {at(each, "error", "type") for each in documents} - {None, "index_not_found_exception"}
            if faults or len(documents) != len(some):
                raise self._api.partial("a shard failed, or this user may not read an index")
            found += [_alert(each) for each in documents if at(each, "found")]
        return found

    def can_close(self, alert: Alert) -> bool:
        return alert.id.removeprefix(".ds-").startswith(_FINDINGS)

    def close(self, alert: Alert, ground: Ground, comment: str) -> bool:
        if not self.can_close(alert):
            raise RefusedError("Wazuh 4 has no closed alerts")
        if alert.status is Status.CLOSED:
            return alert.closed_by_demur
        return self._update(alert, "completed", [CLOSED_TAG], worded(CLOSED, comment))

    def reopen(self, alert: Alert, comment: str) -> bool:
        if alert.status is not Status.CLOSED:
            return True
        return alert.closed_by_demur and self._update(alert, "active", [], worded(REOPENED, comment))

    def disconnect(self) -> None:
        self._api.disconnect()

    def _listing(self, since: datetime, status: Json, *others: Order) -> Iterator[Sequence[Alert]]:
        untouched = all_of(status, none_of(exists(_UPDATED), exists("timestamp")))
        orders = Order("@timestamp", _EVENT, untouched), Order(_UPDATED, _EVENT, status), *others
        return pages((_alert(hit, time) for time, hit in self._index.since(since, *orders)), search.PAGE)

    def _update(self, alert: Alert, status: str, marks: list[str], comment: str) -> bool:
        """Wazuh's own endpoint makes this same partial update, but cannot make it conditional."""
        document = alert.handle
        if "_seq_no" not in document:  # It came from a listing.
            fresh = [each.handle for each in self.read([alert.id])]
            if not fresh or fresh[0].get("_source") != document.get("_source"):
                return False
            document = fresh[0]
        old, now = at(document, "_source", "wazuh", "case"), stamp(datetime.now(UTC))
        said = {"author": AUTHOR, "comment": comment, "created_at": now, "updated_at": now}
        case = {
            "status": status,
            "tags": [*_others_tags(old), *marks],
            "comments": [*listed(at(old, "comments")), said],
            "user": {"name": AUTHOR},
            "created_at": at(old, "created_at") or now,
            "updated_at": now,
        }
        try:
            reply = self._api.write(
                "POST",
                f"/{segment(document['_index'])}/_update/{segment(document['_id'])}",
                params={"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]},
                json={"doc": {"wazuh": {"case": case}}},
                refusals=[400],
            )
        except StatusError as error:
            if error.status in (404, 409):
                return False
            raise
        if reply.get("result") != "updated":
            raise self._api.partial("it did not confirm the update")
        return True


def _others_tags(case: object) -> list[object]:
    return [tag for tag in listed(at(case, "tags")) if tag != CLOSED_TAG]


def _alert(hit: Json, changed: datetime | None = None) -> Alert:
    source = record = hit["_source"] if isinstance(hit.get("_source"), dict) else {}
    case = at(source, "wazuh", "case")
    status = Status.CLOSED if at(case, "status") == "completed" else Status.TAKEN if case else Status.OPEN
    marked = CLOSED_TAG in listed(at(case, "tags")) and at(case, "user", "name") == AUTHOR
    by_demur = status is Status.CLOSED and marked
    if isinstance(case, dict) and not by_demur:
        # demur gives no verdict here, so any is a person's, whatever demur once said.
        comments = [each for each in listed(case.get("comments")) if not opening_of(at(each, "comment"))]
        theirs = amended(case, {"tags": _others_tags(case), "comments": comments})
        record = amended(source, {"wazuh": amended(source["wazuh"], {"case": theirs})})
    digest = revision(source, _TRIAGE)
    return Alert(
        id=f"{hit.get('_index')}/{hit['_id']}",
        status=status,
        changed=changed
        or moment(at(case, "updated_at") or source.get("timestamp", source.get("@timestamp"))),
        revision=digest,
        record=record,
        whole=bool(source) and digest != UNREADABLE,
        closed_by_demur=by_demur,
        handle=hit,
    )
