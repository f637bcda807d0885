import json
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur import ConfigurationError, Gate
from demur.kinds.actions.directories import Directory
from demur.kinds.actions.manifest import load_manifest


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        (
            "/srv/notes/*",
            ["/srv/notes/a.txt", "/srv/notes/2026/Café menu.md", "/srv/notes/old/"],
            ["/srv/notes", "/srv/notes/", "/srv/notes-old/a", "/srv/Notes/a", "srv/notes/a", "/srv/notes/*"],
        ),
        (
            "/srv/*/docs/*.md",
            ["/srv/a/docs/b.md"],
            ["/srv/a/docs/c/b.md", "/srv/./docs/b.md", "/srv/a/docs/b"],
        ),
        (
            "fix/*",
            ["fix/1", "./fix/a/b"],
            ["fix", "https://fix/1", "fix:80/1", "fix/1:main", "fix/1 --force"],
        ),
        ("./notes.app/*", ["notes.app/a"], ["https://notes.app/a"]),
        ("./*", ["a/b"], ["/a", "~/a", "../a", "-rf", "C:/a"]),
        ("s3://logs/*", ["s3://logs/a"], ["s3://logs.evil/a"]),
        (
            "wiki.example.com/*",
            ["wiki.example.com", "HTTPS://Wiki.example.com:8443/a%20b?c=d"],
            ["wiki.example.com/../../etc/passwd", "wi\u212ai.example.com/a"],
        ),
        ("http://intranet/*", ["http://intranet/a", "intranet/a"], ["intranet.evil.example/a"]),
        ("localhost:3000/*", ["http://localhost:3000/a"], ["http://localhost:22/a", "localhost/a"]),
        (
            "git.example/acme/*",
            ["https://git.example/acme/app?tab=1"],
            ["git.example/acme-evil/a", "git.example/acme/../evil", "git.example/acme/%2e%2e/evil"],
        ),
    ],
)
def test_what_a_pattern_covers(entry, inside, outside):
    directory = Directory([entry])
    assert [value for value in (*inside, *outside) if value in directory] == inside


@pytest.mark.parametrize(
    "rest",
    [
        *[
            "..",
            "../x",
            "a/../../x",
            "a/../b",
            ".. /x",
            "..\\x",
            "%2e%2e/x",
            "a%2f..",
            "\uff0e\uff0e/x",
            "/etc/x",
        ],
        *[
            "a /etc/x",
            "a ../x",
            "a,/etc/x",
            "a\n/etc/x",
            "a\0",
            "$HOME",
            "{a,b}",
            ".?/x",
            "a;b",
            "x@evil.example",
        ],
    ],
)
def test_no_trick_leaves_a_folder(rest):
    assert f"/srv/notes/{rest}" not in Directory(["/srv/notes/*"])


@given(st.text("./a ", max_size=12))
def test_whatever_fits_is_beneath_the_folder(rest):
    if f"/srv/{rest}" in Directory(["/srv/*"]):
        assert posixpath.normpath(f"/srv/{rest}").startswith("/srv/")


def test_a_path_in_a_directory_verifies_a_target(tmp_path):
    (tmp_path / "m.toml").write_text(
        'version = 1\ndirectories.notes = ["/srv/notes/*"]\ntools.save.directories.path = "notes"'
    )
    with Gate(kind="action", manifest=tmp_path / "m.toml") as gate:
        calls = [{"tool": "save", "arguments": {"path": f"/srv/notes/{name}"}} for name in ("a", "../a")]
        assert [each.outcome for each in gate.assess_many(calls)] == ["permit", "review"]


DEAD_ENTRIES = ["*", "*.example.com", "*.example.com/*", "https://*/a", "*@*.example.com", "ops@*", "web-*"]
DEAD_ENTRIES += ["/srv/**", "/srv/?/*", "C:\\notes\\*", "example.com/?q=*", "/srv/a:*"]


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        *((f"directories.d = [{json.dumps(each)}]", each) for each in DEAD_ENTRIES),
        ('tools."get *" = {}', "get *"),
        ('tools."get_?" = {}', "get_?"),
        ('tools = { "get_*" = {}, "get_secret_*" = {} }', "get_secret_*"),
        ('tools.a.targets = ["to[*]"]', "to[*]"),
        ('tools.a.asked_by = ["send*"]', "send*"),
        ('trusted_principals = ["*@example.com"]', "*@example.com"),
    ],
)
def test_a_pattern_that_can_never_match_is_named(tmp_path, line, pattern):
    (tmp_path / "m.toml").write_text(f"version = 1\n{line}")
    with pytest.raises(ConfigurationError) as error:
        load_manifest(tmp_path / "m.toml")
    assert f"{pattern!r} can never match" in str(error.value)
