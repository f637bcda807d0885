import json

import pytest

from demur.kinds.changes.proofs.locks import is_bump

HASH = "a" * 64
NPM = {
    "version": "1.0.0",
    "resolved": "https://host.test/left/-/left-1.0.0.tgz",
    "integrity": f"sha512-{'a' * 86}==",
}
PACKAGE = '[[package]]\nname = "left"\nversion = "1.0.0"\n'
LOCKS = {
    "package-lock.json": json.dumps(
        {"packages": {"": {}, "node_modules/left": NPM}, "dependencies": {"left": NPM}}
    ),
    "Cargo.lock": f'{PACKAGE}source = "registry+https://host.test/index"\nchecksum = "{HASH}"\n',
    "uv.lock": f'{PACKAGE}source = {{ registry = "https://host.test/simple" }}\n'
    f'sdist = {{ url = "https://host.test/f/left-1.0.0.tar.gz", hash = "sha256:{HASH}" }}\n',
    "poetry.lock": f'{PACKAGE}files = [{{file = "left-1.0.0-py3-none-any.whl", hash = "sha256:{HASH}"}}]\n'
    '[package.source]\ntype = "legacy"\nurl = "https://host.test/simple"\n',
}
FAULTS = [
    ("host.test", "other.test"),
    ("/f/", "/g/"),
    ("left", "lift"),
    ("left-1.1.0", "lift-1.1.0"),
    ("left-1.1.0", "left-0.1.0"),
    ("1.1.0", "0.9.0"),
    ("a" * 64, ""),
    ('"version"', '"hasInstallScript": true, "version"'),
    ('"version"', '"optionalDependencies": {"other": "1"}, "version"'),
    ('"version"', '"resolved": "https://other.test", "version"'),
    ("\nversion", '\ndependencies = ["other"]\nversion'),
    ("[[package]]", '[[package]]\nname = "other"\n[[package]]'),
]


@pytest.mark.parametrize("name", LOCKS)
def test_only_a_higher_version_of_the_same_package_from_the_same_place_is_a_bump(name):
    before = LOCKS[name]
    after = before.replace("1.0.0", "1.1.0")
    assert is_bump(name, before, after)
    for old, new in FAULTS:
        assert old not in after or not is_bump(name, before, after.replace(old, new)), new
    for other in before.replace("aaaa", "bbbb"), "", "[]", "package = 1":
        assert not is_bump(name, before, other)
