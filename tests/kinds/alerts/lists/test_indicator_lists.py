import json
import random
from ipaddress import ip_address, ip_network

import pytest
from openpyxl import Workbook

from demur.core.case import Case, Evidence
from demur.core.errors import ConfigurationError
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.lists.matching import AlertLists

MD5, SHA256 = "0123456789abcdef" * 2, "fedcba9876543210" * 4
BAD = ["203.0.113.66", "evil.example"]


@pytest.fixture
def read(tmp_path):
    def read(content, warnings=None):
        path = tmp_path / "bad.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return AlertLists({}, {}).with_file("indicators", path, warnings or Warnings())

    return read


def matches(lists, text, **more):
    evidence = tuple(Evidence(name, value) for name, value in ({"log": text} | more).items())
    return [each.detail for each in lists.marked(Case(id="1", evidence=evidence)).findings]


@pytest.mark.parametrize(
    ("entry", "hits", "misses"),
    [
        (
            "10.0.0.1",
            [
                "from 10.0.0.1.",
                "10.0.0.1:443",
                "::FFFF:10.0.0.1",
                "::ffff:a00:1",
                "010.000.000.001",
                "10.0.0.1.80",
            ],
            ["10.0.0.10", "110.0.0.1", "10.0.0.2"],
        ),
        ("10[.]0(.)0{.}1:8080", ["ip=10.0.0.1,", "10[.]0[.]0[.]1", "u=http%3A%2F%2F10.0.0.1"], ["10.0.0.11"]),
        ("::ffff:10.0.0.1", ["10.0.0.1"], ["::1"]),
        (
            "2001:DB8:0::1",
            ["[2001:db8::1]:443", "src:2001:db8::1", "2001:db8::1:51515", "2001:db8::1%eth0"],
            ["2001:db8::10"],
        ),
        ("2001:db8::/32", ["to 2001:db8:ffff::9."], ["2001:db9::1"]),
        ("10.1.0.7/16", ["10.1.0.0", "10.1.255.255"], ["10.2.0.0", "10.0.255.255"]),
        ("10.0.0.5 - 10.0.0.9", ["10.0.0.5", "10.0.0.7", "10.0.0.9"], ["10.0.0.4", "10.0.0.10"]),
        ("10.0.0.5-9", ["10.0.0.7"], ["10.0.0.10"]),
        ("10.0.3.*", ["10.0.3.200"], ["10.0.4.0"]),
        (
            "EVIL[dot]example.",
            [
                "a.b.Evil.Example.",
                "x@evil.example",
                "//evil%2Eexample/",
                r"\nevil.example",
                "(4)evil(7)example(0)",
            ],
            ["notevil.example", "not-evil.example", "evil.examples", "evil.example.org"],
        ),
        ("*.evil.example", ["www.evil.example", "访问www.evil.example了"], ["example"]),
        (
            "http://xn--bcher-kva.example/x",
            ["bücher.example/x", "xn--bcher-kva.example/x"],
            ["bücher.example"],
        ),
        ("bücher.example", ["xn--bcher-kva.example", "BÜCHER.example"], ["bucher.example"]),
        ("hXXps[:]//evil[.]example/", ["evil.example"], []),
        (
            "hxxps://files.example/a+b/Run.sh",
            [
                "GET http://FILES.example:80/a+b/run.sh?x=1",
                "(files.example/a%2Bb/run.sh)",
                r"files.example\/a+b\/run.sh",
            ],
            ["files.example", "files.example/a+b/run.shx", "files.example/a"],
        ),
        ("http://files.example/a,b", ["files.example/a,b"], ["files.example/b"]),
        ("http://[2001:db8::1]/x", ["http://[2001:DB8:0::1]:80/x/y"], ["2001:db8::1"]),
        ("http://10.0.0.1:81/x?id=5", ["http://10.0.0.1:81/x?id=5&y"], ["10.0.0.1", "10.0.0.1/x?id=55"]),
        (
            "Bob[at]phish.example",
            ["<BOB@phish.example>", "bob+1@phish.example"],
            ["jimbob@phish.example", "phish.example"],
        ),
        (MD5.upper(), [f"MD5={MD5},SHA", f"0x{MD5}", f"/tmp/{MD5}.bin"], [MD5 + "00", MD5[1:]]),
    ],
)
def test_an_entry_matches_whole_tokens_however_either_is_spelt(read, entry, hits, misses):
    lists = read(entry)
    assert [text for text in hits + misses if matches(lists, text)] == hits


def test_a_finding_names_the_entry_its_line_and_the_field(read):
    assert matches(read("# bad\n\nEvil.example  # since May"), "www.evil.example") == [
        "evil.example (bad.txt, line 3), in log"
    ]


def test_a_url_is_found_where_the_sensor_split_it(read):
    assert matches(
        read("http://files.example/run"), "", **{"http.hostname": "files.example", "http.url": "/run"}
    )


def test_an_alert_with_too_many_urls_to_check_is_held(read):
    lists = read("files.example/run")
    assert not matches(lists, "files.example/a " * 5000)
    assert matches(lists, "files.example/a " * 5001) == ["too many URLs on hosts of bad.txt to check, in log"]


def stix(*patterns, **more):
    objects = [{"type": "indicator", "id": "indicator--1", "pattern": each, **more} for each in patterns]
    return json.dumps({"type": "bundle", "id": "bundle--1", "objects": objects}, indent=1)


ATTRIBUTES = [
    {"type": "ip-dst|port", "value": "203.0.113.66|443"},
    {"type": "domain", "value": "evil.example"},
]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff203.0.113.66\r\n\r\nevil.example",
        'Indicator\n"203.0.113.66",\nevil.example,\n',
        "203.0.113.66, evil.example",
        "ip,203.0.113.66\ndomain,evil.example\n",
        "; a feed\n203.0.113.0/24 ; SBL1\n0.0.0.0 evil.example\n",
        "Threat feed\n\nType;Value;Source\nIP;203.0.113.66;other.example\n;;\nDomain;EVIL.example;\n",
        "# a feed\n# id,ioc_value,ioc_type\n#1,203.0.113.66:1,ip:port\n2,evil.example,domain\n# 2 entries\n",
        "dst_ip\tDomain Name\n203.0.113.66\tn/a\n\tevil.example\n",
        "evil.example\ntype,value\nip,203.0.113.66\n",
        "Domain,Resolved IP,Sinkhole\nevil.example,203.0.113[.]66,0.0.0.0\n",
        "Attacker IP,Phishing domain,Reference URL\n203.0.113.66,evil.example,http://other.example\n",
        json.dumps({"ips": BAD[:1], "c2_servers": BAD[1:]}),
        json.dumps({"1": [{"ioc_value": "203.0.113.66:1"}], "2": [{"ioc_value": BAD[1]}]}),
        "Domain,Resolved IP\nevil.example,203.0.113.66 (AS64500)\n",
        '{"cidr": "203.0.113.0/24"}\n{"domain": "evil.example"}\n{"type": "metadata", "records": 2}\n',
        json.dumps(BAD),
        json.dumps(BAD, indent=1),
        json.dumps({"indicators": BAD}),
        json.dumps({"ips": BAD[:1], "domains": BAD[1:]}),
        json.dumps(ATTRIBUTES),
        json.dumps({"response": {"Attribute": [each | {"Event": {"id": "1"}} for each in ATTRIBUTES]}}),
        json.dumps(
            {
                "response": [
                    {"Event": {"Attribute": ATTRIBUTES[:1], "Object": [{"Attribute": ATTRIBUTES[1:]}]}}
                ]
            }
        ),
        stix(
            "[ipv4-addr:value ISSUBSET '203.0.113.0/24'] OR [domain-name:value IN ('a.example', 'evil.example')]"
        ),
    ],
)
def test_every_layout_gives_the_same_entries(read, content):
    lists = read(content)
    assert [each for each in [*BAD, "other.example", "0.0.0.0"] if matches(lists, each)] == BAD


@pytest.mark.parametrize("head", [[], [["Feed"], ["Type", "Value"]]])
def test_a_workbook_is_read_with_or_without_a_header(read, tmp_path, head):
    book = Workbook()
    for row in [*head, ["ip", BAD[0]], ["domain", BAD[1]]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert len(matches(read((tmp_path / "book.xlsx").read_bytes()), " ".join(BAD))) == 2


def test_what_is_left_out_is_counted_aloud(read):
    rows = f"type,value,to_ids\nmutex,Global\\x,1\nip-dst,192.0.2.8,0\nfilename|sha256,a b|{SHA256},1\n"
    lists = read(rows, warnings := Warnings())
    assert matches(lists, SHA256)
    assert not matches(lists, "192.0.2.8")
    assert [each.split(": ")[1] for each in warnings.notices] == [
        "left out 1 of the type 'mutex', which demur cannot match, from line 2 on",
        "left out 1 that the list marks as not for detection, from line 3 on",
        "left out 1 of the type 'filename', which demur cannot match, from line 4 on",
    ]
    assert matches(read(stix(f"[file:hashes.'SHA-256' = '{SHA256}']")), SHA256)
    assert not matches(read(stix("[url:value = 'a.example']", revoked=True), warnings), "a.example")
    assert "1 that are revoked" in warnings.notices[-1]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a.example\n10.0.0.300\n", "line 2: '10.0.0.300' is not an address"),
        ("a.example\n10.0.0.9-10.0.0.1\n", "line 2: .* is not an address"),
        ("a.example\n10.0.0.0/33\n", "line 2: .* is not an address"),
        ("a.example\nlocalhost\n", "line 2: 'localhost' is not"),
        ("a.example, b..example\n", "line 1: 'b..example' is not"),
        ("a.example, 10.0.0\n", "line 1: '10.0.0' is not"),
        (f"a.example\n{MD5[:25]}", "line 2: .* is not"),
        (f"a.example\n{SHA256[:50]}", "line 2: .* is not"),
        ("type,value\nip,10.0.0.1\nip,\n", "line 3: no indicator is given"),
        ("type,value\nip,10.0.0.1\nip,10.0.0.2,x\n", "line 3: the row has 3 cells"),
        ("type,value\nsha256,1.23E+63\n", "line 2: .* is not"),
        ('{"value": "a.example", "value": "b.example"}', "line 1: a key is repeated"),
        ('[{"value": "a.example"},', "never closed"),
        ('["a.example", "b.exa', "not a JSON array"),
        ("bücher.example".encode("latin-1"), "line 1: this is not UTF-8"),
        ("<html><body>Sign in</body></html>", "HTML or XML"),
        ("", "has no entries"),
        ("# a feed\nindicator\n", "has no entries"),
        ("Feed\ntype,value\n", "has no entries"),
    ],
)
def test_a_list_is_never_used_in_part(read, content, problem):
    with pytest.raises(ConfigurationError, match=f"bad.txt.*{problem}"):
        read(content)


def test_a_list_may_be_empty_on_purpose(read):
    assert not matches(read("# nothing today\nNone\n"), "none.example")


def test_overlapping_networks_agree_with_the_standard_library(read):
    draw = random.Random(1)

    def anywhere():
        return ip_address("10.0.0.0") + draw.randrange(1 << 14)

    networks = [ip_network(f"{anywhere()}/{draw.randint(22, 32)}", strict=False) for _ in range(60)]
    lists, tried = read("\n".join(map(str, networks))), [anywhere() for _ in range(1000)]
    inside = [each for each in tried if any(each in network for network in networks)]
    assert [each for each in tried if matches(lists, str(each))] == inside
    assert 100 < len(inside) < 900


def test_a_hash_counts_from_any_column_and_an_ignored_column_is_named(read):
    rows = f"Domain,SHA256 checksum,FileHashValue,Victim IP,Seen at\na.example,{SHA256},{MD5},10.0.0.1,b.example\n"
    lists = read(rows, warnings := Warnings())
    assert [each for each in (SHA256, MD5, "10.0.0.1", "b.example") if matches(lists, each)] == [SHA256, MD5]
    assert [each.split("'")[1] for each in warnings.notices] == ["Victim IP", "Seen at"]


@pytest.mark.parametrize(
    ("context", "spared", "column"),
    [
        ({"target_domain": "brand.example"}, "brand.example", "target_domain"),
        ({"registered_domain": "cloud.example"}, "cloud.example", "registered_domain"),
        ({"provider domain": "cloud.example"}, "cloud.example", "provider domain"),
        ({"details": [{"cidr_block": "104.16.0.0/12"}]}, "104.16.0.1", "cidr_block"),
        ({"bgp_prefix": "52.0.0.0/10"}, "52.0.0.1", "bgp_prefix"),
        ({"whois": {"network": "52.0.0.0/10"}}, "52.0.0.1", "network"),
        ({"target": "10.0.0.0/8"}, "10.0.0.1", "target"),
        ({"start_ip": "52.0.0.0", "end_ip": "52.0.0.9"}, "52.0.0.1", "range"),
    ],
)
def test_context_beside_an_indicator_is_left_out_and_named(read, context, spared, column):
    lists = read(json.dumps([{"domain": BAD[1], "more": {"ip": BAD[0]}} | context]), warnings := Warnings())
    assert [each for each in (*BAD, spared) if matches(lists, each)] == BAD
    assert [each.split("'")[1] for each in warnings.notices] == [column]
