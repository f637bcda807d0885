from contextlib import ExitStack

import pytest

from demur.siem import http, microsoft, search, splunk
from tests.siem import specs
from tests.siem.sites import PAGE, Site


@pytest.fixture
def site_of(monkeypatch):
    """Starts a server and connects to it, with small pages and no pauses. Each exchange is checked."""
    monkeypatch.setattr(http, "PAUSES", (0, 0))
    for module in (microsoft, search, splunk):
        monkeypatch.setattr(module, "PAGE", PAGE)
    with ExitStack() as stack:

        def site_of(server, **settings):
            stack.enter_context(server)
            server.watch = specs.CHECKS[server.product]
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            site = Site(server, **settings)
            stack.callback(site.connector.disconnect)
            return site

        yield site_of
