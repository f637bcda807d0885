"""The playbook's own definition, run against a real gate and an imitation of Sentinel and Key Vault."""

import json
import secrets
import time

import httpx2
import pytest

from tests.siem.logic_app import CallError, Run
from tests.support import ROOT

pytestmark = pytest.mark.extra

TEMPLATE = json.loads((ROOT / "siem/sentinel/azuredeploy.json").read_text())
DEFINITION = TEMPLATE["resources"][1]["properties"]["definition"]


def alert(name, rule="100", title="Sign-in from a new country"):
    properties = {"systemAlertId": name, "alertType": rule, "alertDisplayName": title, "severity": "Low"}
    return {"kind": "SecurityAlert", "properties": properties}


class Azure:
    """`failing` names an action that fails, and `joining` one before which a new alert joins the incident."""

    def __init__(self, gate, alerts, size=None, status="New", failing="", joining="", comments=0):
        self._gate, self._failing, self._joining, self._comments = gate, failing, joining, comments
        self.size, self.status = len(alerts) if size is None else size, status
        self.tags, self.comment, self.bodies = [], "", {}
        properties = self._properties() | {
            "incidentNumber": 7,
            "severity": "Low",
            "title": "",
            "alerts": alerts,
        }
        parameters = {
            "demurUrl": gate.address,
            "tokenSecretUrl": "vault",
            "$connections": {"azuresentinel": {"connectionId": "connection"}},
        }
        assert parameters.keys() == DEFINITION["parameters"].keys()
        Run(
            self._call,
            parameters=parameters.__getitem__,
            triggerBody=lambda: {"object": {"id": "/incidents/a", "name": "a", "properties": properties}},
            workflow=lambda: {"run": {"name": secrets.token_hex()}},
        ).scope(DEFINITION["actions"])

    def _properties(self):
        counts = {"alertsCount": self.size, "commentsCount": self._comments}
        return {"status": self.status, "additionalData": counts}

    def _call(self, name, kind, inputs):
        self.size += name == self._joining
        if name == self._failing:
            raise CallError
        if kind == "Http":
            self.bodies[name] = self._http(inputs)
            return self.bodies[name]
        if kind != "ApiConnection":
            return time.sleep(0.2)
        body = inputs["body"]
        assert body["incidentArmId"] == "/incidents/a"
        if (inputs["method"], inputs["path"]) == ("post", "/Incidents/Comment"):
            self.comment = body["message"]
        else:
            assert (inputs["method"], inputs["path"]) == ("put", "/Incidents")
            self.status = body.get("status", self.status)
            self.tags += [each["Tag"] for each in body["tagsToAdd"]["TagsToAdd"]]
        return None

    def _http(self, inputs):
        if inputs["uri"].startswith("vault"):
            return {"value": self._gate.tokens["sentinel"] + "\n"}
        if inputs["uri"].startswith("https://management.azure.com/incidents/a?"):
            return {"properties": self._properties()}
        assert inputs["uri"].startswith(self._gate.address)
        headers = inputs.get("headers", {}) | {"Authorization": inputs["authentication"]["value"]}
        with httpx2.Client(trust_env=False, verify=False, timeout=60) as client:
            answer = client.request(inputs["method"], inputs["uri"], headers=headers, json=inputs.get("body"))
        if not answer.is_success:
            raise CallError
        return answer.json()


def test_an_incident_whose_alerts_are_all_permitted_is_closed(gate):
    azure = Azure(gate, [alert("a"), alert("b")])
    assert (azure.status, azure.tags) == ("Closed", ["demur:closed"])
    for item in azure.bodies["Get_results"]["items"]:
        case = item["assessment"]["case"]
        assert (case["format"], case["rule"], case["incident"]) == ("sentinel-alert-api", "100", "7")
        assert item["assessment_id"] in azure.comment


@pytest.mark.parametrize(
    ("alerts", "more"),
    [
        ([alert("a"), alert("b", "200")], {}),
        ([alert("a"), alert("b", "666")], {}),
        ([alert("a")], {"size": 2}),
        ([alert("a"), alert("A")], {}),
        ([], {}),
        (None, {"size": 1}),
        ([alert("a")], {"joining": "Comment"}),
        ([alert("a")], {"status": "Active"}),
    ],
)
def test_any_other_incident_is_left_open(gate, alerts, more):
    azure = Azure(gate, alerts, **more)
    assert (azure.status, azure.tags) == (more.get("status", "New"), ["demur:held"])


@pytest.mark.parametrize(
    "fault", [{"joining": "Close"}, {"failing": "Close"}, {"failing": "Get_incident_after"}]
)
def test_a_doubtful_close_is_undone(gate, fault):
    azure = Azure(gate, [alert("a")], **fault)
    assert (azure.status, azure.tags[-1]) == ("Active", "demur:reopened")


@pytest.mark.parametrize(
    "action", ["Get_token", "Submit", "Poll", "Get_results", "Comment", "Get_incident_before"]
)
def test_a_failure_closes_nothing(gate, action):
    azure = Azure(gate, [alert("a")], failing=action)
    assert (azure.status, azure.tags) == ("New", ["demur:failed"])


def test_an_incident_with_no_room_for_a_comment_is_still_decided(gate):
    azure = Azure(gate, [alert("a", "200")], comments=100, failing="Comment")
    assert (azure.tags, azure.comment) == (["demur:held"], "")


def test_markup_in_a_title_stays_text(gate):
    comment = Azure(gate, [alert("a", "200", "</code><img src=x>[go](y)&lt;")]).comment
    assert "<code>&lt;/code&gt;&lt;img src=x&gt;&#91;go](y)&amp;lt;</code>" in comment


def test_the_token_is_kept_out_of_run_history():
    def leaves(actions):
        for name, action in actions.items():
            if "actions" in action:
                yield from leaves(action["actions"] | action.get("else", {}).get("actions", {}))
            else:
                yield name, action

    hidden = {
        name: action["runtimeConfiguration"]["secureData"]["properties"]
        for name, action in leaves(DEFINITION["actions"])
        if name == "Get_token" or "Get_token" in json.dumps(action["inputs"])
    }
    assert hidden == {"Get_token": ["inputs", "outputs"]} | {
        name: ["inputs"] for name in ("Submit", "Poll", "Get_results")
    }
