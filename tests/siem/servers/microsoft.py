"""Graph's alerts_v2 and Sentinel's incidents, each with Entra ID's token endpoint at the same address."""

import re
import uuid
from urllib.parse import urlencode

from tests.siem.servers.base import SECRET, Siem, iso

TENANT, CLIENT = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
TOKEN = "t0ken-YmVhcmVy"
WORKSPACE = "/subscriptions/s/resourceGroups/g/providers/Microsoft.OperationalInsights/workspaces/w"


def failure(status, code):
    return status, {"error": {"code": code, "message": code}}


class _Microsoft(Siem):
    credential = f"{TENANT}:{CLIENT}:{SECRET}"
    status_field = time_field = link_field = skip_field = ""
    default_page = 100

    def __init__(self, **options):
        super().__init__(**options)
        self.tokens = set()
        """Clear it to revoke them."""
        self.token_seconds = 3599
        self.sign_ins = 0

    def __enter__(self):
        super().__enter__()
        self.environment = {"AZURE_AUTHORITY_HOST": self.origin}
        return self

    def writes(self, request):
        return request.method in ("PUT", "PATCH") or request.steps[-1] == "comments"

    def answer(self, request):
        if request.steps[1:] == ["oauth2", "v2.0", "token"]:
            return self.sign_in(request)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return failure(401, "InvalidAuthenticationToken")
        return self.route(request)

    def sign_in(self, request):
        expected = {"client_id": CLIENT, "client_secret": SECRET, "scope": f"{self.origin}/.default"}
        if request.steps[0] != TENANT or request.form != expected | {"grant_type": "client_credentials"}:
            return 401, {"error": "invalid_client", "error_description": "AADSTS7000215"}
        self.sign_ins += 1
        self.tokens.add(token := f"{TOKEN}-{self.sign_ins}")
        return 200, {"token_type": "Bearer", "expires_in": self.token_seconds, "access_token": token}

    def listing(self, request):
        """Newest first, with links that count rows: the least that either service promises."""
        query, statuses, start, end = request.query, None, "", "~"
        for clause in filter(None, query.get("$filter", "").split(" and ")):
            if bound := re.fullmatch(rf"{self.time_field} (ge|lt) (\d{{4}}-[\d-]+T[\d:]+\.\d{{3}}Z)", clause):
                start, end = (bound[2], end) if bound[1] == "ge" else (start, bound[2])
            else:
                choices = clause.strip("()").split(" or ")
                statuses = {re.fullmatch(rf"{self.status_field} eq '(\w+)'", each)[1] for each in choices}
        time = self.time_field.rpartition("/")[2]
        found = [
            each
            for each in self.records.values()
            if start <= (fields := each.get("properties", each))[time] < end
            and (statuses is None or fields["status"] in statuses)
        ]
        found.sort(key=lambda each: each.get("properties", each)[time], reverse=True)
        skip = int(query.get(self.skip_field, 0))
        stop = skip + min(int(query.get("$top", self.default_page)), 1000)
        link = f"{self.origin}{request.path}?{urlencode(query | {self.skip_field: stop})}"
        return 200, {"value": found[skip:stop]} | ({self.link_field: link} if stop < len(found) else {})


class Defender(_Microsoft):
    product = "defender"
    status_field, time_field = "status", "lastUpdateDateTime"
    link_field, skip_field = "@odata.nextLink", "$skip"

    def on_add(self, event):
        evidence = [
            self.evidence("device", deviceDnsName=event.host, riskScore="medium"),
            self.evidence("process", processCommandLine=event.text),
        ]
        if event.user:
            evidence.append(self.evidence("user", userAccount={"userPrincipalName": event.user}))
        if event.address:
            evidence.append(self.evidence("ip", ipAddress=event.address, roles=["source"]))
        return {
            "id": event.id,
            "incidentId": str(len(self.records) + 1),
            "title": f"Rule {event.rule}",
            "serviceSource": "microsoftDefenderForEndpoint",
            "detectorId": event.rule,
            "severity": "high" if event.severity == "critical" else event.severity,
            "status": "new",
            "classification": None,
            "determination": None,
            "assignedTo": None,
            "firstActivityDateTime": iso(event.time),
            "createdDateTime": iso(event.arrived),
            "lastUpdateDateTime": iso(event.arrived),
            "resolvedDateTime": None,
            "comments": [],
            "evidence": evidence,
        }

    def evidence(self, kind, **fields):
        return {"@odata.type": f"#microsoft.graph.security.{kind}Evidence", "verdict": "unknown", **fields}

    def change(self, id, **changes):
        alert = self.records[id]
        alert.update(changes, lastUpdateDateTime=iso())
        if "status" in changes:
            resolved = alert["status"] == "resolved"
            alert["resolvedDateTime"] = iso() if resolved else None
            alert["evidence"][0]["riskScore"] = "none" if resolved else "medium"

    def on_judge(self, id, verdict):
        classification = {"benign": "falsePositive", "malicious": "truePositive"}.get(verdict, "unknown")
        self.change(id, status="resolved", classification=classification, determination="unknown")

    def on_take(self, id):
        self.change(id, status="inProgress")

    def on_reopen(self, id):
        self.change(id, status="new")

    def on_grow(self, id, text):
        self.change(
            id, evidence=[*self.records[id]["evidence"], self.evidence("process", processCommandLine=text)]
        )

    def partial(self, request):
        return (206, {"value": []}) if request.method == "GET" else None

    def route(self, request):
        assert request.headers["Prefer"] == "include-unknown-enum-members"
        assert request.steps[:3] == ["v1.0", "security", "alerts_v2"]
        context = {"@odata.context": f"{self.origin}/v1.0/$metadata#security/alerts_v2/$entity"}
        match request.method, request.steps[3:]:
            case "GET", []:
                return self.listing(request)
            case "GET", [name] if name in self.records:
                return 200, context | self.records[name]
            case "PATCH", [name] if name in self.records:
                self.change(name, **request.json)
                self.moved(name, self.records[name]["status"] == "resolved")
                return 200, context | self.records[name]
            case "POST", [name, "comments"] if name in self.records:
                said = {
                    "comment": request.json["comment"],
                    "createdByDisplayName": "demur",
                    "createdDateTime": iso(),
                }
                self.change(name, comments=[*self.records[name]["comments"], said])
                self.commented(name, said["comment"])
                return 200, {"value": self.records[name]["comments"]}
        return failure(404, "NotFound")


class Sentinel(_Microsoft):
    """`comments` has the closing comments too, as an incident's activity log does."""

    product, prefix = "sentinel", WORKSPACE
    status_field, time_field = "properties/status", "properties/lastModifiedTimeUtc"
    link_field, skip_field = "nextLink", "$skipToken"
    default_page = 50
    root = f"{WORKSPACE}/providers/Microsoft.SecurityInsights"
    writable = (
        *("title", "description", "severity", "status", "owner", "labels", "firstActivityTimeUtc"),
        *("lastActivityTimeUtc", "classification", "classificationReason", "classificationComment"),
    )

    def __init__(self, **options):
        super().__init__(**options)
        self.alerts = {}
        self.comment_ids = set()

    def on_add(self, event):
        severity = "High" if event.severity == "critical" else event.severity.capitalize()
        details = {"Account": event.user, "Address": event.address}
        alert = {
            "systemAlertId": event.id,
            "alertType": event.rule,
            "alertDisplayName": f"Rule {event.rule}",
            "description": event.text,
            "compromisedEntity": event.host,
            "severity": severity,
            "status": "New",
            "startTimeUtc": iso(event.time),
            "timeGenerated": iso(event.arrived),
            "additionalData": {name: value for name, value in details.items() if value},
        }
        self.alerts[event.id] = [self.entity(alert)]
        properties = {
            "title": f"Rule {event.rule}",
            "description": "Raised by an analytics rule",
            "severity": severity,
            "status": "New",
            "owner": {"objectId": None, "email": None, "assignedTo": None, "userPrincipalName": None},
            "labels": [],
            "incidentNumber": len(self.records) + 1,
            "firstActivityTimeUtc": iso(event.time),
            "createdTimeUtc": iso(event.arrived),
            "lastModifiedTimeUtc": iso(event.arrived),
            "additionalData": {"alertsCount": 1, "commentsCount": 0},
        }
        return {
            "id": f"{self.root}/Incidents/{event.id}",
            "name": event.id,
            "etag": f'"{uuid.uuid4()}"',
            "type": "Microsoft.SecurityInsights/Incidents",
            "properties": properties,
        }

    def entity(self, properties):
        name, kind = properties["systemAlertId"], "Microsoft.SecurityInsights/Entities"
        return {"id": f"{self.root}/Entities/{name}", "name": name, "type": kind, "kind": "SecurityAlert"} | {
            "properties": properties
        }

    def change(self, id, **changes):
        incident = self.records[id]
        merged = incident["properties"] | changes | {"lastModifiedTimeUtc": iso()}
        closed = merged["status"] == "Closed"
        incident["etag"] = f'"{uuid.uuid4()}"'
        incident["properties"] = {
            name: value
            for name, value in merged.items()
            if value is not None and (closed or not name.startswith("classification"))
        }
        for each in self.alerts[id]:
            each["properties"]["status"] = "Resolved" if closed else "New"

    def on_judge(self, id, verdict):
        classification, reason = {
            "benign": ("FalsePositive", "InaccurateData"),
            "malicious": ("TruePositive", "SuspiciousActivity"),
        }.get(verdict, ("Undetermined", None))
        self.change(id, status="Closed", classification=classification, classificationReason=reason)

    def on_take(self, id):
        self.change(id, status="Active")

    def on_reopen(self, id):
        self.change(id, status="New")

    def on_grow(self, id, text):
        """The etag stays, since nothing promises that it changes."""
        alerts, properties = self.alerts[id], self.records[id]["properties"]
        another = {"systemAlertId": f"{id}+{len(alerts)}", "description": text}
        alerts.append(self.entity(alerts[0]["properties"] | another))
        properties["additionalData"]["alertsCount"] += 1
        properties["lastModifiedTimeUtc"] = iso()

    def route(self, request):
        assert request.query["api-version"]
        if not request.path.startswith(f"{self.root}/incidents"):
            return failure(404, "ResourceNotFound")
        match request.method, request.steps[self.root.count("/") + 1 :]:
            case "GET", []:
                return self.listing(request)
            case "GET", [name] if name in self.records:
                return 200, self.records[name]
            case "POST", [name, "alerts"] if name in self.records:
                return 200, {"value": self.alerts[name][:150]}
            case "PUT", [name] if name in self.records:
                return self.replace(name, request.json)
            case "PUT", [name, "comments", comment] if name in self.records:
                status = 200 if (name, comment) in self.comment_ids else 201
                if status == 201:
                    self.comment_ids.add((name, comment))
                    self.commented(name, request.json["properties"]["message"])
                self.change(name)
                return status, {"name": comment, "properties": request.json["properties"]}
        return failure(404, "NotFound")

    def replace(self, id, body):
        if body["etag"] != self.records[id]["etag"]:
            return failure(409, "Conflict")
        self.change(id, **dict.fromkeys(self.writable) | body["properties"])
        self.moved(id, body["properties"]["status"] == "Closed")
        if comment := body["properties"].get("classificationComment"):
            self.commented(id, comment)
        return 200, self.records[id]
