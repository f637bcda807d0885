"""Makes the connector that the settings name."""

import ssl
import threading
from collections.abc import Callable
from pathlib import Path

from demur.core.errors import ConfigurationError
from demur.settings import Settings
from demur.siem.address import parse_address
from demur.siem.defender import Defender
from demur.siem.elastic import Elastic
from demur.siem.http import Link
from demur.siem.interface import Connector
from demur.siem.sentinel import Sentinel
from demur.siem.splunk import Splunk
from demur.siem.wazuh import Wazuh

_PRODUCTS: dict[str, tuple[Callable[[Link], Connector], str]] = {
    "elastic": (Elastic, "an encoded API key"),
    "defender": (Defender, "TENANT:CLIENT_ID:SECRET"),
    "sentinel": (Sentinel, "TENANT:CLIENT_ID:SECRET"),
    "splunk": (Splunk, "an authentication token"),
    "wazuh": (Wazuh, "USER:PASSWORD"),
}


def connect(settings: Settings, stopping: threading.Event) -> Connector:
    """Sends nothing yet. Once `stopping` is set, any wait ends with a `SiemError`."""
    product, _, address = (part.strip() for part in (settings.siem or "").partition(":"))
    if (product := product.lower()) not in _PRODUCTS:
        raise ConfigurationError(
            f"--siem must be PRODUCT:ADDRESS, and the products are {', '.join(_PRODUCTS)}"
        )
    if product == "defender":
        address = address or "graph.microsoft.com"
    elif product == "sentinel" and address.lower().lstrip("/").startswith("subscriptions/"):
        address = f"management.azure.com/{address.lstrip('/')}"
    url = parse_address(address, "--siem")
    make, form = _PRODUCTS[product]
    secret = settings.siem_credential.get_secret_value().strip() if settings.siem_credential else ""
    # A key or token goes into a header as it is; passwords are encoded first.
    if not (secret and secret.isprintable() and (secret.isascii() or ":" in form)):
        raise ConfigurationError(f"for {product}, set DEMUR_SIEM_CREDENTIAL to {form}, on one line")
    return make(Link(url, secret, _trust(settings.siem_ca), stopping))


def _trust(authority: Path | None) -> ssl.SSLContext | bool:
    if authority is None:
        return True
    context = ssl.create_default_context()
    try:
        content = authority.read_bytes()
        is_pem = b"-----BEGIN" in content
        context.load_verify_locations(cadata=content.decode("ascii", "ignore") if is_pem else content)
    except (ssl.SSLError, ValueError):
        raise ConfigurationError(f"--siem-ca: {authority} holds no certificate, as PEM or DER") from None
    except OSError as error:
        raise ConfigurationError(f"--siem-ca: cannot read {authority}: {error.strerror}") from None
    return context
