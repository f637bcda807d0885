"""How one case was read, laid out for a person or a program."""

import json
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur.cli.output import clip
from demur.core.case import Case, Origin, Party


def print_reading(case: Case, reasons: list[str]) -> None:
    whole = asdict(case) | {"severity": case.severity.name.lower()}
    del whole["evidence"], whole["declared"]
    evidence = [asdict(item) | {"why": why} for item, why in zip(case.evidence, reasons, strict=True)]
    print(json.dumps(whole | {"evidence": evidence}, default=_plain))


def show_reading(case: Case, reasons: list[str]) -> None:
    size = f" ({case.incident_size:,} in all)" if case.incident_size else ""
    facts = [
        ("format", case.source),
        ("id", case.id),
        ("title", case.title),
        ("rule", case.rule),
        ("time", f"{case.time:%Y-%m-%d %H:%M:%S} UTC" if case.time else ""),
        ("start", f"{case.start:%Y-%m-%d %H:%M:%S} UTC" if case.start else ""),
        ("end", f"{case.end:%Y-%m-%d %H:%M:%S} UTC" if case.end else ""),
        ("severity", case.severity.name.lower()),
        *(("actor", _party(party)) for party in case.actors),
        *(("target", _party(party)) for party in case.targets),
        ("incident", case.incident + size),
        *(("finding", f"{finding.code}  {finding}") for finding in case.findings),
    ]
    console = Console(highlight=False)
    for name, value in facts:
        if value:
            console.print(Text.assemble((f"{name:<10}", "bold"), clip(value, 300)), soft_wrap=True)
    table = Table(box=None, padding=(0, 2, 0, 0))
    for heading in ("Origin", "Field", "Value", "Why"):
        table.add_column(heading, overflow="fold")
    rows = sorted(zip(case.evidence, reasons, strict=True), key=lambda row: (row[0].volatile, row[0].origin))
    for item, why in rows:
        colour = "cyan" if item.origin is Origin.SYSTEM else "yellow"
        table.add_row(
            Text(item.origin + ", volatile" * item.volatile, style=colour),
            *(Text(clip(text, 300)) for text in (item.id, item.value, why)),
            style="dim" if item.volatile else None,
        )
    console.print()
    console.print(table)


def _party(party: Party) -> str:
    return f"{' = '.join(party.names)} ({party.origin})"


def _plain(value: datetime | Struct) -> object:
    return value.isoformat() if isinstance(value, datetime) else asdict(value)
