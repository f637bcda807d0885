import pytest

from tests.support.records import wazuh

pytestmark = pytest.mark.extra


def test_two_real_local_models_give_six_valid_evaluations(assess, demur):
    pytest.importorskip("transformers", reason="needs the local extra")
    (result,) = assess(
        [wazuh()],
        *("--generative", "local:HuggingFaceTB/SmolLM2-135M-Instruct"),
        *("--decision", "local:cross-encoder/nli-deberta-v3-small"),
        *("--protocol", "three-turn", "--exhaustive"),
    )
    assert result["protocol_valid"]
    assert [each["turn"] for each in result["evaluations"]] == [1, 1, 2, 2, 3, 3]
    claim = result["evaluations"][0]["claims"][0]
    assert f"claims {claim['type']}, on {claim['cites'][0]}" in demur("explain", result["assessment_id"]).out
