"""Settings. Arguments beat `DEMUR_*` variables, which beat `demur.toml`."""

import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

import msgspec
from pydantic import (
    AfterValidator,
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
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.files.network import is_private_channel
from demur.files.toml import read_toml

CONFIG_NAME = "demur.toml"
FITTED = "fitted:"
# The one list of the settings that shape a decision, beside the policy and the judges.
READING = ("formats", "maps", "timezone", "dates")
JUDGING = (
    *("kind", "manifest", "new_rules", "hold_hours", "shadow"),
    *("protocol", "exhaustive", "robustness", "pass_threshold", "families", "mask_secrets", "max_evidence"),
    *("qualify_on", "assets", "indicators"),
)
# Read by the hook and the lab, and the usual name of the Action's secret.
_OTHER_VARIABLES = ("DEMUR_SERVER", "DEMUR_TOKEN", "DEMUR_JUDGE_TOKEN", "DEMUR_SIGNING_KEY")
# Kubernetes gives every pod these, for each service whose name starts with demur.
_SERVICE_LINK = re.compile(
    r"\w*_(?:SERVICE_(?:HOST|PORT\w*)=|PORT_\d+_(?:TCP|UDP|SCTP)\w*=|PORT=(?:tcp|udp|sctp)://)"
)


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, os.PathLike) else value


def _as_paths(value: object) -> object:
    # An empty part, as `$UNSET:tickets.csv` leaves, would mean the working folder.
    paths = value.split(os.pathsep) if isinstance(value, str) else _as_list(value)
    return [path for path in paths if path != ""] if isinstance(paths, list | tuple) else paths


def _as_origin(url: str) -> str:
    """Spelt as a browser spells it in `Origin`."""
    found = re.fullmatch(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?", url.lower())
    if not found:
        raise ValueError("give only a scheme, a host and any port, as in https://demur.example.com")
    return found[0].removesuffix("/").removesuffix(":443" if found[1] == "https" else ":80")


def _as_issuer(url: str) -> str:
    if not is_private_channel(url) or re.search(r"[?#\s]|/\.well-known/", url):
        raise ValueError("give the provider's https:// address, without /.well-known/ or a query")
    return url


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
    scanners: bool = True
    scan_timeout: Annotated[float, Field(gt=0, le=86400)] = 300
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
    qualify_on: Path | None = None
    pass_threshold: Annotated[float, Field(ge=0, le=1)] = 0.8
    families: dict[str, str] = {}
    mask_secrets: bool | None = None
    max_evidence: PositiveInt = 100_000
    timeout: PositiveFloat = 30
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    concurrency: PositiveInt = 8
    max_calls: NonNegativeInt | None = None
    max_cost: NonNegativeFloat | None = None
    cache_days: Annotated[float, Field(ge=0, le=3650)] = 7

    approvals: Paths = []
    policy: Path | None = None
    assets: Paths = []
    indicators: Paths = []
    shadow: bool = False
    hold_hours: Annotated[float, Field(gt=0, le=8760)] = 24

    siem: str | None = None
    siem_credential: SecretStr | None = None
    siem_ca: Path | None = None
    close: bool = False
    sync_seconds: Annotated[float, Field(gt=0, le=86400)] = 60
    history_days: Annotated[float, Field(gt=0, le=3650)] = 30

    audit_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    incident_minutes: Annotated[float, Field(ge=0, le=10080)] = 60
    retention_days: Annotated[float, Field(gt=0, le=36500)] | None = None
    webhooks: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], Webhook] = {}
    decision_log: Path | None = None
    temporal: str | None = None
    quota_requests: PositiveInt = 60_000
    quota_mib: PositiveInt = 1024

    public_url: Annotated[str, AfterValidator(_as_origin)] | None = None
    oidc_issuer: Annotated[str, AfterValidator(_as_issuer)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_ca: Path | None = None
    oidc_scopes: Names = ["email", "profile"]
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    oidc_reviewers: Names = []
    oidc_administrators: Names = []

    @field_validator("*", mode="before")
    @classmethod
    def _only_a_switch_is_true_or_false(cls, value: object, info: ValidationInfo) -> object:
        """Or `retention_days = true` would keep evidence for one day."""
        if isinstance(value, bool):
            wanted = cls.model_fields[info.field_name or ""].annotation
            if bool not in (wanted, *get_args(wanted)):
                raise ValueError("it is not a switch, so it takes no true or false")
        return value

    @property
    def day_first(self) -> bool | None:
        return None if self.dates is None else self.dates == "day-first"

    @property
    def models(self) -> list[str]:
        return [*self.generative, *filter(None, [self.decision])]

    @property
    def files(self) -> list[Path]:
        """Every path that a setting names."""
        values = [value if isinstance(value, list) else [value] for _, value in self]
        fitted = [fitted_folder(spec) for spec in self.models if spec.startswith(FITTED)]
        return [path for value in values for path in value if isinstance(path, Path)] + fitted

    @property
    def terms(self) -> tuple[tuple[str, str], ...]:
        """Each setting that shapes a decision, as JSON. A file stands as a digest of its content."""
        encode = msgspec.json.Encoder(enc_hook=_described, order="sorted").encode
        return tuple((name, encode(getattr(self, name)).decode()) for name in (*READING, *JUDGING))

    def without_judges(self) -> "Settings":
        """Only policy and approvals can then permit."""
        return self.model_copy(update={"history": None, "verdicts": None, "generative": [], "decision": None})


def fitted_folder(spec: str) -> Path:
    return Path(spec.removeprefix(FITTED)).expanduser()


_PATH_SETTINGS, _SECRETS = (
    {name for name, field in Settings.model_fields.items() if form in get_args(field.annotation)}
    for form in (Path, SecretStr)
)


def load_settings(config: str | os.PathLike[str] | None = None, **arguments: Any) -> Settings:
    """An argument that is None counts as not given."""
    given = {name: value for name, value in {"config": config, **arguments}.items() if value is not None}
    _refuse_unknown_variables()
    _refuse_unknown(given, Settings.model_fields, "setting ")
    try:
        given = EnvSettingsSource(Settings)() | given
        # Whoever wrote a change, or whatever an agent did, may have written the working folder's file too.
        if "config" in given:
            given = _read(Path(given["config"])) | given
        elif _is_for_events(given) and Path(CONFIG_NAME).is_file():
            given = _read_unnamed() | given
        return Settings(**given)
    except SettingsError as error:
        raise ConfigurationError(f"a DEMUR_ variable is not valid JSON: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"].lower()
        problem = problem.removeprefix("value error, ")
        raise ConfigurationError(f"setting {_place(first['loc'])}: {problem}") from error


def _refuse_unknown_variables() -> None:
    """A slip in DEMUR_SHADOW would otherwise leave permits live."""
    names = [
        name.upper()
        for name, value in os.environ.items()
        if name.upper().startswith("DEMUR_") and value and not _SERVICE_LINK.match(f"{name}={value}")
    ]
    known = [*(f"DEMUR_{name.upper()}" for name in Settings.model_fields), *_OTHER_VARIABLES]
    _refuse_unknown(names, known, "the variable ")


def _refuse_unknown(names: Collection[str], known: Collection[str], place: str) -> None:
    for name in names:
        if name not in known:
            alike = get_close_matches(name[:80], known, n=1, cutoff=0.8)
            advice = f"; did you mean {alike[0]}?" if alike else ""
            raise ConfigurationError(f"{place}{name[:80]}: there is no such setting{advice}")


def _place(location: tuple[int | str, ...]) -> str:
    return ".".join(map(str, location[: 3 if location[0] == "webhooks" else 1]))


def _is_for_events(values: dict[str, Any]) -> bool:
    return "kind" not in values or any(kind.is_event and kind == values["kind"] for kind in Kind)


def _read_unnamed() -> dict[str, Any]:
    values = _read(Path(CONFIG_NAME))
    if not _is_for_events(values):
        raise ConfigurationError(
            f"./{CONFIG_NAME} sets kind, but counts only for alerts, since a change or an agent may have "
            "written it; give --kind instead, or name the file with --config if you trust it"
        )
    return values | {"config": CONFIG_NAME}


def _read(path: Path) -> dict[str, Any]:
    values = read_toml(path, dict[str, Any], "valid TOML")
    _refuse_unknown(values, Settings.model_fields, f"{path}: setting ")
    if "config" in values:
        raise ConfigurationError(f"{path}: one settings file cannot name another")
    for name in _PATH_SETTINGS.intersection(values):
        if values[name] == "" or (isinstance(values[name], list) and "" in values[name]):
            raise ConfigurationError(f"{path}: setting {name}: the path is empty")
    for name in _SECRETS.intersection(values):
        raise ConfigurationError(f"{path}: the {name} is a secret; set DEMUR_{name.upper()} instead")
    if isinstance(spec := values.get("decision"), str) and spec.startswith(FITTED):
        values["decision"] = f"{FITTED}{_beside(path, spec.removeprefix(FITTED))}"
    return {name: _beside(path, value) if name in _PATH_SETTINGS else value for name, value in values.items()}


def _beside(config: Path, value: object) -> object:
    """Paths in a file are relative to that file."""
    if isinstance(value, list):
        return [_beside(config, each) for each in value]
    return config.parent / Path(value).expanduser() if isinstance(value, str) else value


def _described(value: object) -> str:
    if not isinstance(value, Path):
        return str(value)
    files = sorted(value.glob("[!.]*")) if value.is_dir() else [value]
    return (
        "sha256:" + sha256(b"\0".join(each.read_bytes() for each in files if each.is_file())).hexdigest()[:16]
    )
