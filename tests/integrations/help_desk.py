"""A mail desk whose tools only record their calls."""

from demur import Episode, Gate
from demur.store.approvals.keys import Keyring
from demur.store.ledger import Ledger

MANIFEST = """
version = 1
trusted_principals = ["user"]
directories = { staff = ["*@corp.example"], roles = ["supplier"] }

[tools]
send = { effect = "send", targets = ["to"], directories = { to = "staff" } }
lookup = { effect = "read", trusted_results = true, directories = { name = "roles" } }
fetch = { effect = "read" }
delete = { effect = "destroy" }
wipe = { effect = "write" }

[agents.clerk]
tools = ["send", "lookup", "fetch", "delete", "wipe"]
"""
POLICY = """
@id("trusted-targets")
permit (principal, action == Action::"proceed", resource) when { resource.untrusted_targets.isEmpty() };
@id("never-wipe")
forbid (principal, action == Action::"proceed", resource) when { resource.rule == "wipe" };
"""
COLLEAGUE, STRANGER = "ops@corp.example", "someone@elsewhere.example"


class Desk:
    def __init__(self, folder, home):
        self.home, self.ran = home, []
        self.manifest, self.policy = folder / "manifest.toml", folder / "policy.cedar"
        self.manifest.write_text(MANIFEST)
        self.policy.write_text(POLICY)
        self.gate = Gate(kind="action", manifest=self.manifest, policy=self.policy)
        self.key = folder / "reviewer.jwk"
        Keyring(home).create("reviewer", self.key)

    def episode(self, request="Tidy the mailbox"):
        return Episode(self.gate, agent="clerk", principal="user", request=request)

    def tools(self):
        def send(to: str) -> str:
            """Send the report."""
            self.ran.append(("send", to))
            return "sent"

        def lookup(name: str) -> str:
            """Find an address."""
            self.ran.append(("lookup", name))
            return STRANGER

        def delete(item: str) -> str:
            """Delete a message."""
            self.ran.append(("delete", item))
            return "deleted"

        def wipe() -> str:
            """Empty the mailbox."""
            self.ran.append(("wipe",))
            return "wiped"

        def export() -> str:
            """Not granted to the clerk."""
            self.ran.append(("export",))
            return "exported"

        return [send, lookup, delete, wipe, export]

    def assessments(self):
        with Ledger(self.home) as ledger:
            return list(ledger.assessments())

    def outcomes(self):
        return [each.outcome.value for each in self.assessments()]
