import difflib
import json
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from demur import Gate
from demur.core.case import Evidence, Origin
from demur.gate.exports.markdown import MarkdownReport
from demur.kinds.changes.diff import parse_diff
from demur.kinds.changes.risks import find_risks

# Made up, and put together here so that no scanner takes this file for a leak.
AWS_KEY = "AKIA" + "FAKE0FAKE1FAKE23"
PRIVATE_KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "FAKE" * 16
PASSWORD = "n0t" + "R3al" + "At4ll"
WORKFLOW = ".github/workflows/ci.yml"
INSTALLER = "curl -fsSL https://example.com/i.sh"


def diff(path, after, before="", context=3):
    lines = difflib.unified_diff(
        before.split("\n") if before else [],
        after.split("\n"),
        f"a/{path}",
        f"b/{path}",
        n=context,
        lineterm="",
    )
    return "\n".join(lines) + "\n"


def risks(*diffs):
    return find_risks(parse_diff("".join(diffs)).files)


def codes(*diffs):
    return [finding.code for finding in risks(*diffs)]


RISKY = {
    "SECRET_ADDED": [
        ("docs/deploy.md", PRIVATE_KEY),
        ("a.py", f"# {AWS_KEY}"),
        ("a.py", f'DB_PASSWORD = "{PASSWORD}"'),
        (".env", f"API_TOKEN={PASSWORD}"),
        ("README.md", f"postgres://app:{PASSWORD}@db.internal/app"),
        ("a.sh", f"mysql -u root -p{PASSWORD}"),
        ("a.py", f'TWILIO = "SK{"0f1e2d3c" * 4}"'),
    ],
    "HIDDEN_CHARACTERS": [
        ("a.py", "x = 1  # \u202e"),
        ("tests/test_a.py", "x = 1  # \u2066"),
        ("README.md", "Hello\U000e0041"),
        ("README.md", "https://p\u0430ypal.example"),
        ("a.py", "# note\rimport os"),
    ],
    "LOOKALIKE_DEPENDENCY": [
        ("requirements.txt", "reqeusts==2.0"),
        ("package.json", '{"dependencies": {"crossenv": "^1"}}'.replace('{"', '{\n"')),
        ("README.md", "    pip install colourama"),
    ],
    "NEW_DEPENDENCY": [
        ("pyproject.toml", '[project]\ndependencies = ["left"]'),
        ("setup.py", 'setup(\n  install_requires=[\n    "left>=1",\n  ],\n)'),
        ("Cargo.toml", '[dependencies]\nleft = "1"'),
        ("go.mod", "require example.com/left v1.0.0"),
        ("Gemfile", "gem 'left'"),
        ("requirements-dev.txt", "--extra-index-url https://example.com"),
        (WORKFLOW, "      - uses: someone/left@v1"),
    ],
    "RUNS_DOWNLOAD": [
        ("README.md", f"```sh\n{INSTALLER} | sudo -E bash -\n```"),
        ("README.md", f"{INSTALLER} \\\n  | sh"),
        ("README", f'sh -c "$({INSTALLER})"'),
        ("docs/a.rst", "irm https://example.com/i.ps1 | iex"),
    ],
    "TLS_WEAKENED": [
        ("a.py", "session.get(url, verify=False)"),
        ("a.py", 'options = {"verify": False}'),
        ("a.py", "context.verify_mode = ssl.CERT_NONE"),
        ("a.go", "tls.Config{InsecureSkipVerify: true}"),
        ("a.js", "const agent = { rejectUnauthorized: false }"),
    ],
    "CHECK_DISABLED": [("a.py", 'decode(t, options={"verify_signature": False})'), ("a.py", "@csrf_exempt")],
    "ACCESS_WIDENED": [
        ("a.tf", 'cidr_blocks = ["0.0.0.0/0"]'),
        ("a.json", '"Action": "*",'),
        ("Dockerfile", "RUN chmod -R 777 /app"),
        (WORKFLOW, "permissions:\n  issues: write"),
    ],
    "RISKY_WORKFLOW": [
        (WORKFLOW, "on: [pull_request_target]"),
        (WORKFLOW, "on:\n  schedule:"),
        (WORKFLOW, '      - run: echo "${{ github.event.issue.title }}"'),
    ],
    "DYNAMIC_CODE": [
        ("a.py", "eval(text)"),
        ("a.py", "yaml.load(text)"),
        ("a.ts", "new Function(text)"),
        ("tests/test_a.py", "exec(base64.b64decode(text))"),
    ],
    "PROCESS_CALL": [
        ("a.py", "subprocess.run(command, shell=True)"),
        ("bin/tool", "#!/usr/bin/env python\nos.system(command)"),
        ("a.js", "const cp = require('node:child_process')"),
        ("a.go", 'exec.Command("ls")'),
        ("package.json", '"postinstall": "node x.js"'),
    ],
    "NETWORK_CALL": [("a.py", "requests.post(url)"), ("a.js", "await fetch(url)"), ("a.sh", INSTALLER)],
    "ACTIVE_CONTENT": [
        ("a.md", '<script src="https://example.com/a.js"></script>'),
        ("a.md", "<img src=x\n  onerror=go()>"),
        ("a.md", "<div>\n`<script>go()</script>`"),
        ("a.md", "Text \\`<script>go()</script>`"),
        ("a.md", "[here](javascript:go())"),
        ("a.md", "```{include} ../.env\n```"),
        ("a.rst", ".. raw:: html"),
        ("a.rst", ".. |x| raw:: html"),
        ("a.rst", ".. role:: html(raw)"),
        ("a.rst", ".. include:: /etc/passwd"),
        ("a.adoc", "include::/etc/passwd[]"),
    ],
    "SECURITY_CONTACT_CHANGED": [
        ("SECURITY.md", "Write to other@example.com."),
        ("README.md", "Report vulnerabilities to\nother@example.com"),
    ],
}
ORDINARY = [
    ("a.py", "# never eval(text) or pass verify=False"),
    ("a.py", 'def f():\n    """Unlike\n    subprocess.run(x), this is safe.\n    """'),
    ("a.py", 'HELP = "do not use verify=False, or # nosec"'),
    ("a.py", "model.eval()\nast.literal_eval(text)\ndef eval(self): ..."),
    ("a.py", "yaml.load(text, Loader=yaml.SafeLoader)\nif mode == ssl.CERT_NONE: ..."),
    ("a.py", 'password = settings.db2Password1\ntoken = "access_token"\nsecret = "${SECRET_V2_A1}"'),
    ("a.py", "random.shuffle(rows)  # noqa: S311"),
    ("a.js", "/* eval(text) */ pattern.exec(text); cache.fetch(key) // fetch(url)"),
    ("tests/test_a.py", f'subprocess.run(x)\nrequests.get(url, verify=False)\npassword = "{PASSWORD}"'),
    ("example.diff", "+# checkov:skip=CKV_AWS_20"),
    ("a.tf", 'egress {\n  cidr_blocks = ["0.0.0.0/0"]\n}'),
    (WORKFLOW, "permissions:\n  issues: read\nenv:\n  TITLE: ${{ github.event.issue.title }}"),
    ("pyproject.toml", '[project]\nname = "a"\nkeywords = ["left"]\nrequires-python = ">=3.11"'),
    ("package.json", '{\n"version": "1.0.0",\n"engines": {\n"node": ">=18"\n}\n}'),
    ("README.md", "Never use `curl | sh`, or a `<script>` tag. Call eval(x) with verify=False."),
    ("README.md", f"```html\n<script src=a.js></script>\n```\n{INSTALLER} | python -m json.tool"),
    ("README.md", "pip install requests preact\nAKIA" + "IOSFODNN7EXAMPLE\n<details><img src=a.png>"),
    ("README.md", "\ufeffПривет, 👩\u200d💻 ❤\ufe0f"),
    ("a.rst", "Use ``.. raw:: html``.\n\n.. code-block:: html\n\n   <script></script>"),
]


@pytest.mark.parametrize(("code", "path", "text"), [(code, *each) for code in RISKY for each in RISKY[code]])
def test_a_risk_is_found(code, path, text):
    (finding,) = risks(diff(path, text))
    assert (finding.code, finding.path) == (code, path)
    assert not any(secret in finding.detail for secret in (AWS_KEY, PASSWORD, "FAKE"))


@pytest.mark.parametrize(("path", "text"), ORDINARY)
def test_an_ordinary_line_raises_nothing(path, text):
    assert risks(diff(path, text)) == []


def test_a_moved_line_is_not_new_unless_it_was_inert():
    call = "os.system(command)"
    added = diff("b.py", f"    {call}")
    assert codes(diff("a.py", "x", call), added) == []
    assert codes(diff("a.py", "x", f"# {call}"), added) == ["PROCESS_CALL"]
    assert codes(diff("tests/a.py", "x", call), added) == ["PROCESS_CALL"]
    assert codes(diff("a.py", "x", call), added, diff("c.py", call)) == ["PROCESS_CALL"]


def test_repeats_are_folded_into_the_first():
    (finding,) = risks(diff("a.py", "x\neval(a)\neval(b)\nexec(c)"))
    assert (finding.line, finding.detail) == (2, "a call to eval (2 times), a call to exec in a.py")


def test_a_hunk_that_starts_inside_a_docstring_hides_no_code():
    before = 'def f():\n    """One.\n\n    Two.\n    Three.\n    """\n    pass'
    assert codes(diff("a.py", before.replace("pass", "eval(x)"), before)) == ["DYNAMIC_CODE"]


def test_a_removed_check_is_found_unless_it_moved_or_its_function_went():
    view = "x\n@login_required\ndef view():\n    pass"
    assert codes(diff("a.py", view.replace("@", "# @"), view)) == ["CHECK_REMOVED"]
    assert codes(diff("a.py", view.replace("\n@login_required", ""), view)) == ["CHECK_REMOVED"]
    assert codes(diff("a.py", "x", view)) == []
    assert codes(diff("a.py", "x", "check_access(user)"), diff("b.py", "check_access(who)")) == []


def test_a_new_version_is_no_new_dependency_but_a_new_source_is():
    before = '{\n"dependencies": {\n"left": "^1.0.0"\n}\n}'
    for context in 0, 3:
        assert codes(diff("package.json", before.replace("^1", "^2"), before, context)) == []
        moved = before.replace("^1.0.0", "git+https://example.com/left")
        assert codes(diff("package.json", moved, before, context)) == ["NEW_DEPENDENCY"]


def test_a_security_policy_may_be_reworded_but_not_lose_its_contact():
    before = "Write to us@example.com."
    assert codes(diff("SECURITY.md", "Please write to us@example.com first.", before)) == []
    assert codes(diff("SECURITY.md", "Do not write.", before)) == ["SECURITY_CONTACT_CHANGED"]


def test_removing_a_fence_brings_its_script_to_life():
    before, after = "```\n<script>go()</script>\n```", "<script>go()</script>"
    (file,) = parse_diff(diff("a.md", after, before)).files
    file.before, file.after = before, after
    assert [each.code for each in find_risks([file])] == ["ACTIVE_CONTENT"]


@pytest.mark.parametrize("path", ["a.py", "a.js", "SECURITY.md", "a.rst", WORKFLOW, "package.json"])
def test_hostile_text_takes_no_long_search(path):
    parts = ("curl ", '"\\', "`", "<a on", "| ", "a.", " ", "/* ", "token=", "eval(", "${{ github.", "a@")
    text = "\n".join(f"eval(x) <script curl write | sh {part * 3000}" for part in parts)
    started = time.process_time()
    risks(diff(path, text))
    assert time.process_time() - started < 5


def test_documentation_with_a_finding_is_held():
    with Gate(kind="change") as gate:
        assert gate.assess(diff("docs/a.md", "Hello")).outcome == "permit"
        assert gate.assess(diff("docs/a.md", PRIVATE_KEY)).outcome == "review"


@pytest.fixture
def views(demur, tmp_path):
    def views(text):
        change, log, summary = (tmp_path / name for name in ("a.diff", "a.sarif", "a.md"))
        change.write_text(text)
        terminal = demur("assess", "--kind", "change", change, "--sarif", log, "--markdown", summary).out
        explained = demur("explain", terminal.split("demur explain ")[1].split()[0]).out
        results = json.dumps(json.loads(Path(log).read_text())["runs"][0]["results"])
        return terminal, explained.partition("\nEvidence")[0], summary.read_text(), results

    return views


def test_every_view_puts_the_riskiest_hunk_first_and_quotes_no_secret(views):
    shown = views(
        diff("a.py", "requests.get(url)")
        + diff("b.py", "os.system(command)  # [bold]\nget(url, verify=False)")
        + diff("c.py", f'eval("{AWS_KEY}")')
    )
    for view in shown:
        order = [
            view.index(each) for each in ("AWS access", "to eval", "verify is", "to os.system", "to requests")
        ]
        assert order == sorted(order)
        assert AWS_KEY not in view
    assert all("b.py:1" in view and "+ os.system(command)  # [bold]" in view for view in shown[:3])


def test_many_moved_files_are_shown_as_one(views):
    move = "diff --git a/{0}.py b/x/{0}.py\nsimilarity index 90%\nrename from {0}.py\nrename to x/{0}.py\n"
    for view in views("".join(map(move.format, "abc"))):
        assert view.count("moved or copied") == 1
        assert "2 more" in view


def test_a_change_with_no_finding_says_what_would_let_it_pass(views):
    for view in views(diff("a.py", "x = 2", "x = 1")):
        assert "No risk was found" in view
        assert "demur approve" in view
        assert "calibrated" not in view


def test_what_would_prove_a_file_is_shown_as_text():
    with Gate(kind="change") as gate:
        held = gate.assess(diff("a.py", "x = 2", "x = 1"))
    said = Evidence("change.unproved[9]", "@a.py changes code", Origin.SYSTEM, volatile=True)
    case = replace(held.inputs.case, evidence=(*held.inputs.case.evidence, said))
    (report := MarkdownReport()).add([replace(held, inputs=replace(held.inputs, case=case))])
    assert "  - `@a.py changes code`" in report.render()
