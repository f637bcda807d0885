"""The settings that name a SIEM, and what is particular to one product. Nothing leaves loopback."""

import threading

import pytest

from demur.core.errors import ConfigurationError
from demur.settings import Settings
from demur.siem import microsoft
from demur.siem.interface import Ground, RefusedError, SiemError, Status
from demur.siem.products import connect
from tests.siem.servers import Defender, Down, Elastic, Sentinel, Splunk, Wazuh4, Wazuh5
from tests.siem.servers.elastic import updated
from tests.siem.servers.microsoft import WORKSPACE
from tests.siem.sites import MINUTE, PAGE, START, WHY, Site, ids


@pytest.mark.parametrize(
    ("siem", "credential", "message"),
    [
        (None, "hunter2", "PRODUCT:ADDRESS"),
        ("https://kibana.test/hunter2", "k", "products are elastic, defender"),
        ("elastic:", "hunter2", "must be an address"),
        ("elastic:https://kibana.test:hunter2", "k", "must be an address"),
        ("elastic:ftp://kibana.test", "hunter2", "must be an address"),
        ("elastic:http://kibana.test", "hunter2", "must be https"),
        ("elastic:http://127.0.0.1.kibana.test", "hunter2", "must be https"),
        ("elastic:https://me:hunter2@kibana.test", "k", "no user or password"),
        ("elastic:me:hunter2/x@kibana.test", "k", "no user or password"),
        ("elastic:https://kibana.test?key=hunter2", "k", "end before"),
        ("elastic:kibana.test", None, "DEMUR_SIEM_CREDENTIAL to an encoded API key"),
        ("splunk:splunk.test:8089", "hunter2\nX: y", "on one line"),
        ("splunk:splunk.test:8089", "hunter2é", "token"),
        ("wazuh:indexer.test:9200", "hunter2", "USER:PASSWORD"),
        ("defender", "hunter2", "TENANT:CLIENT_ID:SECRET"),
        ("defender", "../t:c:hunter2", "TENANT:CLIENT_ID:SECRET"),
        ("sentinel:https://portal.test/hunter2", "t:c:s", "resource id"),
    ],
)
def test_a_bad_setting_is_named_and_never_quoted(siem, credential, message):
    with pytest.raises(ConfigurationError, match=message) as raised:
        connect(Settings(siem=siem, siem_credential=credential), threading.Event())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("siem", "address"),
    [
        (" Elastic: kibana.test:5601/s/soc ", "https://kibana.test:5601/s/soc"),
        ("DEFENDER", "https://graph.microsoft.com/"),
        ("defender:https://graph.microsoft.us/v1.0", "https://graph.microsoft.us/"),
        (
            f"sentinel:{WORKSPACE.lower()}/",
            f"https://management.azure.com{WORKSPACE.lower()}/providers/Microsoft.SecurityInsights",
        ),
    ],
)
def test_an_address_is_taken_as_people_write_it(siem, address):
    connector = connect(Settings(siem=siem, siem_credential="t:c:s:with:colons\n"), threading.Event())
    assert connector._api._link.address == address


@pytest.mark.parametrize(("name", "message"), [("missing", "cannot read"), ("notes", "no certificate")])
def test_an_unusable_authority_is_named(tmp_path, name, message):
    (tmp_path / "notes").write_text("no certificate here")
    with pytest.raises(ConfigurationError, match=message):
        connect(
            Settings(siem="splunk:x.test", siem_credential="k", siem_ca=tmp_path / name), threading.Event()
        )


def test_a_client_secret_never_goes_over_plain_http(monkeypatch):
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", "http://login.test")
    with pytest.raises(ConfigurationError, match="AZURE_AUTHORITY_HOST must be https"):
        connect(Settings(siem="defender", siem_credential="t:c:s"), threading.Event())


def test_a_token_is_kept_until_it_expires_or_is_refused(site_of):
    site = site_of(Defender())
    site.add("a")
    site.open()
    site.close("a")
    assert site.server.sign_ins == 1
    site.server.tokens.clear()
    site.server.token_seconds = 0
    site.get("a")
    site.get("a")
    assert site.server.sign_ins == 3


def test_a_failure_to_sign_in_is_not_taken_for_a_deleted_alert(site_of):
    site = site_of(Defender())
    site.server.fault = lambda request: Down(404)
    with pytest.raises(SiemError, match="Entra ID answered 404"):
        site.connector.read(["a"])


def test_a_next_page_elsewhere_is_not_asked_for(site_of):
    other, site = site_of(Elastic()).server, site_of(Defender())
    site.add(*map(str, range(150)))
    site.server.rewrite = lambda content: content.replace(site.server.origin.encode(), other.origin.encode())
    with pytest.raises(SiemError, match="another address"):
        site.open()
    assert other.requests == 0


def test_rows_that_shift_under_next_page_links_are_listed_again(site_of):
    site = site_of(Defender())
    site.add(*map(str, range(250)))
    victims = ["0", "1"]
    site.server.fault = lambda request: (
        site.server.judge(victims.pop(), None) if victims and "$skip" in request.query else None
    )
    assert set(ids(site.open())) == set(map(str, range(2, 250)))


def test_endless_next_pages_end(site_of, monkeypatch):
    monkeypatch.setattr(microsoft, "_MOST_AT_ONE_TIME", 200)
    site = site_of(Defender())
    site.server.listing = lambda request: (
        200,
        {"value": [], "@odata.nextLink": site.server.origin + request.target},
    )
    with pytest.raises(SiemError, match="more than 200"):
        site.open()


def test_a_record_with_no_id_is_passed_over_with_a_warning(site_of, caplog):
    site = site_of(Defender())
    site.add("a", "b")
    site.server.rewrite = lambda content: content.replace(b'"id": "a"', b'"id": null')
    assert (ids(site.open()), "no usable id" in caplog.text) == (["b"], True)


def test_a_defender_closure_stays_demurs_when_someone_else_is_assigned(site_of):
    site = site_of(Defender())
    site.add("a")
    site.connector.close(site.get("a"), Ground.APPROVED, WHY)
    site.server.change("a", assignedTo="analyst@example.test")
    assert (site.get("a").closed_by_demur, site.get("a").record["determination"]) == (True, "securityTesting")
    site.reopen("a")
    assert [site.get("a").record[name] for name in ("assignedTo", "classification")] == [
        "analyst@example.test",
        "unknown",
    ]


def test_an_incident_is_whole_only_with_all_its_alerts(site_of):
    site = site_of(Sentinel())
    site.add("two", "none", "short", "full", "failing")
    for name in ["two", "short", *["full"] * 149]:
        site.server.grow(name, "more")
    site.server.alerts["none"].clear()
    site.server.alerts["short"].pop()
    site.server.fault = lambda request: Down(400) if request.steps[-2:] == ["failing", "alerts"] else None
    alerts = {each.id: each for each in site.open()}
    assert {name for name, each in alerts.items() if not each.whole} == {"none", "short", "full", "failing"}
    assert [case.id for case in site.reader.cases(alerts["two"].record)] == ["two", "two+1"]


def test_closing_an_incident_keeps_what_people_wrote_on_it(site_of):
    site = site_of(Sentinel())
    site.add("a")
    theirs = {"owner": {"email": "analyst@example.test"}, "description": "Mine", "severity": "High"}
    site.server.change("a", labels=[{"labelName": "pci"}], **theirs)
    assert site.get("a").status is Status.TAKEN
    site.close("a")
    properties = site.get("a").record["properties"]
    assert properties.items() >= theirs.items()
    assert [each["labelName"] for each in properties["labels"]] == ["pci", "demur:closed"]


def test_elastic_leaves_out_building_blocks_and_knows_an_assigned_alert(site_of):
    site = site_of(Elastic())
    site.add("block", "assigned")
    unassigned = site.get("assigned")
    site.server.change("block", {"kibana.alert.building_block_type": "default"})
    site.server.change("assigned", {"kibana.alert.workflow_assignee_ids": ["u_analyst"]})
    assert not site.connector.close(unassigned, Ground.ROUTINE, WHY)
    assert [(each.id, each.status) for each in site.open()] == [("assigned", Status.TAKEN)]
    assert site.server.records["assigned"]["kibana.alert.workflow_tags"] == []


def test_an_elastic_alert_that_suppressed_other_events_is_not_whole(site_of):
    site = site_of(Elastic())
    site.add("a", "b")
    site.server.change("a", {"kibana.alert.suppression.docs_count": 0})
    site.server.grow("b", "more")
    assert [site.get(name).whole for name in "ab"] == [True, False]


def test_elastic_waits_for_its_tag_to_be_indexed(site_of):
    site = site_of(Elastic())
    site.add("a")
    site.stopping.wait = lambda seconds: False
    stale, status = [updated(0) | {"version_conflicts": 1}], site.server.status
    site.server.status = lambda body: stale.pop() if stale else status(body)
    assert (site.close("a"), site.server.closed, site.server.comments("a")) == (True, {"a"}, [WHY])


def test_a_remark_leaves_a_splunk_closure_demurs(site_of):
    site = site_of(Splunk())
    site.add("a")
    site.close("a")
    site.server.review("a", "analyst", "Seen")
    assert site.get("a").closed_by_demur


def test_wazuh_4_only_reads_and_never_its_own_decisions(site_of):
    site = site_of(Wazuh4())
    site.add("a", "decision")
    site.server.records["decision"]["rule"]["groups"] = ["demur", "demur_held"]
    site.server.saved("decision")
    assert (ids(site.open()), site.closed()) == (site.keys("a"), [])
    with pytest.raises(RefusedError):
        site.close("a")


def test_a_listed_wazuh_finding_closes_only_if_unchanged(site_of):
    site = site_of(Wazuh5())
    site.add("a", "b")
    listed = site.open()
    site.server.take("b")
    assert [site.connector.close(each, Ground.ROUTINE, WHY) for each in listed] == [True, False]


@pytest.mark.parametrize("kind", [Wazuh4])
def test_wazuh_alerts_whose_own_ids_repeat_or_are_missing_are_all_listed(kind, site_of):
    site = site_of(kind())
    names = [f"a{number}" for number in range(4 * PAGE)]
    site.add(*names)
    site.add("later", time=START + MINUTE)
    for number, name in enumerate(names):
        site.server.records[name]["id"] = "same" if number % 2 else None
        site.server.saved(name)
    assert sorted(ids(site.open())) == sorted(site.keys(*names, "later"))


def test_an_unreachable_siem_is_named():
    with Elastic() as server:
        site = Site(server)
    site.stopping.wait = lambda seconds: False
    with pytest.raises(SiemError, match="Kibana cannot be reached"):
        site.open()
