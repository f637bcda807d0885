"""What a model's name means: where it runs, and which family it belongs to."""

import os
import re
from pathlib import Path

from demur.core.errors import ConfigurationError
from demur.judges.backends.requests import Backend
from demur.settings import FITTED

LOCAL = "local:"

# Models built on the same base share blind spots, so a fine-tune counts as its base. First match wins.
_FAMILIES = {
    "qwen": r"\w*qwen|qwq|(kev|lev|clef|openjev)(?![a-z])",
    "llama": r"\w*llama",
    "claude": r"claude|haiku|sonnet|opus",
    "gpt": r"(chat)?gpt|o\d\b",
    "gemini": r"gemini|\w*gemma",
    "mistral": r"\w*[sx]tral",
    "bert": r"\w*bert|laya",
    "t5": r"(u?m|by|long|code)?t5|flan\b",
    **{name: name for name in ("jev", "deepseek", "smollm", "bart", "phi", "granite", "grok")},
}
_HUB_SNAPSHOT = re.compile(r"models--(?:[^/\\]*--)?([^/\\]+)[/\\]snapshots[/\\][^/\\]+$")


def is_local(spec: str) -> bool:
    """Whether it runs in this process."""
    return spec.startswith((LOCAL, FITTED))


def open_backend(spec: str) -> Backend:
    if spec.startswith(FITTED):
        raise ConfigurationError(f"{spec} only judges cases like its history's; give it as --decision")
    if is_local(spec):
        from demur.judges.backends.local import open_local

        return open_local(spec.removeprefix(LOCAL))
    from demur.judges.backends.remote import open_remote

    return open_remote(spec)


def family_of(spec: str) -> str:
    """A known family named in the model's name, else that name's first word. Empty if it cannot be told."""
    if spec.startswith(FITTED):  # Heads learn the blind spots of the verdicts that they share.
        return "fitted"
    given = spec.split(":", 1)[-1].rstrip("/\\")
    cached = _HUB_SNAPSHOT.search(given)
    name = (cached[1] if cached else re.split(r"[/\\]", given)[-1]).lower()
    if not cached and folder_of(spec):  # A folder may be called anything.
        return known_family(name) or ""
    return known_family(name) or next(iter(re.findall(r"[a-z]+", name)), "")


def folder_of(spec: str) -> str | None:
    """The one spelling of a local model's folder, if it is given as one."""
    given = os.path.expanduser(spec.removeprefix(LOCAL))  # noqa: PTH111 (Path raises for an unknown user)
    is_folder = spec.startswith(LOCAL) and (Path(given).is_absolute() or Path(given).is_dir())
    return str(Path(given).resolve()) if is_folder else None


def declared_family(name: str) -> str:
    """The family an operator means: `Qwen`, `qwen3` and `kev` must not pass for three."""
    name = name.strip().lower().replace("_", "-")
    return known_family(name) or name


def known_family(name: str) -> str | None:
    name = name.lower().replace("_", "-")
    known = (family for family, pattern in _FAMILIES.items() if re.search(rf"\b(?:{pattern})", name))
    return next(known, None)
