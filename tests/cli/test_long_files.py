"""A long file is read by a second process, which must change nothing that the user sees."""

import json

import pytest

from demur.files import forking
from demur.gate import batching
from demur.gate.builder import build
from demur.kinds.memory import Early
from demur.settings import load_settings
from tests.support.records import wazuh

pytestmark = pytest.mark.skipif(not forking.can_fork(), reason="needs Linux and two cores")


@pytest.fixture
def history(tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text(json.dumps({"label": "benign", "record": wazuh()}))
    return path


def test_results_and_messages_are_those_of_one_process(demur, tmp_path, history, monkeypatch):
    lines = [json.dumps(wazuh(id=str(n), **({"full_log": f"new {n}"} if n % 3 else {}))) for n in range(12)]
    lines[7] = '{"broken": '
    (path := tmp_path / "alerts.jsonl").write_text("\n".join(lines))
    monkeypatch.setattr(batching, "_AT_HAND", 4)
    runs = []
    for least in 2, 1000:
        monkeypatch.setattr(batching, "_WORTH_A_PROCESS", least)
        monkeypatch.setenv("DEMUR_HOME", str(tmp_path / str(least)))
        run = demur("assess", path, "--history", history, "--json")
        runs.append((run.code, run.err, [each | {"assessment_id": ""} for each in run.json]))
    assert runs[0] == runs[1]
    code, messages, results = runs[0]
    assert code == 2
    assert "line 8: not valid JSON" in messages
    assert [each["case_id"] for each in results] == [str(n) for n in range(12) if n != 7]
    assert {each["outcome"] for each in results} == {"permit", "review"}


def test_an_early_pass_is_void_once_another_judge_is_in_force(history):
    pipeline = build(load_settings(history=history))
    judge = pipeline.memory.early_judge()
    passed = judge.evaluate([pipeline.reader.case(wazuh())])
    new = pipeline.reader.case(wazuh(full_log="something new"))
    assert pipeline.assess([new], Early(judge.with_rules({}), passed))[0].outcome == "review"
    assert pipeline.assess([new], Early(judge, passed))[0].outcome == "permit"
    pipeline.close()
