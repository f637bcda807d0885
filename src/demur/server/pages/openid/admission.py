"""From a provider's claims about someone to their role, and to what they are known as."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple, Self

import msgspec

from demur.core.errors import ConfigurationError, NotAllowedError
from demur.server.tokens import Role
from demur.settings import Settings

Claims = Mapping[str, Any]


class Identity(NamedTuple):
    issuer: str
    subject: str
    known_as: str
    role: Role


class Admission(NamedTuple):
    issuer: str
    client_id: str
    name_claim: str
    groups_claim: str
    reviewers: list[str]
    administrators: list[str]

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None if nobody is to sign in this way."""
        groups = sorted(settings.oidc_reviewers), sorted(settings.oidc_administrators)
        needed = {
            "oidc_issuer": settings.oidc_issuer,
            "oidc_client_id": settings.oidc_client_id,
            "oidc_reviewers or oidc_administrators": any(groups),
        }
        if not any(needed.values()):
            return None
        if missing := [
            name for name, value in (needed | {"public_url": settings.public_url}).items() if not value
        ]:
            raise ConfigurationError(f"sign-in by OpenID Connect also needs the setting {missing[0]}")
        claims = settings.oidc_name_claim, settings.oidc_groups_claim
        return cls(str(settings.oidc_issuer), str(settings.oidc_client_id), *claims, *groups)

    @property
    def digest(self) -> str:
        return sha256(msgspec.json.encode(self)).hexdigest()

    def is_answered_by(self, claims: Claims) -> bool:
        """Raises if the groups are kept where only the provider's own API could fetch them."""
        has_groups = _at(claims, self.groups_claim) is not None
        if not has_groups and _at(claims, f"_claim_names.{self.groups_claim}"):
            raise NotAllowedError(
                "you are in too many groups for the provider to list them; "
                "have it send only the groups assigned to this application, or use app roles"
            )
        return has_groups and bool(self._known_as(claims))

    def identity(self, *sources: Claims) -> Identity:
        """The ID token comes first. Sources are never merged, or one could verify another's address."""
        role = self._role(*sources)
        if not (known_as := next(filter(None, map(self._known_as, sources)), "")):
            wanted = "verified email address" if self.name_claim == "email" else f"claim {self.name_claim}"
            raise NotAllowedError(
                f"the provider sent no {wanted} to name you by; "
                "whoever runs the gate can choose another claim with oidc_name_claim"
            )
        return Identity(self.issuer, sources[0]["sub"], known_as, role)

    def _role(self, *sources: Claims) -> Role:
        sent = [found for claims in sources if (found := _at(claims, self.groups_claim)) is not None]
        if not sent:
            raise NotAllowedError(
                f"you are in no group that may review here: the provider sent no claim {self.groups_claim}"
            )
        groups = sent[0] if isinstance(sent[0], list) else [sent[0]]
        for role, allowed in (Role.ADMINISTER, self.administrators), (Role.REVIEW, self.reviewers):
            if any(group in allowed for group in groups):
                return role
        raise NotAllowedError("you are in no group that may review here; ask whoever runs the gate")

    def _known_as(self, claims: Claims) -> str:
        if self.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
            return ""
        name = _at(claims, self.name_claim)
        return name.strip() if isinstance(name, str) else ""


def _at(claims: object, path: str) -> object:
    """A dot leads into an object, as in `realm_access.roles`, or is part of a name, as in a URL."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    inside = (
        _at(value, path[len(name) + 1 :]) for name, value in claims.items() if path.startswith(f"{name}.")
    )
    return next((found for found in inside if found is not None), None)
