import pytest

from demur.kinds.changes.github.codeowners import CodeOwners


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("*", ["a", "a/b/c", ".github/x"], []),
        ("*.js", ["a.js", "x/y/a.js"], ["a.jsx", "a.JS"]),
        ("/build/logs/", ["build/logs/a", "build/logs/a/b"], ["x/build/logs/a", "build/logs"]),
        ("docs/*", ["docs/a.md"], ["docs/build/a.md", "x/docs/a.md"]),
        ("/*", ["a"], ["a/b"]),
        ("apps/", ["apps/a", "x/apps/a/b"], ["apps", "myapps/a"]),
        ("**/logs", ["logs/a", "deeply/nested/logs/a", "x/logs"], ["catalogs/a"]),
        ("/apps/github", ["apps/github", "apps/github/a/b"], ["apps/github2"]),
        ("a/**/z", ["a/z", "a/b/c/z"], ["b/a/z"]),
        ("a/**", ["a/b", "a/b/c"], ["a"]),
        ("a?c", ["abc"], ["a/c", "ac"]),
        (r"my\ docs/", ["my docs/a"], ["my/a"]),
        (r"/app/\[id\]/", ["app/[id]/a"], ["app/i/a"]),
        ("!a", [], ["a", "!a", "b"]),
        ("*.[ch]", [], ["a.c"]),
        (r"\#a", [], ["#a"]),
        ("/", [], ["a"]),
        ("**/a/" * 40 + "*a" * 40 + "b", [], ["a/" * 200 + "a" * 200]),
    ],
)
def test_patterns(pattern, matched, unmatched):
    owners = CodeOwners(f"{pattern} @alice")
    assert [path for path in matched + unmatched if owners.of(path)] == matched


def test_the_last_valid_match_wins_even_if_it_names_nobody():
    owners = CodeOwners(
        "# Owners\r\n\r\n* @all\r\n  /apps/\t@a @acme/b c@example.com #why @not\r\n/apps/open\r\n/lib/ typo\r\n"
    )
    assert owners.of("apps/x") == ("@a", "@acme/b", "c@example.com")
    assert owners.of("apps/open/x") == ()
    assert owners.of("lib/x") == ("@all",)
