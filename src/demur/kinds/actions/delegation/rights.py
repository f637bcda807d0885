"""The tools that a chain may use, as a Biscuit. Each block can only take tools away."""

from collections.abc import Iterable
from datetime import timedelta
from hashlib import sha256
from typing import Any

from joserfc.jwk import OKPKey

from demur.core.errors import missing_extra

# Biscuit's own budget of 1 ms refuses sound tokens on a busy machine.
_BUDGET = timedelta(seconds=5)
_ONLY = "check if tool($tool), {tools}.contains($tool);"


def biscuit() -> Any:
    """The library, untyped because its stubs do not match it."""
    try:
        import biscuit_auth
    except ImportError as error:
        raise missing_extra("delegation", "delegation") from error
    return biscuit_auth


class Rights:
    def __init__(self, key: OKPKey) -> None:
        self._library = library = biscuit()
        # A key of its own, so that no signature of one format can pass as one of the other.
        seed = sha256(f"demur-rights {key.as_dict(private=True)['d']}".encode()).digest()
        self._root = library.KeyPair.from_private_key(
            library.PrivateKey.from_bytes(seed, library.Algorithm.Ed25519)
        )

    def grant(self, tools: Iterable[str]) -> str:
        builder = self._library.BiscuitBuilder(_ONLY, {"tools": set(tools)})
        return str(builder.build(self._root.private_key).to_base64())

    def narrow(self, token: str, tools: Iterable[str]) -> str:
        block = self._library.BlockBuilder(_ONLY, {"tools": set(tools)})
        return str(self._read(token).append(block).to_base64())

    def lacking(self, token: str, tools: Iterable[str]) -> list[str]:
        """Those of the tools that the token does not allow."""
        verified = self._read(token)
        return [tool for tool in tools if not self._allows(verified, tool)]

    def _read(self, token: str) -> Any:
        return self._library.Biscuit.from_base64(token, self._root.public_key)

    def _allows(self, verified: Any, tool: str) -> bool:
        builder = self._library.AuthorizerBuilder("tool({tool}); allow if true;", {"tool": tool})
        limits = builder.limits()
        limits.max_time = _BUDGET
        builder.set_limits(limits)
        try:
            builder.build(verified).authorize()
        except self._library.AuthorizationError:
            return False
        return True
