"""Checks where a credential is about to be sent. No message quotes the address, which may hold a secret."""

import httpx2

from demur.core.errors import ConfigurationError
from demur.files.network import is_loopback


def parse_address(text: str, setting: str) -> httpx2.URL:
    text = text.strip()
    try:
        url = httpx2.URL(text if "://" in text else f"https://{text}")
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 1 << 16
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if "@" in text:
        raise ConfigurationError(f"{setting} must hold no user or password: set DEMUR_SIEM_CREDENTIAL")
    if not usable or any(char.isspace() for char in text):
        raise ConfigurationError(f"{setting} must be an address such as https://HOST:PORT")
    if url.query or url.fragment:
        raise ConfigurationError(f"{setting} must end before any ? or #")
    if url.scheme == "http" and not is_loopback(url.host):
        raise ConfigurationError(f"{setting} must be https, or the credential would cross the network bare")
    return url


def origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
