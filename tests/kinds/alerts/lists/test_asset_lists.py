import json

import pytest

from demur.core.case import Case, Evidence, Party
from demur.core.errors import ConfigurationError
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.lists import inventory
from demur.kinds.alerts.lists.matching import AlertLists


@pytest.fixture
def warnings():
    return Warnings()


@pytest.fixture
def read(tmp_path, warnings):
    def read(content):
        (tmp_path / "cmdb.csv").write_text(content)
        return AlertLists({}, {}).with_file("assets", tmp_path / "cmdb.csv", warnings)

    return read


def held(lists, *names):
    return [
        name for name in names if lists.marked(Case(id="1", evidence=(), targets=(Party((name,)),))).findings
    ]


@pytest.mark.parametrize(
    ("entry", "hits", "misses"),
    [
        (
            "DB-01",
            ["db-01", "DB-01.corp.example.", "CORP\\DB-01$", "db-01:5432", "host/db-01.corp@CORP"],
            ["db-011", "db"],
        ),
        ("db-01.corp.example", ["DB-01", "db-01.corp"], ["db-01.lab.example", "corp.example"]),
        ("*.pci.example", ["till.pci.example"], ["till.example"]),
        ("CORP\\Svc_Pay", ["svc_pay", "svc_pay@corp.example"], ["svc_pay2", "CORP\\bob"]),
        ("ana.ruiz@corp.example", ["CORP\\Ana.Ruiz"], ["ana", "bob@corp.example"]),
        ("eth0=10.0.0.1", ["10.0.0.1"], ["10.0.0.2"]),
        ("Backup Operator", ["backup operator"], ["restore"]),
        ("10.0.0.1", ["10.0.0.1:22", "::ffff:10.0.0.1", "10.0.0.9, 10.0.0.1"], ["10.0.0.10", "10"]),
        ("10.1.0.0/255.255.0.0", ["10.1.2.3"], ["10.2.0.1"]),
        ("10.0.0.5 to 10.0.0.9", ["10.0.0.7"], ["10.0.0.4"]),
        ("2001:db8::/64", ["[2001:DB8::5]:22"], ["2001:db8:1::5"]),
        ("00:1A:2B:3C:4D:55", ["00:1a:2b:3c:4d:55"], ["00:1a:2b:3c:4d:56"]),
        ("a1; a2 a3/a4 (10.0.0.1)", ["a1", "a2", "a3", "a4", "10.0.0.1"], ["a5"]),
    ],
)
def test_a_party_is_known_by_any_spelling(read, entry, hits, misses):
    assert held(read(entry), *hits, *misses) == hits


ROWS = [
    {"hostName": "db-01", "net": {"ips": ["10.0.0.1", "10.0.0.2"]}, "owner": {"name": "ana"}, "tier": 1},
    {"hostName": "web-01", "tier": 3},
]
SNOW = {"name": "db-01", "ip_address": "10.0.0.2", "owned_by": "ana"}


def aws(name, octet, criticality):
    tags = [{"Key": "Name", "Value": name}, {"Key": "Criticality", "Value": criticality}]
    return {"InstanceId": f"i-{octet}", "PrivateIpAddress": f"10.0.0.{octet}", "Tags": tags}


@pytest.mark.parametrize(
    "content",
    [
        "hostname\ndb-01\n10.0.0.2 # its second address\n",
        "db-01,10.0.0.2\npayroll server, billing\n",
        "Host,IP Address(es),Owner name\ndb-01,10.0.0.1; 10.0.0.2,ana\n",
        "CMDB export\n\nCI Name;Mgmt;Gateway;Business criticality\n"
        'db-01;"10.0.0.1\n10.0.0.2";10.0.0.254;1 - most critical\nweb-01;;;4 - not critical\n',
        "computerDnsName,lastIpAddress,deviceValue\ndb-01.corp.example,10.0.0.2,High\nweb-01,n/a,Normal\n",
        "ip,nt_host,priority\n10.0.0.1|10.0.0.2,db-01,critical\n,web-01,medium\n",
        json.dumps(ROWS),
        json.dumps({"result": ROWS}, indent=1),
        json.dumps(["db-01", "10.0.0.2"]),
        "VM,Powerstate,Host,Criticality\ndb-01,poweredOn,10.0.0.2,High\nweb-01,poweredOn,10.0.0.3,Low\n",
        "Configuration item,Mgmt,Criticality\ndb-01 (primary),10.0.0.2,High\nweb-01,,Low\n",
        "Host,IP,Classification,Priority\ndb-01,10.0.0.2,Critical,3\nweb-01,,Public,3\n",
        "NetBIOS,IP,Subnet mask\nDB-01,10.0.0.2,255.255.255.0\n",
        "Hostname / Role,IP,Owner\ndb-01,10.0.0.2,ana\n",
        json.dumps({"servers": ROWS}),
        json.dumps({"name": "export", "site": [{"name": "db-01", "ip": "10.0.0.2"}]}),
        json.dumps({"name": "export", "team": {"servers": [{"name": "db-01"}, {"name": "10.0.0.2"}]}}),
        json.dumps({"value": [ROWS[0], ROWS[1] | {"nics": [{"ip": "10.0.0.254"}]}]}),
        json.dumps(
            {"assets": [{"fqdn": ["db-01"], "ipv4": ["10.0.0.2"], "operating_system": ["Linux 5.4.0"]}]}
        ),
        json.dumps({"system": "cmdb", "hosts": {"db-01": {"tier": 1}, "gateway": {"ip": "10.0.0.2"}}}),
        json.dumps({"name": "export", "servers": [{"name": "db-01", "ip": "10.0.0.2"}, ROWS[1]]}),
        json.dumps({"data": {"affected_items": ROWS, "failed_items": []}, "message": "All", "error": 0}),
        json.dumps({"db-01": {"ip": "10.0.0.2"}, "web-01": {"criticality": "low"}}),
        json.dumps({"db-01": "10.0.0.2"}),
        json.dumps({"all": {"hosts": {"db-01": {}, "10.0.0.2": {}}}}),
        json.dumps({"critical": ["db-01", "10.0.0.2"]}),
        json.dumps(
            [ROWS[0], {"name": "web-01", "more": {"criticality": "low"}, "nics": [{"ip": "10.0.0.254"}]}]
        ),
        json.dumps({"result": [{key: {"display_value": value} for key, value in SNOW.items()}]}),
        json.dumps({"Reservations": [{"Instances": [aws("db-01", 2, "high"), aws("web-01", 254, "low")]}]}),
    ],
)
def test_every_layout_gives_the_same_assets(read, content):
    assert held(read(content), "db-01", "10.0.0.2", "web-01", "ana", "10.0.0.254") == ["db-01", "10.0.0.2"]


@pytest.mark.parametrize(
    ("heading", "critical", "less", "unclear"),
    [
        (
            "Criticality",
            ["CRITICAL", "Mission-critical", "2 - High", "Tier 1"],
            ["Low", "Non-critical", "P3"],
            ["", "1", "5", "kritisch", "low/high"],
        ),
        ("Tier", ["0", "1", "1.0", "Tier-0", "T1", "gold"], ["2", "tier 3", "3.0"], ["?", "90", "web"]),
        ("Priority", ["P1", "1 - Critical", "5 - Critical", "high"], ["P4", "4 - Low"], ["unknown"]),
        ("Is critical", ["Yes", "x", "TRUE", "1"], ["no", "false", "0"], ["maybe"]),
    ],
)
def test_only_what_plainly_says_less_is_not_critical(read, warnings, heading, critical, less, unclear):
    values = {f"h{number}": each for number, each in enumerate(critical + less + unclear)}
    lists = read(f"host,{heading}\n" + "".join(f"{name},{value}\n" for name, value in values.items()))
    assert [values[name] for name in held(lists, *values)] == critical + unclear
    assert (
        f"{len(unclear)} rows count as critical, from line {len(critical + less) + 2}" in warnings.notices[0]
    )


def test_the_higher_of_two_columns_or_rows_counts(read):
    lists = read("host,tier,criticality\na,3,critical\nb,3,odd\nc,3,\nd,1,\nd,4,low\n")
    assert held(lists, *"abcd") == [*"abd"]


def test_an_actor_counts_and_other_evidence_only_if_no_target_is_named(read):
    lists, said, web = read("db-01"), (Evidence("peer", "db-01"),), (Party(("web-01",)),)
    [finding] = lists.marked(Case(id="1", evidence=(), targets=web, actors=(Party(("DB-01",)),))).findings
    assert str(finding) == "The alert involves a critical asset: db-01 (cmdb.csv, line 1)"
    assert not lists.marked(Case(id="1", evidence=said, targets=web)).findings
    assert lists.marked(Case(id="1", evidence=said)).findings


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("host,ip\ndb-01,10.0.0.256\n", "line 2: '10.0.0.256' is not an address"),
        ("host,owner,tier\nn/a,ana,1\n", "line 2: the row names no host"),
        ("host,tier\ndb-01,1\ndb-02\n", "line 3: the row has 1 cells"),
        ("\x1b[32mdb-01\n", "line 1: .* invisible character"),
        ("db-*\n", "line 1: 'db-\\*' is a pattern"),
        ("payroll,server,critical\nbilling,server,high\n", "line 2: .* add a header row"),
        ("host,tier\n", "has no entries"),
        ("Host name\n", "has no entries"),
    ],
)
def test_a_row_is_never_lost(read, content, problem):
    with pytest.raises(ConfigurationError, match=problem):
        read(content)


def test_a_column_of_unknown_meaning_gives_names_and_is_named(read, warnings):
    lists = read("Host,VM,Backed up,Remark,Criticality\nesx-01,apollo,yes,it was moved in May,High\n")
    assert held(lists, "apollo", "esx-01", "yes", "may") == ["apollo", "esx-01"]
    assert "the values of VM may be names" in warnings.notices[0]


def test_a_reload_must_keep_an_asset_or_empty_the_list_on_purpose(read, tmp_path, warnings):
    in_force = read("db-01\n10.0.0.0/24\n")

    def reloaded(content):
        (tmp_path / "cmdb.csv").write_text(content)
        return held(in_force.with_file("assets", tmp_path / "cmdb.csv", warnings), "db-01", "db-02")

    with pytest.raises(ConfigurationError, match=r"keeps none of the assets in force.*save it once"):
        reloaded("Invalid token\n")
    assert reloaded("db-01.corp.example\n") == ["db-01"]
    assert reloaded("db-02\n10.0.0.7\n") == ["db-02"]
    assert reloaded("none\n") == []


LOW = {"name": "db-01", "priority": "low", "nics": [{"ip": "10.0.0.2"}]}
IP, OTHER_IP = {"ip": "10.0.0.2"}, {"ip": "10.0.0.3"}


@pytest.mark.parametrize(
    ("export", "names"),
    [
        (LOW, ""),
        (LOW | {"meta": {"risk": {"criticality": "high"}}}, "db-01 10.0.0.2"),
        (LOW | {"services": [{"name": "pay", "tier": 1}, {"name": "wiki", "tier": 3}]}, "db-01 10.0.0.2 pay"),
        ({"name": {"display_value": "Payroll", "value": "db-01"}}, "payroll db-01"),
        ({"data": {"affected_items": [{"name": "db-01"}]}, "message": "It was all returned"}, "db-01"),
        ({"criticality": "high", "host": {"name": "db-01"}}, "db-01"),
        ({"name": "db-01", "network": {"gateway": IP, "dns": {"servers": ["10.0.0.3"]}}}, "db-01"),
        ({"name": "db-01", "owner": {"contact": {"name": "root"}}}, "db-01"),
        ({"name": "db-01", "owner": {"main": {"name": "root"}, "deputy": {"name": "ana"}}}, "db-01"),
        ({"name": "vm-1", "properties": {"osProfile": {"computerName": "payroll"}}}, "vm-1 payroll"),
        ({"all": {"hosts": {"payroll": IP}}}, "payroll 10.0.0.2"),
        ({"payroll": IP, "mail": OTHER_IP}, "payroll mail 10.0.0.2 10.0.0.3"),
        ({"system": "cmdb", "hosts": {"pay": IP, "mail": OTHER_IP}}, "cmdb pay mail 10.0.0.2 10.0.0.3"),
        ({"payroll": "10.0.0.2", "db-01": None}, "payroll db-01 10.0.0.2"),
    ],
)
def test_json_gives_these_entries_and_no_others(read, export, names):
    (assets,) = read(json.dumps([export])).assets.values()
    assert {assets.find(key).split()[0] for key in assets.lines} == set(names.split())


def test_a_key_that_is_guessed_to_be_a_name_is_mentioned(read, warnings):
    read(json.dumps({"payroll": IP, "billing": OTHER_IP}))
    assert "the values of (keys) may be names" in warnings.notices[0]


def test_ratings_are_not_gathered_again_for_each_host(read, monkeypatch):
    looked_up, scale_of = [], inventory.scale_of
    monkeypatch.setattr(inventory, "scale_of", lambda heading: looked_up.append(heading) or scale_of(heading))
    lists = read(json.dumps({f"db-{number:03}": IP if number % 2 else None for number in range(200)}))
    assert held(lists, "db-000", "db-199") == ["db-000", "db-199"]
    assert looked_up.count("db-000") < 10
