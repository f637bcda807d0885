"""A private CA, and a certificate from it for both of loopback's names."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificates(NamedTuple):
    ca: Path
    certificate: Path
    key: Path


def issue(folder):
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, now = x509.Name.from_rfc4514_string("CN=test-only CA"), datetime.now(UTC)

    def signed(name, public, *extensions):
        period = now - timedelta(1), now + timedelta(1)
        builder = x509.CertificateBuilder(ca_name, name, public, x509.random_serial_number(), *period)
        for extension in x509.SubjectKeyIdentifier.from_public_key(public), *extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    files = Certificates(*(folder / f"{name}.pem" for name in Certificates._fields))
    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    files.ca.write_bytes(
        signed(ca_name, ca_key.public_key(), x509.BasicConstraints(True, 0), signs_certificates)
    )
    files.certificate.write_bytes(
        signed(
            x509.Name.from_rfc4514_string("CN=localhost"),
            key.public_key(),
            x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        )
    )
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    files.key.write_bytes(key.private_bytes(*form))
    return files
