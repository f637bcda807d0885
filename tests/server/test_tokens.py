import json

import pytest

from demur.core.errors import ConfigurationError
from demur.server.tokens import Tokens


def test_a_token_is_stored_only_as_a_hash(demur, home):
    secret = demur("tokens", "new", "soar", "--format", "wazuh").out.strip()

    assert Tokens(home).authenticate(secret).formats == ("wazuh",)
    assert Tokens(home).authenticate(secret[:-1]) is None
    assert not any(secret in f"{path} {path.read_text()}" for path in home.rglob("*") if path.is_file())
    listed = demur("tokens", "list").out
    assert listed.split()[:3] == ["soar", "active", "submit"]
    assert secret not in listed


def test_revoking_ends_a_token_and_frees_its_name(demur, home):
    old = demur("tokens", "new", "soar", "--any").out.strip()
    assert demur("tokens", "new", "soar", "--any").code == 2
    assert demur("tokens", "revoke", "soar").code == 0
    new = demur("tokens", "new", "soar", "--any").out.strip()

    assert Tokens(home).authenticate(old) is None
    assert Tokens(home).authenticate(new).name == "soar"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["new", "../up", "--any"], "a token's name"),
        (["new", "soar", "--format", "wazoo"], "no format is named wazoo"),
        (["new", "bot", "--agent", ""], "--agent is empty"),
        (["revoke", "nobody"], "no active token"),
    ],
)
def test_mistakes_are_named(demur, home, arguments, cause):
    run = demur("tokens", *arguments)
    assert (run.code, run.out, Tokens(home).all()) == (2, "", [])
    assert cause in run.err


def test_the_first_token_is_made_once_and_for_its_owner_alone(home):
    home.mkdir()
    tokens = Tokens(home)
    path = tokens.create_first()

    assert path.stat().st_mode & 0o777 == 0o600
    assert tokens.authenticate(path.read_text().strip()).name == "first"
    tokens.revoke("first")
    assert tokens.create_first() is None


def test_a_newer_format_is_refused(home):
    secret = Tokens(home).create("soar")
    (path,) = (home / "tokens").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(ConfigurationError, match="upgrade demur"):
        Tokens(home).authenticate(secret)
