"""Kibana's detection and notes APIs, in a space."""

import time
from collections import defaultdict

from tests.siem.servers.base import SECRET, Siem, iso
from tests.siem.servers.search import indexed, matching, result, search

FIELD = "kibana.alert."
STATUS, TAGS, REASON = (f"{FIELD}workflow_{name}" for name in ("status", "tags", "reason"))


def updated(count, timed_out=False):
    counts = {"total": count, "updated": count, "deleted": 0, "version_conflicts": 0, "noops": 0}
    return {"took": 1, "timed_out": timed_out, "batches": 1, "failures": [], **counts}


class Elastic(Siem):
    product, credential, prefix = "elastic", SECRET, "/s/soc"
    has_reasons = True

    def __init__(self, **options):
        super().__init__(**options)
        self.index = {}
        self.notes = defaultdict(list)

    def on_add(self, event):
        own = {
            "uuid": event.id,
            "original_time": iso(event.time),
            "last_detected": iso(event.arrived),
            "rule.rule_id": event.rule,
            "rule.name": f"Rule {event.rule}",
            "severity": "low" if event.severity == "informational" else event.severity,
            "status": "active",
            "workflow_status": "open",
            "workflow_tags": [],
            "workflow_assignee_ids": [],
        }
        source = {
            "@timestamp": iso(event.arrived),
            "agent": {"type": "auditbeat"},
            "host": {"name": event.host},
        }
        source |= {"message": event.text} | {FIELD + name: value for name, value in own.items()}
        source |= {"user": {"name": event.user}} if event.user else {}
        source |= {"source": {"ip": event.address}} if event.address else {}
        self.index[event.id] = indexed(event.id, source)
        return source

    def change(self, id, fields):
        source = self.records[id]
        source.update(fields)
        self.index[id] = indexed(id, source)

    def delete(self, id):
        with self.lock:
            super().delete(id)
            del self.index[id]

    def move(self, id, status, user=None, reason=None):
        if self.records[id][STATUS] != status:
            self.records[id].pop(REASON, None)
            fields = {STATUS: status, f"{STATUS}_updated_at": iso(), f"{FIELD}workflow_user": user}
            self.change(id, fields | ({REASON: reason} if reason and self.has_reasons else {}))

    def on_judge(self, id, verdict):
        self.move(id, "open", "u_analyst")  # A reason can only be given while closing.
        reason = {"benign": "false_positive", "malicious": "true_positive"}.get(verdict)
        self.move(id, "closed", "u_analyst", reason)
        if not self.has_reasons:
            tags = [tag for tag in self.records[id][TAGS] if not tag.endswith(" positive")]
            self.change(id, {TAGS: tags + ([reason.replace("_", " ").capitalize()] if reason else [])})

    def on_take(self, id):
        self.move(id, "acknowledged", "u_analyst")

    def on_reopen(self, id):
        self.move(id, "open", "u_analyst")

    def on_grow(self, id, text):
        """A real alert keeps its first event's text, and only counts the others."""
        source, count = self.records[id], f"{FIELD}suppression.docs_count"
        grown = {count: source.get(count, 0) + 1, f"{FIELD}last_detected": iso()}
        self.change(id, grown | {"message": f"{source['message']} {text}"})

    def writes(self, request):
        return request.method != "GET" and request.steps[-1] != "search"

    def partial(self, request):
        if request.steps[-1] == "search":
            return 200, result([], failed=1)
        return None if request.steps[-1] == "note" else (200, updated(0, timed_out=True))

    def answer(self, request):
        if request.headers["Authorization"] != f"ApiKey {SECRET}":
            return 401, {"statusCode": 401, "error": "Unauthorized", "message": "Unauthorized"}
        assert request.method == "GET" or request.headers["kbn-xsrf"]
        match request.method, request.steps:
            case "POST", [
                "s",
                "soc",
                "api",
                "detection_engine",
                "signals",
                "search" | "status" | "tags" as route,
            ]:
                return 200, getattr(self, route)(request.json)
            case "GET", ["s", "soc", "api", "note"]:
                notes = self.notes[request.query["documentIds"]]
                return 200, {"totalCount": len(notes), "notes": notes[::-1]}
            case "PATCH", ["s", "soc", "api", "note"]:
                note = request.json["note"]
                notes = self.notes[note["eventId"]]
                created = max([round(time.time() * 1000), *(each["created"] + 1 for each in notes)])
                notes.append(note | {"noteId": f"note-{created}", "version": "WzEsMV0=", "created": created})
                self.commented(note["eventId"], note["note"])
                return 200, {"note": notes[-1]}
        return 404, {"statusCode": 404, "error": "Not Found", "message": "Not Found"}

    def search(self, body):
        return search(body, self.index, self.records, ".internal.alerts-security.alerts-soc-000001")

    def status(self, body):
        names = list(matching(body["query"], self.index))
        for name in names:
            self.move(name, body["status"], reason=body.get("reason"))
            self.moved(name, body["status"] == "closed")
        return updated(len(names))

    def tags(self, body):
        names, change = [name for name in body["ids"] if name in self.records], body["tags"]
        for name in names:
            kept = [tag for tag in self.records[name][TAGS] if tag not in change["tags_to_remove"]]
            self.change(name, {TAGS: list(dict.fromkeys(kept + change["tags_to_add"]))})
        return updated(len(names))


class Elastic8(Elastic):
    """Verdicts are tags, since there are no closing reasons."""

    has_reasons = False
