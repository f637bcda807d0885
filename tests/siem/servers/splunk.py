"""Splunk's search and notable_update endpoints. It runs no SPL: it knows the connector's searches by their form."""

import hashlib
import heapq
import re
import time
from collections import defaultdict

from tests.siem.servers.base import SECRET, Siem, iso

_LISTING = re.compile(
    r'demur_closed=(\d) AND demur_key>"([\w-]+)" \| sort (\d+) str\(demur_key\) \| fields \*$'
)
_BY_ID = re.compile(r'\| where in\(sha256\(event_id\),((?:"[0-9a-f]{64}",?)+)\) \| fields \*$')
_STATUSES = {"1": "New", "2": "In Progress", "5": "Closed"}
_DISPOSITIONS = {
    "disposition:1": "True Positive - Suspicious Activity",
    "disposition:4": "False Positive - Inaccurate Data",
    "disposition:5": "Other",
    "disposition:6": "Undetermined",
}


def results(rows, messages=()):
    return 200, {"preview": False, "init_offset": 0, "messages": list(messages), "results": rows}


class Splunk(Siem):
    product, credential = "splunk", SECRET
    grows = False

    def __init__(self, **options):
        super().__init__(**options)
        self.reviews = defaultdict(list)
        self.by_digest = {}
        self.times = {}

    def key(self, id):
        return f"{self.times[id][0]}/{id}"

    def on_add(self, event):
        self.by_digest[hashlib.sha256(event.id.encode()).hexdigest()] = event.id
        self.times[event.id] = int(event.time.timestamp()), int(event.arrived.timestamp())
        fields = {"search_name": event.rule, "dest": event.host, "signature": event.text}
        fields |= {name: value for name, value in (("user", event.user), ("src", event.address)) if value}
        return fields | {
            "_raw": ", ".join(f'{name}="{value}"' for name, value in fields.items()),
            "_time": iso(event.time).replace("Z", "+00:00"),
            "_indextime": str(self.times[event.id][1]),
            "index": "notable",
            "sourcetype": "stash",
            "event_id": event.id,
            "rule_id": event.id,
            "rule_name": f"Rule {event.rule}",
            "severity": event.severity,
            "urgency": event.severity,
            "owner": "unassigned",
            "status": "1",
            "disposition": "disposition:6",
        }

    def review(self, id, user, comment=None, **changes):
        self.records[id].update(changes)
        self.reviews[id].append({"time": f"{time.time():.6f}", "user": user, "comment": comment})

    def on_judge(self, id, verdict):
        code = {"benign": 4, "malicious": 1}.get(verdict, 6)
        self.review(id, "analyst", status="5", disposition=f"disposition:{code}")

    def on_take(self, id):
        self.review(id, "analyst", status="2", owner="analyst")

    def on_reopen(self, id):
        self.review(id, "analyst", status="1")

    def on_grow(self, id, text):
        for name in ("_raw", "signature"):
            self.records[id][name] += f" {text}"

    def writes(self, request):
        return request.steps[-1] == "notable_update"

    def partial(self, request):
        if request.writes:
            return 200, {"success": False, "message": "Not updated", "success_count": 0, "failure_count": 1}
        return results(
            [], [{"type": "WARN", "text": "A peer ended its search early. Results may be incomplete."}]
        )

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return 401, {"messages": [{"type": "WARN", "text": "call not properly authenticated"}]}
        match request.method, request.path.rstrip("/"):
            case "POST", "/services/search/v2/jobs":
                return results(self.search(request.form))
            case "POST", "/services/notable_update":
                return self.update(request.form)
        return 404, {"messages": [{"type": "ERROR", "text": "Not Found"}]}

    def update(self, form):
        if (name := form["ruleUIDs"]) not in self.records:
            return 400, {"success": False, "message": "No such event"}
        self.review(name, "demur", form["comment"], status=form["status"], disposition=form["disposition"])
        self.commented(name, form["comment"])
        self.moved(name, form["status"] == "5")
        return 200, {"success": True, "message": "1 event updated", "success_count": 1, "failure_count": 0}

    def search(self, form):
        text = form["search"]
        assert text.startswith("search `notable` | ")
        earliest, latest = int(form["earliest_time"]), float(form.get("latest_time", "inf"))
        indexed = int(form.get("index_earliest", 0))

        def in_span(name):
            if name not in self.records:
                return False
            return earliest <= self.times[name][0] < latest and self.times[name][1] >= indexed

        if by_id := _BY_ID.search(text):
            names = (self.by_digest.get(each) for each in re.findall(r"\w+", by_id[1]))
            return [self.row(name) for name in names if in_span(name)]
        closed, place, size = _LISTING.search(text).groups()
        by_review = "floor(max(_indextime,coalesce(demur_reviewed,0)))" in text
        keys = []
        for digest, name in self.by_digest.items():
            if (name in self.closed) == (closed == "1") and in_span(name):
                reviewed = float(self.reviews[name][-1]["time"]) if by_review and self.reviews[name] else 0
                if (key := f"{max(self.times[name][1], int(reviewed)):011}-{digest}") > place:
                    keys.append((key, name))
        return [self.row(name) | {"demur_key": key} for key, name in heapq.nsmallest(int(size), keys)]

    def row(self, id):
        row, reviews = dict(self.records[id]), self.reviews[id]
        closed = row["status"] == "5"
        row |= {"status_label": _STATUSES[row["status"]], "status_end": str(closed).lower()}
        row |= {"disposition_label": _DISPOSITIONS[row["disposition"]], "demur_closed": str(int(closed))}
        row["demur_now"] = str(int(time.time()) + 86400)
        for name, key in (("comment", "comment"), ("reviewer", "user"), ("review_time", "time")):
            if values := [each[key] for each in reversed(reviews) if each["comment"]]:
                row[name] = values if len(values) > 1 else values[0]
        if reviews:
            row["demur_reviewed"] = reviews[-1]["time"]
            row |= {"demur_said": reviews[-1]["comment"]} if reviews[-1]["comment"] else {}
        return row
