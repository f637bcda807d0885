"""The first contact with a SIEM: its past verdicts become the history, and a judge is fitted on them."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

from demur.core.errors import InputError
from demur.files.home import open_home
from demur.files.reading.fields import flatten
from demur.files.writing import open_privately
from demur.server.sync import marks
from demur.server.sync.marks import Cursor, Mark
from demur.server.sync.rounds import named_siem
from demur.settings import Settings
from demur.siem.interface import Alert, Connector
from demur.store.ledger import Ledger


def export_path(settings: Settings) -> Path:
    """In the cache, so that it is erased with other evidence."""
    siem = named_siem(settings)
    return open_home(settings.home) / "cache" / "siem" / siem / f"{siem.partition('-')[0]}-verdicts.jsonl"


def export_verdicts(settings: Settings, connector: Connector, progress: Callable[[int], None]) -> int:
    """Saves the closed alerts, carrying on from where any earlier try stopped. Returns how many there are."""
    path = export_path(settings)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (
        Ledger(open_home(settings.home), settings.database) as ledger,
        open(path, "a+b", opener=open_privately) as file,
    ):
        file.seek(0)
        saved, size = set[bytes](), 0
        for line in file:
            if line.endswith(b"\n"):
                saved.add(sha256(line).digest())
                size += len(line)
        file.truncate(size)
        mark = Mark(ledger, named_siem(settings), "history", Cursor)
        if not (saved and (cursor := mark.get()) and cursor.resume):
            cursor = Cursor.at(datetime.now(UTC) - timedelta(days=settings.history_days))
            saved.clear()
            file.truncate(0)
        for page in marks.pages(mark, cursor, connector.closed_since):
            for alert in page:
                if (line := _line(alert)) and (digest := sha256(line).digest()) not in saved:
                    saved.add(digest)
                    file.write(line)
            file.flush()
            progress(len(saved))
    return len(saved)


def _line(alert: Alert) -> bytes:
    """Empty for what must not be learned. As plain JSON, a repeated key would no longer show."""
    with suppress(InputError):
        if not (alert.closed_by_demur or flatten(alert.record)[1]):
            return json.dumps(alert.record).encode() + b"\n"
    return b""
