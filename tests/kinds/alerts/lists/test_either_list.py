"""What asset lists and indicator lists read alike."""

import pytest

from demur.core.case import Case, Party
from demur.core.errors import ConfigurationError
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.lists.matching import AlertLists


@pytest.fixture(params=["assets", "indicators"])
def read(request, tmp_path):
    def read(content):
        (tmp_path / "list").write_text(content)
        return AlertLists({}, {}).with_file(request.param, tmp_path / "list", Warnings())

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Network,Subnet mask\n10.0.1.0,255.255.255.0\n",
        "Subnet,Prefix\n10.0.1.7,24\n",
        "IP,CIDR\n10.0.1.0,24\n",
        "Start IP,End IP\n10.0.1.1,10.0.1.50\n",
        "First IP,Last IP\n10.0.1.1,10.0.1.50\n",
        "Start\tEnd\tNetblock\tAttacks\n10.0.1.0\t10.0.1.255\t24\t9\n",
        "# DShield\n010.000.001.000\t010.000.001.255\t24\t100\tUS\n",
        "10.0.1.0 255.255.255.0\n",
        '[{"ipFrom": "10.0.1.1", "ipTo": "10.0.1.50"}]',
        '{"networks": [{"address": "10.0.1.0", "prefix_length": 24}]}',
    ],
)
def test_a_network_spread_over_cells_is_whole(read, content):
    lists, tried = read(content), ["10.0.0.255", "10.0.1.1", "10.0.1.20", "10.0.1.50", "10.0.2.0"]
    cases = {each: Case(id="1", evidence=(), targets=(Party((each,)),)) for each in tried}
    assert [each for each in tried if lists.marked(cases[each]).findings] == tried[1:4]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n", "HTML or XML"),
        ("\n\n\n<!DOCTYPE html>\n", "HTML or XML"),
        ('<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "HTML or XML"),
        ("Unauthorized\n", "error reply"),
        ("404: Not Found", "error reply"),
        ('{"error":{"name":"Unauthorized"}}', "error reply"),
        ('{"name":"ForbiddenError","message":"token expired"}', "error reply"),
        ('{"error":"rate limit","url":"https://feed.example/docs"}', "error reply"),
        ('{"ip":"10.0.0.1"}\n{"error":{"name":"Timeout"}}', "line 2: this is an error reply"),
        ('{"data":[],"next":"https://feed.example/v1.0/2"}', "no entries"),
        ("Start IP,End IP\n10.0.1.50,10.0.1.1\n", "line 2: .* is not an address"),
        ("Subnet,Prefix\n10.0.1.0,33\n", "line 2: .* is not an address"),
    ],
)
def test_what_is_no_list_is_refused(read, content, problem):
    with pytest.raises(ConfigurationError, match=problem):
        read(content)


@pytest.mark.parametrize(
    ("content", "listed"),
    [
        ("host,first_login_ip,last_login_ip\na.example,10.0.0.5,203.0.113.9\n", "10.0.0.5"),
        ("host,first_login_ip,last_login_ip\na.example,203.0.113.9,10.0.0.5\n", "10.0.0.5"),
        ("host,from_ip,to_ip\na.example,10.0.0.5,203.0.113.9\n", "203.0.113.9"),
        ("host,first_ip,last_ip\na.example,203.0.113.9,10.0.0.5\n", "203.0.113.9"),
        ("network,subnet_id\n10.1.2.0,3\n", "10.1.2.0"),
        ("network,bits\n10.1.2.0,12\n", "10.1.2.0"),
        ("network,os_bits\n10.1.2.0,64\n", "10.1.2.0"),
        ("128.0.0.0\t1\n", "128.0.0.0"),
    ],
)
def test_unrelated_cells_make_no_network(read, content, listed):
    lists, tried = read(content), [listed, "10.1.2.9", "129.0.0.1"]
    cases = {each: Case(id="1", evidence=(), targets=(Party((each,)),)) for each in tried}
    assert [each for each in tried if lists.marked(cases[each]).findings] == [listed]
