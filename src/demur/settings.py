"""Settings. Arguments beat `DEMUR_*` variables, which beat `demur.toml`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from demur.core.case import Kind
from demur.core.errors import ConfigurationError
from demur.files.toml import read_toml

CONFIG_NAME = "demur.toml"


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, os.PathLike) else value


def _as_paths(value: object) -> object:
    return value.split(os.pathsep) if isinstance(value, str) else _as_list(value)


Names = Annotated[list[str], NoDecode, BeforeValidator(_as_list)]
Paths = Annotated[list[Path], NoDecode, BeforeValidator(_as_paths)]


class Webhook(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: SecretStr  # Logic Apps and others put a key in the address.
    secret: SecretStr | None = None
    events: Names = []
    kinds: list[Kind] = []


class Settings(BaseSettings):
    """docs/reference/configuration.md describes each."""

    model_config = SettingsConfigDict(env_prefix="DEMUR_", env_ignore_empty=True, extra="forbid", frozen=True)

    config: Path | None = None
    home: Path | None = None
    database: SecretStr | None = None
    kind: Kind = Kind.ALERT
    formats: Names = []
    maps: Paths = []
    timezone: ZoneInfo | None = None
    dates: Literal["day-first", "month-first"] | None = None

    history: Path | None = None
    verdicts: Path | None = None
    max_miss: Annotated[float, Field(gt=0, lt=1)] | None = None
    new_rules: Literal["review", "judge"] = "review"
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"

    manifest: Path | None = None
    scan_before: Paths = []
    scan_after: Paths = []
    description: Path | None = None
    each_commit: bool = False
    github_pr: str | None = None

    generative: Names = []
    decision: str | None = None
    protocol: Literal["pair", "three-turn"] = "pair"
    exhaustive: bool = False
    robustness: bool = False
    pass_threshold: Annotated[float, Field(ge=0, le=1)] = 0.8
    families: dict[str, str] = {}
    mask_secrets: bool = False
    max_evidence: PositiveInt = 100_000
    timeout: PositiveFloat = 30
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    concurrency: PositiveInt = 8
    max_calls: NonNegativeInt | None = None
    max_cost: NonNegativeFloat | None = None
    cache_days: Annotated[float, Field(ge=0, le=3650)] = 7

    approvals: Paths = []
    policy: Path | None = None
    shadow: bool = False
    hold_hours: Annotated[float, Field(gt=0, le=8760)] = 24

    audit_rate: Annotated[float, Field(ge=0, le=1)] = 0.02
    retention_days: Annotated[float, Field(gt=0, le=36500)] | None = None
    webhooks: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], Webhook] = {}
    decision_log: Path | None = None
    temporal: str | None = None
    quota_requests: PositiveInt = 60_000
    quota_mib: PositiveInt = 1024

    @property
    def files(self) -> list[Path]:
        """Every path that a setting names."""
        values = [value if isinstance(value, list) else [value] for _, value in self]
        return [path for value in values for path in value if isinstance(path, Path)]

    def without_judges(self) -> "Settings":
        """Only policy and approvals can then permit."""
        return self.model_copy(update={"history": None, "verdicts": None, "generative": [], "decision": None})


_PATH_SETTINGS = frozenset(
    {
        "home",
        "maps",
        "history",
        "verdicts",
        "approvals",
        "policy",
        "manifest",
        "scan_before",
        "scan_after",
        "description",
        "decision_log",
    }
)


def load_settings(config: str | os.PathLike[str] | None = None, **arguments: Any) -> Settings:
    """An argument that is None counts as not given."""
    given = {name: value for name, value in {"config": config, **arguments}.items() if value is not None}
    try:
        given = EnvSettingsSource(Settings)() | given
        # Whoever wrote a change, or whatever an agent did, may have written the working folder's file too.
        if (
            "config" not in given
            and given.get("kind", Kind.ALERT) == Kind.ALERT
            and Path(CONFIG_NAME).is_file()
        ):
            given["config"] = CONFIG_NAME
        return Settings(**(_read(Path(given["config"])) if "config" in given else {}) | given)
    except SettingsError as error:
        raise ConfigurationError(f"a DEMUR_ variable is not valid JSON: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].lower()
        raise ConfigurationError(f"setting {_place(first['loc'])}: {problem}") from error


def _place(location: tuple[int | str, ...]) -> str:
    return ".".join(map(str, location[: 3 if location[0] == "webhooks" else 1]))


def _read(path: Path) -> dict[str, Any]:
    values = read_toml(path, dict[str, Any], "valid TOML")
    if "database" in values:
        # `demur ledger verify` and its like read no settings file, and would open another ledger.
        raise ConfigurationError(f"{path}: the database is a secret; set DEMUR_DATABASE instead")
    return {name: _beside(path, value) if name in _PATH_SETTINGS else value for name, value in values.items()}


def _beside(config: Path, value: object) -> object:
    """Paths in a file are relative to that file."""
    if isinstance(value, list):
        return [_beside(config, each) for each in value]
    return config.parent / Path(value).expanduser() if isinstance(value, str) else value
