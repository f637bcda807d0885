"""The one list of the settings that shape a decision, beside the policy and the judges."""

from hashlib import sha256
from pathlib import Path

import msgspec

from demur.settings import Settings

READING = ("formats", "maps", "timezone", "dates")
JUDGING = (
    *("kind", "manifest", "new_rules", "hold_hours", "shadow"),
    *("protocol", "exhaustive", "robustness", "pass_threshold", "families", "mask_secrets", "max_evidence"),
)


def terms_of(settings: Settings) -> tuple[tuple[str, str], ...]:
    """Each setting with its value. A file stands as a digest of its content, wherever it is kept."""
    return tuple(
        (name, msgspec.json.encode(getattr(settings, name), enc_hook=_described, order="sorted").decode())
        for name in (*READING, *JUDGING)
    )


def _described(value: object) -> str:
    if not isinstance(value, Path):
        return str(value)
    files = sorted(value.glob("*.toml")) if value.is_dir() else [value]
    return (
        "sha256:" + sha256(b"\0".join(each.read_bytes() for each in files if each.is_file())).hexdigest()[:16]
    )
