"""What every client of another server must agree on."""

import math
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private_channel(url: str) -> bool:
    """Whether nobody on the network can read what is sent there."""
    scheme, host = (parts := urlsplit(url)).scheme, parts.hostname or ""
    return bool(host) and (scheme == "https" or (scheme == "http" and is_loopback(host)))


def seconds_to_wait(retry_after: str, otherwise: float) -> float:
    """The header holds a number of them, or a date."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
        if not math.isnan(seconds):
            return max(seconds, 0)
    return otherwise
