"""Makes the connector that the settings name."""

import threading

from demur.settings import Settings
from demur.siem.interface import Connector


def connect(settings: Settings, stopping: threading.Event) -> Connector:
    """Sends nothing yet. Once `stopping` is set, any wait ends with a `SiemError`."""
    raise NotImplementedError
