import json

import pytest
from markdown_it import MarkdownIt

from demur.kinds.actions.delegation.responsibility import read_tested
from demur.kinds.actions.manifest import load_manifest
from tests.kinds.actions.delegation.team import MANIFEST
from tests.support import ROOT


@pytest.fixture
def document(demur, tmp_path):
    def run(**agents):
        lines = ["version = 1", "tools.wipe.effect = 'destroy'"]
        for name, given in agents.items():
            fields = {"owner": "team", "profile": "internal", **given}
            lines += [f"[agents.{json.dumps(name)}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        (tmp_path / "manifest.toml").write_text("\n".join(lines))
        return demur("agents", "document", tmp_path / "manifest.toml")

    return run


def test_the_example_has_no_gaps(demur, tmp_path):
    run = demur("agents", "document", MANIFEST, "--out", tmp_path / "agents.md")
    text = (tmp_path / "agents.md").read_text()
    assert run == (0, "", "")
    assert "a1 ==> a2" in text
    assert "- Owner: Site reliability" in text


@pytest.mark.parametrize(
    ("agents", "gap"),
    [
        ({"a": {"owner": " "}}, "a has no owner"),
        ({"a": {"profile": ""}}, "a has no safety profile"),
        ({"a": {"assumes.b": ["x"]}, "b": {"checks": ["y"]}}, "neither checks nor guarantees it"),
        ({"a": {"assumes.b": ["x"]}, "b": {"guarantees": ["x"]}}, "guarantees it but checks nothing"),
        ({"a": {"delegates_to": ["b"]}, "b": {"profile": "web"}}, "messages from a cross a profile boundary"),
        ({"a": {"tools": ["wi*"], "checks": [""]}}, "destructive tool wipe"),
        ({"a": {"tools": ["shell"]}}, "destructive tool shell"),
        (
            {name: {f"assumes.{other}": ["x"], "guarantees": ["x"]} for name, other in ("ab", "ba")},
            'each assumes that the next checks "x": a, b, a',
        ),
        (
            {name: {f"assumes.{other}": ["x"], "guarantees": ["x"]} for name, other in ("ab", "bc", "ca")},
            'each assumes that the next checks "x": a, b, c, a',
        ),
    ],
)
def test_each_gap_fails_and_is_named(document, agents, gap):
    run = document(**agents)
    assert run.code == 1
    assert gap in run.err
    assert run.err.count("\n") == 1
    assert gap in run.out.replace("\\", "")


def test_a_duty_may_be_passed_along_and_spelt_loosely(document):
    run = document(
        a={"assumes.b": ["Input is  clean."]},
        b={"assumes.c": ["input is clean"], "guarantees": ["input is clean"]},
        c={"checks": ["INPUT IS CLEAN"]},
    )
    assert (run.code, run.err) == (0, "")


def test_manifest_text_stays_text(document):
    hostile = '"] --> x\n```\n# <img src=x> [a](b) | `c` **d**'
    run = document(
        **{hostile: {"owner": hostile, "profile": hostile, "delegates_to": ["b"]}}, b={"checks": [hostile]}
    )
    html = MarkdownIt("js-default", {"html": True}).render(run.out)
    assert not any(tag in html for tag in ("<img", "<a ", "<strong", "<code>"))
    assert (html.count("<h1"), html.count("<pre"), html.count("<td")) == (1, 1, 4)
    diagram = run.out.split("```")[1]
    assert (diagram.count('"'), diagram.count("-->")) == (4, 0)


def test_it_needs_agents_and_never_overwrites_the_manifest(document, demur, tmp_path):
    assert "declares no agents" in document().err
    document(a={})
    manifest = tmp_path / "manifest.toml"
    assert demur("agents", "document", manifest, "--out", manifest).code == 2
    assert manifest.read_text().startswith("version = 1")


def test_new_keys_of_the_manifest_do_not_void_what_an_earlier_release_tested():
    manifest = load_manifest(ROOT / "src/demur/lab/cascade/data/chain.toml")
    assert read_tested(ROOT / "tests/compatibility/0.2.0/cascade", manifest).interactions
