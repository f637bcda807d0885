"""Time-outs, pauses, retries and certificates, which all connectors share."""

import ipaddress
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from types import SimpleNamespace

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from demur.siem import http
from demur.siem.http import Api, Fixed, Link
from demur.siem.interface import RefusedError, SiemError
from tests.siem.servers import Down, Dropped, Elastic, Slow, Throttled
from tests.siem.servers.base import SECRET

NOTES = {"method": "GET", "path": "/api/note", "params": {"documentIds": "a"}}


@pytest.fixture
def site(site_of):
    site = site_of(Elastic())
    site.add("a")
    return site


@pytest.fixture
def paced(site, monkeypatch):
    """Allows 60 requests a minute, by a clock that only waiting moves."""
    clock = SimpleNamespace(now=0.0, is_set=lambda: False)
    clock.wait = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(http, "time", SimpleNamespace(monotonic=lambda: clock.now, time=time.time))
    link = Link(httpx2.URL(site.server.origin + site.server.prefix), SECRET, True, clock)
    api = Api("Kibana", link, Fixed(f"ApiKey {SECRET}"), per_minute=60)
    yield api, clock
    api.disconnect()


def test_requests_are_spaced_to_the_rate_limit(paced):
    api, clock = paced
    for _ in range(5):
        api.read(**NOTES)
    assert clock.now == 4


@pytest.mark.parametrize(("header", "wait"), [(7, 7), ("date", 7), ("soon", 5), ("nan", 5), (-3, 1)])
def test_a_short_retry_after_is_waited_out(site, paced, header, wait):
    api, clock = paced
    faults = [Throttled(formatdate(time.time() + 7.5, usegmt=True) if header == "date" else header)]
    site.server.fault = lambda request: faults.pop() if faults else None
    api.read(**NOTES)
    assert clock.now == pytest.approx(wait, abs=1.5 if header == "date" else 0)


def test_a_long_pause_ends(site, paced):
    api, clock = paced
    site.server.fault = lambda request: Throttled(600) if not clock.now else None
    with pytest.raises(SiemError, match="another 600 s"):
        api.read(**NOTES)
    clock.now = 600
    assert (api.read(**NOTES)["notes"], site.server.requests) == ([], 2)


def test_a_trickling_reply_meets_the_deadline(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(http, "DEADLINE", 0.3)
        site.server.fault = lambda request: Slow(10)
        with pytest.raises(SiemError, match="did not answer within"):
            site.get("a")
    site.server.fault = lambda request: None
    assert site.get("a").id == "a"


@pytest.mark.parametrize("fault", [Slow(100), Throttled(9)])
def test_stopping_ends_any_wait(site, fault):
    site.server.fault = lambda request: threading.Timer(0.05, site.stopping.set).start() or fault
    for _ in range(2):
        with pytest.raises(SiemError, match="stopping"):
            site.get("a")
    assert site.server.requests == 1


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        (Down(302), "redirect", 1),
        (Down(403), "lacks a privilege; it needs to read", 1),
        (Down(503), "down or overloaded", 3),
        (Dropped(), "broke off", 3),
    ],
)
def test_a_failed_read_names_its_cause(site, fault, message, tries):
    site.server.fault = lambda request: fault
    with pytest.raises(SiemError, match=message):
        site.get("a")
    assert site.server.requests == tries


@pytest.mark.parametrize(
    ("fault", "tries", "refused"),
    [
        (Down(503), 1, False),
        (Dropped(), 1, False),
        (Down(403), 1, False),
        (Down(409), 1, True),
        (Throttled(0), 3, False),
    ],
)
def test_a_write_is_sent_again_only_if_it_was_turned_away(site, fault, tries, refused):
    site.server.fault = lambda request: fault if request.writes else None
    with pytest.raises(SiemError) as raised:
        site.close("a")
    assert (site.server.requests - 1, isinstance(raised.value, RefusedError)) == (tries, refused)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'{"took"', b"<html>", "not JSON"),
        (b'{"took"', b"[" * 5000, "not JSON"),
        (b'"hits": {', b'"other": {', "not a search result"),
        (b'"successful": 2', b'"successful": 1', "shard failed or is missing"),
        (b'"total": 2, "successful": 2', b'"total": 0, "successful": 0', "no alerts index"),
    ],
    ids=range(5),
)
def test_a_reply_that_is_no_whole_result_is_refused(site, old, new, message):
    site.server.rewrite = lambda content: content.replace(old, new)
    with pytest.raises(SiemError, match=message):
        site.open()


def test_a_private_authority_is_trusted_only_when_given(site_of, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + certificate.public_bytes(pem))
    (tmp_path / "ca.cer").write_bytes(certificate.public_bytes(der))
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server").write_bytes(secret + certificate.public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server")
    with pytest.raises(SiemError, match=r"certificate.*--siem-ca"):
        site_of(Elastic(tls=tls)).open()
    for file in ("ca.pem", "ca.cer"):
        assert site_of(Elastic(tls=tls), siem_ca=tmp_path / file).open() == []
