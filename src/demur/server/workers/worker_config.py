"""What a server judges by, kept in the database so that a worker can tell whether it would judge alike."""

from hashlib import sha256

import msgspec
from sqlalchemy import select

from demur.core.assessment import Configuration
from demur.core.errors import ConfigurationError
from demur.server.learning import judge_store
from demur.server.server_gate import ServerGate
from demur.settings import JUDGING
from demur.store.ledger import checkpoints
from demur.store.ledger.service_schema import terms


class WorkerConfig:
    def __init__(self, gate: ServerGate) -> None:
        self._gate = gate

    def _digests(self) -> dict[str, str]:
        gate = self._gate
        # A promoted judge comes from the database, so only the configured ones can differ.
        configurations = [each.configured.configuration for each in gate.gates_by_kind.values()]
        # A demur.toml that was not named counts only for alerts, so these may differ by kind.
        by_kind = gate.settings_by_kind.values()
        # Reading is done by the server alone.
        values: dict[str, object] = {
            **{name: [dict(each.terms)[name] for each in configurations] for name in JUDGING},
            "version": configurations[0].demur,
            "policy": [each.policy for each in configurations],
            "judges": [each.judges for each in configurations],
            "approvals": [sorted(path.name for path in each.approvals) for each in by_kind],
            "temporal": bool(gate.settings.temporal),
        }
        return {
            name: sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
            for name, value in values.items()
        }

    def publish(self) -> None:
        rows = [{"name": name, "digest": digest} for name, digest in self._own().items()]
        with self._gate.ledger.transaction() as transaction:
            transaction.connection.execute(terms.delete())
            transaction.connection.execute(terms.insert(), rows)

    def require_agreement(self, *, about_actions: bool = False) -> None:
        with self._gate.ledger.reading() as connection:
            published = {name: digest for name, digest in connection.execute(select(terms))}  # noqa: C416
        if not published:
            raise ConfigurationError(f"`demur serve` has not run on the ledger {self._gate.ledger.place}")
        differing = [name for name, digest in self._own().items() if published.get(name) != digest]
        # Approvals and delegations are revoked in the server's home. Without either, any home will do.
        has_approvals = any(each.approvals for each in self._gate.settings_by_kind.values())
        if "home" in differing and not (about_actions or has_approvals):
            differing.remove("home")
        if differing:
            raise ConfigurationError(f"this worker differs from the server in: {', '.join(differing)}")

    def _own(self) -> dict[str, str]:
        """A home is known by the ledger's key, which the server makes when it first starts."""
        try:
            home = checkpoints.existing_key(self._gate.home).thumbprint()
        except ConfigurationError:
            home = ""
        return self._digests() | {"home": home}


class Publisher:
    """After a reload, tells workers and refits what the server now judges by."""

    def __init__(self, gate: ServerGate) -> None:
        self._gate = gate
        self._published = self._in_force()

    def step(self) -> None:
        if (in_force := self._in_force()) == self._published:
            return
        if (configured := self._gate.promoted.configured).kind.learns_from_verdicts:
            with self._gate.ledger.transaction() as transaction:
                judge_store.keep_configured(transaction.connection, configured.history.fitted)
        WorkerConfig(self._gate).publish()
        self._published = in_force

    def _in_force(self) -> list[Configuration]:
        return [each.configured.configuration for each in self._gate.gates_by_kind.values()]
