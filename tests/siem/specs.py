"""The shapes that vendors publish, restated. Every exchange of the contract suite must fit them.

Kibana's are from its OpenAPI files, Graph's from its reference pages, Wazuh's from its guide to cases, and Splunk's
from its REST reference. A request may have no other field. test_official_clients.py and test_opensearch.py hold the
same exchanges against the vendors' own code.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

Text = Annotated[str, Meta(min_length=1)]
Object = dict[str, Any]


class Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Search(Request):
    query: Object
    size: Annotated[int, Meta(ge=0, le=10_000)]
    sort: list[Object] = []
    track_total_hits: bool = True


class Hit(Struct, rename=lambda name: f"_{name}"):
    index: Text
    id: Text
    source: Object


class Hits(Struct):
    hits: list[Hit]


class Found(Struct, rename={"shards": "_shards"}):
    took: int
    timed_out: bool
    shards: dict[Literal["total", "successful", "skipped", "failed"], int]
    hits: Hits


class StatusByQuery(Request):
    query: Object
    status: Literal["open", "acknowledged", "in-progress", "closed"]
    conflicts: Literal["abort", "proceed"] = "abort"
    reason: Literal[
        "true_positive", "false_positive", "benign_positive", "duplicate", "automated_closure", "other"
    ] = "other"


class TagChange(Request):
    tags_to_add: list[Text]
    tags_to_remove: list[Text]


class Tagging(Request):
    ids: Annotated[list[Text], Meta(min_length=1)]
    tags: TagChange


class Updated(Struct):
    timed_out: bool
    total: int
    updated: int
    version_conflicts: int
    failures: list[Object]


class BareNote(Struct, rename="camel"):
    timeline_id: str
    event_id: str | None = None
    note: str | None = None


class Note(BareNote, kw_only=True):
    note_id: str
    version: str
    created: float | None = None


class NewNote(Request):
    note: BareNote


class SavedNote(Struct):
    note: Note


class Notes(Struct, rename="camel"):
    total_count: int
    notes: list[Note]


class CaseComment(Request):
    author: str
    comment: str
    created_at: datetime
    updated_at: datetime


class WazuhCase(Request):
    status: Literal["active", "acknowledged", "completed", "error", "deleted", "audit"]
    tags: list[str]
    comments: list[CaseComment]
    user: dict[Literal["name"], str]
    created_at: datetime
    updated_at: datetime


class Token(Struct):
    token_type: Literal["Bearer"]
    expires_in: int
    access_token: Text


GraphStatus = Literal["new", "inProgress", "resolved"]
GraphClassification = Literal["unknown", "falsePositive", "truePositive", "informationalExpectedActivity"]


class AlertUpdate(Request, rename="camel"):
    status: GraphStatus = "new"
    classification: GraphClassification = "unknown"
    determination: Literal["unknown", "securityPersonnel", "securityTesting", "other"] = "unknown"
    assigned_to: str | None = None


class NewComment(Request, rename={"kind": "@odata.type"}):
    kind: Literal["microsoft.graph.security.alertComment"]
    comment: Text


class GraphComment(Struct, rename="camel"):
    comment: str
    created_date_time: datetime


class GraphAlert(Struct, rename="camel"):
    id: Text
    status: GraphStatus
    severity: Literal["unknown", "informational", "low", "medium", "high"]
    classification: GraphClassification | None
    last_update_date_time: datetime
    comments: list[GraphComment]
    evidence: list[Object]


class IncidentFields(Struct, rename="camel", kw_only=True):
    title: Text
    severity: Literal["High", "Medium", "Low", "Informational"]
    status: Literal["New", "Active", "Closed"]
    description: str = ""
    classification: Literal["Undetermined", "TruePositive", "BenignPositive", "FalsePositive"] | None = None
    classification_reason: (
        Literal["SuspiciousActivity", "SuspiciousButExpected", "IncorrectAlertLogic", "InaccurateData"] | None
    ) = None
    classification_comment: str = ""
    owner: Object = {}
    labels: list[dict[Literal["labelName", "labelType"], str]] = []
    first_activity_time_utc: datetime | None = None
    last_activity_time_utc: datetime | None = None


class WritableFields(IncidentFields, forbid_unknown_fields=True):
    pass


class Incident(Struct):
    name: Text
    etag: Text
    properties: IncidentFields


class IncidentUpdate(Request):
    etag: Text
    properties: WritableFields


class SentinelAlert(Struct):
    kind: Literal["SecurityAlert"]
    properties: Object


class IncidentComment(Struct):
    properties: dict[Literal["message"], Annotated[str, Meta(min_length=1, max_length=30_000)]]


class Oneshot(Request):
    search: Text
    exec_mode: Literal["oneshot"]
    output_mode: Literal["json"]
    count: Literal["0"]
    segmentation: Literal["none"]
    earliest_time: Text
    latest_time: str = ""
    index_earliest: str = ""


class Results(Struct):
    preview: bool
    init_offset: int
    messages: list[dict[Literal["type", "text"], str]]
    results: list[dict[str, str | list[str]]]


class NotableUpdate(Request, rename={"rule_uids": "ruleUIDs"}):
    rule_uids: Text
    status: Literal["0", "1", "2", "3", "4", "5"]
    disposition: Annotated[str, Meta(pattern=r"^disposition:\d$")]
    comment: Text
    output_mode: Literal["json"]


class NotableUpdated(Struct):
    success: bool
    message: str
    success_count: int
    failure_count: int


def only(name, shape):
    return dict[Literal[name], shape]


def kibana(request):
    return {
        ("POST", "search"): (Search, Found),
        ("POST", "status"): (StatusByQuery, Updated),
        ("POST", "tags"): (Tagging, Updated),
        ("PATCH", "note"): (NewNote, SavedNote),
        ("GET", "note"): (only("documentIds", Text), Notes),
    }[request.method, request.steps[-1]]


def indexer(request):
    if request.writes:
        return only("doc", only("wazuh", only("case", WazuhCase))), dict[
            Literal["_index", "_id", "result"], str
        ]
    if request.steps == ["_mget"]:
        return only("docs", list[dict[Literal["_index", "_id"], str]]), only("docs", list[Object])
    return Search, Found


def graph(request):
    match request.method, request.steps[3:]:
        case "GET", []:
            page = dict[Literal["value", "@odata.nextLink"], list[GraphAlert] | str]
            return dict[Literal["$filter", "$top", "$skip", "$count"], str], page
        case "GET", [_]:
            return Request, GraphAlert
        case "PATCH", [_]:
            return AlertUpdate, GraphAlert
        case "POST", [_, "comments"]:
            return NewComment, only("value", list[GraphComment])


def sentinel(request):
    assert request.query["api-version"] == "2024-03-01"
    match request.method, request.steps[request.steps.index("incidents") + 1 :]:
        case "GET", []:
            page = dict[Literal["value", "nextLink"], list[Incident] | str]
            return dict[Literal["api-version", "$filter", "$orderby", "$top", "$skipToken"], str], page
        case "GET", [_]:
            return only("api-version", str), Incident
        case "POST", [_, "alerts"]:
            return only("api-version", str), only("value", list[SentinelAlert])
        case "PUT", [_]:
            return IncidentUpdate, Incident
        case "PUT", [_, "comments", _]:
            return IncidentComment, IncidentComment


def splunk(request):
    return (NotableUpdate, NotableUpdated) if request.writes else (Oneshot, Results)


def checker(shapes_of):
    def check(request, status, reply):
        asked, answered = (dict[str, str], Token) if request.steps[1:2] == ["oauth2"] else shapes_of(request)
        is_json = request.headers.get("Content-Type") == "application/json"
        convert(request.json if is_json else request.form or request.query, asked)
        if status < 300:
            convert(reply, answered)

    return check


CHECKS = {
    "elastic": checker(kibana),
    "defender": checker(graph),
    "sentinel": checker(sentinel),
    "splunk": checker(splunk),
    "wazuh": checker(indexer),
}
