"""Saves a home that has synchronised with the release's loopback Kibana, and that SIEM's alerts. make.py calls this."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path


def save_sync(demur, out):
    from demur.server.people import People
    from tests.siem.servers.elastic import Elastic

    out.mkdir()
    os.chdir(out)
    now, usual = datetime.now(UTC), {"rule": "5501", "text": "session opened for backup", "host": "db-1"}
    with Elastic() as siem:
        for hours in 30, 50, 70:
            siem.add(f"past{hours}", time=now - timedelta(hours=hours), **usual)
            siem.judge(f"past{hours}", "benign")
        siem.add("routine", time=now - timedelta(hours=5), **usual)
        for minutes in 10, 20:
            siem.add(
                f"odd{minutes}", time=now - timedelta(minutes=minutes), rule="9", text="odd", host="web-1"
            )
        os.environ.update(DEMUR_SIEM=siem.settings["siem"], DEMUR_SIEM_CREDENTIAL=siem.credential)
        demur("sync --close")
        del os.environ["DEMUR_SIEM"], os.environ["DEMUR_SIEM_CREDENTIAL"]
        Path("siem.json").write_text(json.dumps(siem.records) + "\n")
    demur("report --since 7d --out report.html")
    People(Path("test-only-home")).admit("https://issuer.example", "1", "test-only@example.com")
    Path("report.html").unlink()
    shutil.rmtree("test-only-home/cache")
    Path("test-only-home/README").write_text("For tests only.\n")
