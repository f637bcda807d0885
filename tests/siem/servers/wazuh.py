"""The Wazuh indexer, with alerts of version 4 or findings of version 5."""

from base64 import b64encode
from collections import Counter

from tests.siem.servers.base import SECRET, Siem, iso
from tests.siem.servers.search import indexed, result, search

_LEVELS = {"informational": 3, "low": 5, "medium": 8, "high": 12, "critical": 15}


class _Indexer(Siem):
    product, credential = "wazuh", f"demur:{SECRET}"
    knows_arrival = grows = False
    index_name = ""

    def __init__(self, **options):
        super().__init__(**options)
        self.index = {}
        self.versions = Counter()

    def key(self, id):
        return f"{self.index_name}/{id}"

    def on_add(self, event):
        source = self.source(event)
        self.index[event.id] = indexed(event.id, source)
        return source

    def saved(self, id):
        self.index[id] = indexed(id, self.records[id])
        self.versions[id] += 1

    def delete(self, id):
        with self.lock:
            super().delete(id)
            del self.index[id]

    def writes(self, request):
        return "_update" in request.steps

    def partial(self, request):
        if request.steps == ["_mget"]:
            error = {"type": "no_shard_available_action_exception", "reason": "No shard available"}
            return 200, {"docs": [each | {"error": error} for each in request.json["docs"]]}
        return None if request.writes else (200, result([], timed_out=True))

    def answer(self, request):
        if request.headers["Authorization"] != f"Basic {b64encode(self.credential.encode()).decode()}":
            return 401, {"error": {"type": "security_exception"}, "status": 401}
        match request.method, request.steps:
            case "POST", ["wazuh-alerts-*,wazuh-findings-v5-*", "_search"]:
                return 200, search(request.json, self.index, self.records, self.index_name)
            case "POST", ["_mget"]:
                return 200, {"docs": [each | self.document(each) for each in request.json["docs"]]}
            case "POST", [self.index_name, "_update", name] if name in self.records:
                if request.query != {"if_seq_no": str(self.versions[name]), "if_primary_term": "1"}:
                    return 409, {"error": {"type": "version_conflict_engine_exception"}, "status": 409}
                self.update(name, request.json["doc"]["wazuh"]["case"])
                return 200, {"_index": self.index_name, "_id": name, "result": "updated"}
        return 404, {"error": {"type": "document_missing_exception"}, "status": 404}

    def document(self, wanted):
        name = wanted["_id"]
        if wanted["_index"] != self.index_name:
            return {"error": {"type": "index_not_found_exception", "reason": "no such index"}}
        if name not in self.records:
            return {"found": False}
        return {
            "found": True,
            "_seq_no": self.versions[name],
            "_primary_term": 1,
            "_source": self.records[name],
        }


class Wazuh4(_Indexer):
    index_name = "wazuh-alerts-4.x-2026.01.01"
    closes = False

    def source(self, event):
        data = {"srcip": event.address, "srcuser": event.user}
        return {
            "id": event.id,
            "timestamp": iso(event.time).replace("Z", "+0000"),
            "@timestamp": iso(event.time),
            "rule": {"id": event.rule, "level": _LEVELS[event.severity], "description": f"Rule {event.rule}"},
            "agent": {"id": "001", "name": event.host},
            "manager": {"name": "manager"},
            "full_log": event.text,
            "data": {name: value for name, value in data.items() if value},
        }

    def on_grow(self, id, text):
        self.records[id]["full_log"] += f" {text}"
        self.saved(id)


class Wazuh5(_Indexer):
    index_name = ".ds-wazuh-findings-v5-security-000001"

    def source(self, event):
        rule = {"id": event.rule, "level": event.severity, "title": f"Rule {event.rule}"}
        source = {
            "@timestamp": iso(event.time),
            "event": {"doc_id": event.id, "original": event.text},
            "wazuh": {"rule": rule, "agent": {"id": "001", "name": event.host}, "event": {"id": event.id}},
        }
        source |= {"user": {"name": event.user}} if event.user else {}
        return source | ({"source": {"ip": event.address}} if event.address else {})

    def case(self, id):
        return self.records[id]["wazuh"].setdefault("case", {})

    def update(self, id, changes):
        for each in changes["comments"][len(self.case(id).get("comments", [])) :]:
            self.commented(id, each["comment"])
        self.case(id).update(changes)
        self.saved(id)
        self.moved(id, changes["status"] == "completed")

    def triage(self, id, **changes):
        self.case(id).update(changes, user={"name": "analyst"}, updated_at=iso())
        self.saved(id)

    def on_judge(self, id, verdict):
        tags = [tag for tag in self.case(id).get("tags", []) if not tag.endswith(" positive")]
        tags += {"benign": ["false positive"], "malicious": ["true positive"]}.get(verdict, [])
        self.triage(id, status="completed", tags=tags)

    def on_take(self, id):
        self.triage(id, status="acknowledged")

    def on_reopen(self, id):
        self.triage(id, status="active")

    def on_grow(self, id, text):
        self.records[id]["event"]["original"] += f" {text}"
        self.saved(id)
