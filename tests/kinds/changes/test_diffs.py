from contextlib import suppress
from difflib import unified_diff

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.errors import InputError
from demur.kinds.changes.diff import parse_diff
from demur.kinds.changes.paths import is_documentation

DOCS = "--- a/README.md\n+++ b/README.md\n@@ -1,2 +1,2 @@\n-old\n+new\n \n"
GIT_DOCS = "diff --git a/README.md b/README.md\nindex 1111111..2222222 100644\n" + DOCS


@pytest.mark.parametrize(
    "text",
    [
        DOCS,
        GIT_DOCS,
        GIT_DOCS.replace("\n", "\r\n"),
        GIT_DOCS.replace("\n \n", "\n\n"),
        GIT_DOCS.replace("a/", "").replace("b/", ""),
        "diff -ru old/README.md new/README.md\n"
        + DOCS.replace("a/README.md", "old/README.md\t2026-01-01").replace("b/", "new/"),
        f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nSubject: Fix\n\n---\n README.md | 2 +-\n\n{GIT_DOCS}-- \n2.39.5\n",
    ],
    ids=["plain", "git", "crlf", "stripped", "no prefix", "two folders", "mail"],
)
def test_every_spelling_of_one_diff(text):
    (file,) = parse_diff(text).files
    assert (file.paths, list(file.added())) == (["README.md"], [(1, "new")])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "holds no change"),
        (DOCS.removesuffix(" \n"), "ends inside a hunk"),
        (DOCS + "+smuggled\n", "line 7: malformed diff: a line that belongs to no hunk"),
        (DOCS.replace("-old", "?old"), "line 4"),
        ("@@ -1 +1 @@\n-a\n+b\n", "outside any file"),
        ("*** a/run.sh\n--- b/run.sh\n***************\n" + DOCS, "outside any file"),
        (" --- a/run.sh\n +++ b/run.sh\n @@ -1 +1 @@\n -a\n +b\n" + DOCS, "outside any file"),
        ("Only in new: run.sh\n" + DOCS, "does not show"),
        (GIT_DOCS.replace("+++ b/README.md", "+++ b/run.sh"), "different paths"),
        ("diff --cc README.md\n", "combined diff"),
        (GIT_DOCS.replace("100644\n", "100644\r\n"), "line 2: .* line ends"),
        ("diff --git a/x b/x\n", "no change after it"),
    ],
)
def test_a_malformed_diff_is_named(text, problem):
    with pytest.raises(InputError, match=problem):
        parse_diff(text)


lines = st.lists(
    st.sampled_from(["", "a", "-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/y b/y", "\\", "\x0c"])
)


@given(lines, lines)
def test_content_never_passes_for_a_header(old, new):
    diff = list(unified_diff(old, new, "a/f", "b/f", lineterm=""))
    if diff:
        (file,) = parse_diff("\n".join(diff) + "\n").files
        assert file.lines == diff[2:]
        assert all(new[number - 1] == line for number, line in file.added())


@given(
    st.lists(
        st.sampled_from([*GIT_DOCS.split("\n"), "GIT binary patch", "literal 1", 'rename to "\\x"', "+++ "])
    )
)
def test_any_jumble_is_parsed_or_named(jumble):
    with suppress(InputError):
        assert all(file.paths for file in parse_diff("\n".join(jumble)).files)


@pytest.mark.parametrize("path", ["README.md", "docs/guide/install.rst", "CHANGELOG", "lib/README.txt"])
def test_documentation(path):
    assert is_documentation(path)


@pytest.mark.parametrize(
    "path",
    [
        *("AGENTS.md", "lib/CLAUDE.md", "claude.local.md", "x/SKILL.md", ".github/copilot-instructions.md"),
        *(".cursor/rules/a.md", "prompts/triage.md", "review.prompt.md", "requirements.txt", "docs/conf.py"),
        *(
            "CMakeLists.txt",
            "docs/page.mdx",
            "CODEOWNERS",
            "docs/../.github/x.md",
            "README.md.sh",
            "\u0410GENTS.md",
        ),
    ],
)
def test_what_steers_ci_builds_or_agents_is_not_documentation(path):
    assert not is_documentation(path)
