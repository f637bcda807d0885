import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Decision, DecisionInputs, Outcome, PolicyResult, Status
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.gate.exports import receipts, sarif
from demur.gate.exports.markdown import MarkdownReport
from demur.store import signing
from tests.support import ROOT

SUPPRESSION = "#checkov:skip=CKV_AWS_20\n"


def held(text, findings=1, outcome=Outcome.REVIEW):
    case = Case(id=text, title=text, kind=Kind.CHANGE, evidence=())
    found = tuple(Finding(Code.NEW_SCANNER_RESULT, text, text, line) for line in range(findings))
    decision = Decision(outcome=outcome, status=Status.OBJECTED, findings=found)
    inputs = DecisionInputs(case=case, now=datetime(2026, 3, 2, tzinfo=UTC), policy_result=PolicyResult())
    return Assessment(id="0123456789abcdef", inputs=inputs, decision=decision)


@pytest.fixture
def report(demur, tmp_path):
    def report(*arguments, kind="change"):
        log, summary = tmp_path / "out.sarif", tmp_path / "out.md"
        run = demur("assess", "--kind", kind, *arguments, "--sarif", log, "--markdown", summary)
        return run.code, json.loads(log.read_text())["runs"][0], summary.read_text()

    return report


def places(run):
    found = [(each["ruleId"], each["locations"][0]["physicalLocation"]) for each in run["results"]]
    return [(rule, at["artifactLocation"]["uri"], at["region"]["startLine"]) for rule, at in found]


def fingerprints(run):
    return [each["partialFingerprints"]["primaryLocationLineHash"] for each in run["results"]]


def test_results_are_located_and_keep_their_fingerprints(report, propose, repository):
    propose({"my app.tf": SUPPRESSION * 2})
    _, first, summary = report("main..topic")
    assert places(first) == [("SCANNER_SUPPRESSED", "my%20app.tf", line) for line in (1, 2)]
    (rule,) = first["tool"]["driver"]["rules"]
    assert all(rule[part]["text"] for part in ("shortDescription", "fullDescription", "help"))
    assert summary.startswith("## demur: held for review")
    assert "`my app.tf:2`" in summary
    repository.commit({"my app.tf": "\n\n" + SUPPRESSION * 2})
    assert fingerprints(report("main..topic")[1]) == fingerprints(first)
    assert len(set(fingerprints(first))) == 2


def test_a_case_with_no_located_finding_still_has_a_result(report, propose, tmp_path):
    propose({"main.tf": 'acl = "private"\nx = 1\n'})
    assert places(report("main..topic")[1]) == [("NO_QUORUM", "main.tf", 2)]
    (policy := tmp_path / "policy.cedar").write_text('@id("frozen") forbid (principal, action, resource);')
    _, run, summary = report("main..topic", "--policy", policy)
    assert places(run) == [("POLICY_FORBIDS", "main.tf", 2)]
    assert run["results"][0]["level"] == "error"
    assert "By policy: `frozen`" in summary


def test_each_held_alert_has_a_result(report, repository):
    lines = (ROOT / "examples/alerts.jsonl").read_text().splitlines()[:5]
    Path("alerts.jsonl").write_text("\n".join(lines))
    _, run, _ = report(Path("alerts.jsonl").absolute(), kind="alert")
    assert [uri for _, uri, _ in places(run)] == ["alerts.jsonl"] * 5


def test_reports_are_written_when_nothing_is_held(report, propose):
    propose({"README.md": "Hello again\n"})
    code, run, summary = report("main..topic")
    assert (code, run["results"], run["invocations"][0]["executionSuccessful"]) == (0, [], True)
    assert summary.startswith("## demur: permitted")


@pytest.mark.parametrize("fault", [["no-such.diff"], ["--policy", "no-such.cedar"]])
def test_a_failed_run_is_never_all_clear(report, propose, fault):
    propose({"README.md": "Hello again\n"})
    code, run, summary = report("main..topic", *fault)
    assert (code, run["invocations"][0]["executionSuccessful"]) == (2, False)
    assert summary.startswith("## demur: incomplete")


@given(
    st.lists(st.sampled_from([*"`\\\n\r |<&\u2028\u202e", "```", "@evil", "[evil](x)", "<evil>"])).map(
        "".join
    )
)
@example("`" * 400 + "@evil")
def test_untrusted_text_stays_inside_code_spans(text):
    summary = MarkdownReport()
    summary.add([held(text)])
    blocks = MarkdownIt().parse(summary.render(text))
    inline = [child for block in blocks for child in block.children or ()]
    assert not {"fence", "code_block", "html_block", "html_inline", "link_open"} & {
        t.type for t in blocks + inline
    }
    assert not any("evil" in t.content or "`" in t.content for t in inline if t.type != "code_inline")


def test_a_long_summary_fits_a_comment_with_denials_first():
    summary = MarkdownReport()
    summary.add([held("𝕏" * 900, findings=50)] * 500 + [held("worst", outcome=Outcome.DENY)])
    text = summary.render("𝕏" * 9000)
    assert len(text.encode()) < 65_536
    assert text.index("Denied: `worst`") < text.index("### Held")
    assert "more cases do not fit" in text


def test_a_long_log_keeps_a_result_for_each_case(monkeypatch):
    log = sarif.SarifReport(Path("-"))
    log.add([held("noisy", findings=26_000), held("[last](1) {0}")])
    (run,) = json.loads(log.render())["runs"]
    assert len(run["results"]) == 25_000
    assert run["results"][1]["message"]["text"].endswith(r"\[last\](1) {{0}}")
    assert "1,001 more" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    monkeypatch.setattr(sarif, "MAX_GZIPPED", 150_000)
    assert len(gzip.compress(log.render().encode())) < 150_000


def test_a_receipt_verifies_far_from_its_ledger(demur, change, propose, tmp_path, monkeypatch):
    head, file, key = propose(), tmp_path / "receipts.jws", tmp_path / "public.jwk"
    assessment = change("main..topic", "--receipts", file)
    assert demur("ledger", "receipt", file).code == 0
    demur("ledger", "public-key", "--out", key)
    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "elsewhere"))
    (receipt,) = demur("ledger", "receipt", file, "--key", key, "--json").json
    assert (receipt["assessment"], receipt["head"]) == (assessment, head)
    assert receipt["case_digest"].startswith("sha256:")
    assert "--key" in demur("ledger", "receipt", file).err
    demur("ledger", "public-key")
    assert demur("ledger", "receipt", file).code == 1


def test_a_bad_receipt_is_named_with_its_line(demur, tmp_path):
    key, file = signing.new_key(), tmp_path / "receipts.jws"
    signing.write_private_key(key, tmp_path / "key.jwk")
    good, other = receipts.make(held("a"), key), receipts.make(held("a", outcome=Outcome.PERMIT), key)
    forged = f"{other.rpartition('.')[0]}.{good.rpartition('.')[2]}"
    newer, checkpoint = (
        signing.sign(b'{"format":2}', key, f"demur-{kind}") for kind in ("receipt", "checkpoint")
    )
    file.write_text("\r\n".join([good, "", forged, newer, checkpoint]))
    run = demur("ledger", "receipt", file, "--key", tmp_path / "key.jwk")
    assert run.code == 1
    assert "Verified 1 of 4" in run.out
    for message in ("line 3: the signature", "line 4: it has format 2", "line 5: not a demur-receipt"):
        assert message in run.err
    file.write_text("\n")
    assert demur("ledger", "receipt", file, "--key", tmp_path / "key.jwk").code == 2


def test_a_long_assessment_still_verifies():
    key, long = signing.new_key(), held("x" * 2_000_000)
    receipt = receipts.read(receipts.make(long, key), key)
    assert (receipt.abridged, receipt.assessment["outcome"]) == (True, "review")
