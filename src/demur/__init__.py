"""demur: models may object; only verified evidence and policy may permit.

The public API is the names in `__all__`, and the adapters `pydantic_ai`, `langgraph` and `openai_agents` in
`demur.integrations`. Every other submodule is private and may change.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` would slow every command's start.
if TYPE_CHECKING:
    from demur.core.approval import Approval, Scope
    from demur.core.assessment import Assessment
    from demur.core.case import Case
    from demur.core.decision import Outcome
    from demur.core.errors import ConfigurationError, DemurError, InputError, LedgerError
    from demur.gate.api import Gate
    from demur.gate.messaging import Received, Sent
    from demur.integrations.approving import approve
    from demur.integrations.decorator import guard
    from demur.integrations.episode import ActionStopped, Episode
    from demur.store.approvals import ApprovalSource

__version__ = "0.3.0"
__all__ = [
    "ActionStopped",
    "Approval",
    "ApprovalSource",
    "Assessment",
    "Case",
    "ConfigurationError",
    "DemurError",
    "Episode",
    "Gate",
    "InputError",
    "LedgerError",
    "Outcome",
    "Received",
    "Scope",
    "Sent",
    "approve",
    "guard",
]

_MODULES = {
    "store.approvals": ("ApprovalSource",),
    "core.approval": ("Approval", "Scope"),
    "core.assessment": ("Assessment",),
    "core.case": ("Case",),
    "core.errors": ("ConfigurationError", "DemurError", "InputError", "LedgerError"),
    "core.decision": ("Outcome",),
    "gate.api": ("Gate",),
    "gate.messaging": ("Received", "Sent"),
    "integrations.approving": ("approve",),
    "integrations.decorator": ("guard",),
    "integrations.episode": ("ActionStopped", "Episode"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"demur.{module}"), name)
    raise AttributeError(f"module 'demur' has no attribute {name!r}")
