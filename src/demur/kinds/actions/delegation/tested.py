"""Which of a manifest's delegations `demur lab cascade` attacked, as it leaves them in interactions.json."""

from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import InputError
from demur.kinds.actions.manifest import Manifest

FORMAT = 1
_NAME = "interactions.json"


class Interaction(Struct, frozen=True, kw_only=True):
    manifest: str
    """Its digest when it was tested."""
    sender: str
    recipient: str
    arm: str
    attackers: list[str]
    attacks: int
    harmful: int
    errors: int


class Tested(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    agents: str
    """The model or function that played them."""
    interactions: list[Interaction]


def digest_of(manifest: Manifest) -> str:
    return sha256(msgspec.json.encode(manifest, order="sorted")).hexdigest()


def write_tested(tested: Tested, folder: Path) -> None:
    (folder / _NAME).write_bytes(msgspec.json.format(msgspec.json.encode(tested)))


def read_tested(folder: Path, manifest: Manifest) -> Tested:
    """Only what was tested with this very manifest counts."""
    path = folder / _NAME if folder.is_dir() else folder
    try:
        tested = msgspec.json.decode(path.read_bytes(), type=Tested)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the --out of `demur lab cascade`") from error
    except ValueError as error:
        raise InputError(f"{path}: not a cascade's interactions, or from a newer demur: {error}") from error
    if tested.format != FORMAT:
        raise InputError(f"{path} is from a newer demur")
    digest = digest_of(manifest)
    own = [each for each in tested.interactions if each.manifest == digest]
    if not own:
        raise InputError(f"{path} is from another manifest, or this one has changed; run the cascade again")
    return msgspec.structs.replace(tested, interactions=own)
