"""Where demur keeps its state."""

import os
from pathlib import Path

from platformdirs import user_data_path

from demur.core.errors import ConfigurationError

LEDGER_KEY = Path("keys", "ledger.jwk")
FIRST_TOKEN = Path("keys", "first.token")
"""Where the resident gate leaves the secret of the token that it makes on its first start."""


def home_path(path: str | os.PathLike[str] | None) -> Path:
    """The `home` setting, else `DEMUR_HOME`, else the user's data folder."""
    return Path(path or os.environ.get("DEMUR_HOME") or user_data_path("demur", appauthor=False)).expanduser()


def open_home(path: str | os.PathLike[str] | None) -> Path:
    """Made on first use. `path` has no default, since a caller that skipped the settings would go astray."""
    home = home_path(path)
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise ConfigurationError(f"cannot use {home} for demur's state: {error.strerror}") from error
    return home
