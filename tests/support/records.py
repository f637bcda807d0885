"""Small, valid records to vary in tests."""

import json

from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def wazuh(**changes):
    return {
        "timestamp": "2026-11-17T09:30:00.000+0000",
        "id": "1794907800.1",
        "rule": {"id": "31101", "level": 5, "description": "Web server 400 error code.", "groups": ["web"]},
        "agent": {"id": "001", "name": "web-01", "ip": "10.20.0.11"},
        "manager": {"name": "wazuh-01"},
        "decoder": {"name": "web-accesslog"},
        "location": "/var/log/nginx/access.log",
        "full_log": '10.20.8.8 - - "GET /favicon.ico HTTP/1.1" 404',
        "data": {"srcip": "10.20.8.8", "url": "/favicon.ico"},
    } | changes


def eve(**changes):
    return {
        "timestamp": "2026-11-17T10:30:00.000000+0100",
        "event_type": "alert",
        "src_ip": "203.0.113.5",
        "dest_ip": "10.20.0.11",
        "alert": {"signature_id": 2001219, "signature": "ET SCAN Potential SSH Scan", "severity": 2},
        "http": {"http_user_agent": "curl"},
    } | changes


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)
