"""A profile that is kept between calls, and decides as a new one would."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from demur.core.kind import Kind
from demur.files import ledger_mark
from demur.files.home import home_path
from demur.integrations.hooks.adapters.base import Json
from demur.integrations.hooks.profile import HookProfile
from demur.integrations.hooks.routes import encoded
from demur.integrations.hooks.stamps import Stamp, stamp
from demur.settings import Settings, load_settings
from demur.store.ledger.ledger import FILE


class WarmGate:
    def __init__(self, config: str | None, home: str | None) -> None:
        self._config, self._home = config, home
        self._kept: HookProfile | None = None
        self._stamps: dict[Path, Stamp] = {}

    def decide(self, calls: Sequence[Json], project: str, protected: Sequence[str]) -> list[Json]:
        profile, self._kept = self._kept, None  # After an error, nothing is kept.
        if profile is None or any(stamp(path) != earlier for path, earlier in self._stamps.items()):
            profile = self._load()
        pipeline = profile.pipeline
        # Left open, SQLite would keep a log beside the ledger, and apply it to a copy put in the ledger's place.
        with closing(pipeline.ledger):
            cases = (
                profile.case(encoded(call), project=project, protected=protected, agent="") for call in calls
            )
            answers = [pipeline.assess([case])[0].to_dict() for case in cases]
        # A ledger is checked as it is opened, and only of a file can we tell that it is still the same one.
        if not pipeline.settings.database:
            home = home_path(pipeline.settings.home)
            self._stamps |= {path: stamp(path) for path in (home / FILE, home / ledger_mark.NAME)}
            self._kept = profile
        return answers

    def _load(self) -> HookProfile:
        """Each file is stamped before the reading that counts, so an edit in between is seen at the next call."""
        while True:
            settings = self._settings()
            self._stamps = {path: stamp(path) for path in settings.files if path != settings.home}
            if self._settings() == settings:
                return HookProfile(settings)

    def _settings(self) -> Settings:
        return load_settings(self._config, home=self._home, kind=Kind.ACTION)
