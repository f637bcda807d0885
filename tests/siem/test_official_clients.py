"""The loopback servers and the connectors' requests, held against the vendors' own code."""

import json
import os
import re
from pathlib import Path

import pytest

from demur.siem.interface import Ground
from tests.siem.servers import Defender, Sentinel, Splunk
from tests.siem.servers.base import SECRET
from tests.siem.sites import WHY

pytestmark = pytest.mark.extra


def exchanges(site):
    """Every kind of request that the connector makes, with its reply as it was then."""
    seen = []
    site.server.watch = lambda request, status, reply: seen.append((request, json.loads(json.dumps(reply))))
    site.add("a", "b", "c", user="backup", address="10.0.0.7")
    site.server.grow("a", "more")
    site.server.judge("c", "benign")
    site.open()
    assert all([site.close("a"), site.connector.close(site.get("b"), Ground.APPROVED, WHY), site.reopen("a")])
    site.closed()
    site.server.watch = lambda request, status, reply: seen.append((request, reply))
    return seen


def plain(value):
    """Without nulls, and with one spelling of a time."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [plain(each) for each in value]
    return re.sub(r"(?<=:\d\d)\.?(\d*?)0*Z$", r".\1Z", value) if isinstance(value, str) else value


def test_azures_client_sends_the_same_requests_and_reads_every_field_of_the_replies(site_of):
    sdk = pytest.importorskip("azure.mgmt.securityinsight", reason="needs the test-extras extra")
    from azure.core.pipeline.policies import HeadersPolicy

    site = site_of(Sentinel())
    seen = exchanges(site)
    ours = [each for each in seen if each[0].steps[-1] != "token"]
    signed = HeadersPolicy({"Authorization": f"Bearer {next(iter(site.server.tokens))}"})
    client = sdk.SecurityInsights(
        object(),
        "s",
        site.server.origin,
        authentication_policy=signed,
        api_version="2024-03-01",
        use_env_settings=False,
    )
    for request, reply in ours:
        site.server.route = lambda request, reply=reply: (200, reply)
        where, version = ("g", "w"), {"api_version": "2024-03-01"}
        match request.method, request.steps[request.steps.index("incidents") + 1 :]:
            case "GET", []:
                query = {"filter": request.query["$filter"], "top": int(request.query["$top"])}
                read, reply = list(client.incidents.list(*where, **query, **version)), reply["value"]
            case "GET", [name]:
                read = client.incidents.get(*where, name, **version)
            case "POST", [name, "alerts"]:
                read = client.incidents.list_alerts(*where, name, **version)
            case "PUT", [name]:
                body = sdk.models.Incident.deserialize(request.json)
                read = client.incidents.create_or_update(*where, name, body, **version)
                assert body.status in list(sdk.models.IncidentStatus)
            case "PUT", [name, "comments", comment]:
                body = sdk.models.IncidentComment.deserialize(request.json)
                read = client.incident_comments.create_or_update(*where, name, comment, body, **version)
        theirs = seen[-1][0]
        assert theirs is not request
        assert (theirs.method, theirs.path, theirs.query) == (request.method, request.path, request.query)
        assert plain(json.loads(theirs.body or "{}")) == plain(json.loads(request.body or "{}"))
        again = [each.serialize(True) for each in read] if isinstance(read, list) else read.serialize(True)
        assert plain(again) == plain(reply)


def test_splunks_client_sends_the_same_searches_and_reads_the_same_rows(site_of):
    client = pytest.importorskip("splunklib.client", reason="needs the test-extras extra")
    from splunklib.results import JSONResultsReader

    site = site_of(Splunk())
    seen = exchanges(site)
    port = int(site.server.origin.rpartition(":")[2])
    service = client.Service(scheme="http", host="127.0.0.1", port=port, splunkToken=SECRET)
    service._splunk_version, service._instance_type = (9, 4, 0), ""
    searches = [each for each in seen if not each[0].writes]
    assert len(searches) > 5
    for request, reply in searches:
        site.server.search = lambda form, reply=reply: reply["results"]
        options = {name: value for name, value in request.form.items() if name not in ("search", "exec_mode")}
        rows = list(JSONResultsReader(service.jobs.oneshot(request.form["search"], **options)))
        theirs = seen[-1][0]
        assert (theirs.path.rstrip("/"), theirs.form, rows) == (request.path, request.form, reply["results"])
        assert theirs.headers["Authorization"] == request.headers["Authorization"]


class GraphTypes:
    """The security namespace of Microsoft's TypeScript declarations."""

    def __init__(self, text):
        text = text.partition("export namespace SecurityNamespace {")[2]
        text = re.sub(r"/\*.*?\*/|^ *//[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE)
        self.enums = {
            name: re.findall(r'"(\w+)"', body) for name, body in re.findall(r"type (\w+) =([^;]+);", text)
        }
        found = re.findall(r"interface (\w+)(?: extends ([\w.]+))? \{(.*?)\}", text, flags=re.DOTALL)
        self.types = {
            name: (base, dict(re.findall(r"(\w+)\?: ([^;]+);", body))) for name, base, body in found
        }
        self.types["microsoftgraph.Entity"] = "", {"id": "string"}

    def fields(self, name):
        base, own = self.types[name]
        return own | (self.fields(base) if base else {})

    def check(self, value, kind):
        if optional := re.fullmatch(r"NullableOption<(.+)>", kind):
            if value is not None:
                self.check(value, optional[1])
        elif kind.endswith("[]"):
            for each in value:
                self.check(each, kind[:-2])
        elif kind == "string":
            assert isinstance(value, str)
        elif kind in self.enums:
            assert value in self.enums[kind]
        else:
            named = value.get("@odata.type", kind).rpartition(".")[2]
            fields = self.fields(named[0].upper() + named[1:])
            for name in value.keys() - {"@odata.type", "@odata.context"}:
                self.check(value[name], fields[name])


def test_graphs_types_admit_every_request_and_reply(site_of):
    # npm's programs are in node_modules/.bin, beside its packages.
    files = (
        Path(each).parent / "@microsoft/microsoft-graph-types/microsoft-graph.d.ts"
        for each in os.get_exec_path()
    )
    if not (file := next((each for each in files if each.is_file()), None)):
        pytest.skip("needs npm's @microsoft/microsoft-graph-types, with its node_modules/.bin on the PATH")
    types = GraphTypes(file.read_text(encoding="utf-8"))
    with pytest.raises(AssertionError):
        types.check({"status": "closed"}, "Alert")
    for request, reply in exchanges(site_of(Defender())):
        if request.steps[-1] != "token":
            kind = "AlertComment" if request.steps[-1] == "comments" else "Alert"
            types.check(json.loads(request.body or "{}"), kind)
            types.check(reply.get("value", [reply]), f"{kind}[]")
