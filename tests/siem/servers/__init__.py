"""A loopback server for each SIEM, all with the surface of `base.Siem`."""

from tests.siem.servers.base import Cut, Down, Dropped, Partial, Slow, Throttled
from tests.siem.servers.elastic import Elastic, Elastic8
from tests.siem.servers.microsoft import Defender, Sentinel
from tests.siem.servers.splunk import Splunk
from tests.siem.servers.wazuh import Wazuh4, Wazuh5

SERVERS = {
    each.__name__.lower(): each for each in (Elastic, Elastic8, Defender, Sentinel, Splunk, Wazuh4, Wazuh5)
}

__all__ = ["SERVERS", "Cut", "Down", "Dropped", "Partial", "Slow", "Throttled"]
