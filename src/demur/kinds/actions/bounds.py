"""What the operator lets commands and file tools do without asking: the manifest's `[shell]` table."""

from msgspec import Struct


class Shell(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    allow: list[str] = []
    """Simple commands, with `*` as a wildcard, that count as ordinary writes."""
