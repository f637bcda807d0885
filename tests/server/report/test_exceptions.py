import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from demur.server.report import document
from demur.server.report.dialects import dialect_of

AWKWARD = 'a"b\\c*<d>&(e|.*) é'
SIGMA_RULE = "6f3e2987-0000-4c78-a860-b4f4095a7095"


def written(format, rule, **scope):
    return dialect_of(format, rule).write(rule, [{name.replace("__", "."): v for name, v in scope.items()}])


def hosts(proposal):
    return [each.scope["agent.name"] for each in proposal.offered]


def test_a_host_with_held_or_malicious_alerts_is_left_out(either_database, soc, words):
    soc.closes(9, host="busy")
    soc.closes(4, host="quiet")
    missed, *_ = soc.closes(5, host="breached")
    soc.holds(1, host="BUSY", day=1)
    soc.says("malicious", missed)
    found = soc.report(since=1)
    (proposal,) = found.proposals
    assert (hosts(proposal), proposal.silenced, proposal.held) == (["quiet"], 4, 0)
    assert re.search(
        "Do not silence it where agent.name is busy .* hidden 1 held alert", words(document.body(found))
    )
    soc.says("benign", missed)
    assert hosts(soc.report().proposals[0]) == ["breached", "quiet"]


def test_a_rare_held_alert_gets_a_warning(soc, words):
    soc.closes(100)
    soc.holds(1)
    page = words(document.body(soc.report()))
    assert "would have silenced 101 alerts. It would also have hidden 1 held alert" in page


def test_an_address_narrows_it_only_where_no_outsider_wrote_it(soc):
    web = {"decoder": {"name": "web-accesslog"}}
    soc.closes(3, rule="100", data={"srcip": "10.0.0.1"}, **web)
    soc.closes(2, rule="101", data={"srcip": "10.0.0.2"})
    trusted, untrusted = soc.report().proposals
    assert "<srcip>10.0.0.1</srcip>" in trusted.text
    assert untrusted.text
    assert "10.0.0.2" not in untrusted.text
    # Wazuh would match this one too, whoever wrote its address.
    soc.holds(1, rule="100", data={"srcip": "10.0.0.1"})
    assert soc.report().proposals[0].offered == []


def test_agents_that_share_a_name_are_one_to_wazuh(soc):
    soc.closes(5)
    soc.holds(1, agent={"id": "002", "name": "web-1"})
    assert soc.report().proposals[0].offered == []


def test_a_would_be_closure_counts_once_an_analyst_has_closed_it(start_soc):
    soc = start_soc(shadow=True)
    would = soc.closes(3)
    assert soc.report().proposals[0].offered == []
    soc.says("benign", would[0])
    assert soc.report().proposals[0].silenced == 3


def test_a_format_with_no_known_syntax_gets_a_description(soc, words):
    evidence = [{"id": "host", "value": "db-1", "origin": "system"}, {"id": "user", "value": "mallory"}]
    case = {"demur_case": 1, "id": "1", "rule": "backup", "severity": "low", "evidence": evidence}
    soc.assess([case | {"target": ["host"], "actor": ["user"]}])
    page = words(document.body(soc.report()))
    assert "suppress this rule only where: target is db-1" in page
    assert "mallory" not in page


def test_wazuhs_rule_is_xml_and_matches_that_agent_alone():
    (rule,) = ElementTree.fromstring(written("wazuh", "5501", agent__name=AWKWARD, location="/var/log/a.log"))
    assert rule.findtext("if_sid") == "5501"
    pattern = re.compile(rule.findtext("location").encode())
    assert pattern.search(f"({AWKWARD}) any->/var/log/a.log".encode())
    for other in "(e) any->/var/log/a.log", f"({AWKWARD}) any->/var/log/aXlog", "/var/log/a.log":
        assert not pattern.search(other.encode())


def test_the_managers_own_events_have_no_agent(soc):
    soc.closes(agent={"id": "000", "name": "wazuh"})
    assert r">^/var/log/auth\.log$<" in soc.report().proposals[0].text


def test_each_syntax_keeps_a_name_as_text():
    (item,) = json.loads(written("elastic", "r-1", host__name=AWKWARD))["items"]
    assert item["entries"] == [
        {"field": "host.name", "operator": "included", "type": "match", "value": AWKWARD}
    ]
    sigma = yaml.safe_load(written("hayabusa", SIGMA_RULE, target=AWKWARD))["filter"]
    assert sigma["rules"] == [SIGMA_RULE]
    assert sigma["selection"] == {"Computer": ['a"b\\\\c\\*<d>&(e|.\\*) é']}
    quoted = r'"a\"b\\c*<d>&(e|.*) é"'
    assert written("splunk", "Rule", dest=AWKWARD) == f'| where NOT (coalesce(dest, "")=={quoted})'
    assert written("sentinel-alert", "T", CompromisedEntity=AWKWARD).endswith(f"in~ ({quoted}))")
    suppression = "suppress gen_id 1, sig_id 2230010, track by_dst, ip 10.0.0.1"
    assert written("wazuh", "86601/2230010", data__dest_ip="10.0.0.1") == suppression


@pytest.mark.parametrize(
    ("format", "rule", "scope"),
    [
        ("suricata", "1", {"src_ip": "0.0.0.0/0"}),
        ("suricata", "1, track by_src", {"src_ip": "10.0.0.1"}),
        ("wazuh", "1</if_sid>", {"agent__name": "a", "location": "b"}),
        ("splunk", "Rule", {"dest": "`a_macro`"}),
        ("sigma", "A title", {"target": "a"}),
        ("elastic", "endpoint/behavior", {"host__name": "a"}),
    ],
)
def test_what_a_syntax_cannot_say_exactly_is_not_written(format, rule, scope):
    with pytest.raises(ValueError, match="cannot be written"):
        written(format, rule, **scope)
