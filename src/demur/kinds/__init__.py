"""Alerts, changes and actions, each in its own folder behind `CaseKind`. They never import each other."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from demur.core.kind import Kind

if TYPE_CHECKING:
    from demur.kinds.interface import CaseKind


@cache
def of(kind: Kind) -> "CaseKind":
    """Imported on first use, so that no command pays for another kind's parsers."""
    found: CaseKind = import_module(f"demur.kinds.{kind}s.kind").KIND
    return found
