import asyncio
import json

import pytest

import demur
from demur import ConfigurationError, Gate, InputError
from demur.settings import load_settings
from tests.support.records import EXAMPLES, wazuh


def test_every_public_name_exists():
    assert all(getattr(demur, name).__name__ == name for name in demur.__all__)


def test_sync_async_and_text_give_one_assessment():
    async def concurrently(gate):
        return await asyncio.gather(*(gate.assess_async(wazuh()) for _ in range(8)))

    with Gate(approvals=EXAMPLES / "approvals.csv") as gate:
        results = [*asyncio.run(concurrently(gate)), gate.assess(wazuh()), gate.assess(json.dumps(wazuh()))]
    assert len({each.id for each in results}) == 1
    assert results[0].outcome is demur.Outcome.PERMIT


def test_records_before_an_unreadable_one_are_still_delivered():
    with Gate() as gate:
        assessments = gate.assess_many([wazuh(), "\n", "{broken"])
        assert next(assessments).outcome == "review"
        with pytest.raises(InputError, match="record 3: not valid JSON"):
            next(assessments)


def test_arguments_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "demur.toml"
    config.write_text('max_miss = 0.2\nnew_rules = "judge"\npolicy = "p.cedar"\nformats = ["aminer"]')
    monkeypatch.setenv("DEMUR_MAX_MISS", "0.1")
    monkeypatch.setenv("DEMUR_FORMATS", "wazuh, suricata")
    settings = load_settings(config, max_miss=0.05)
    assert (settings.max_miss, settings.formats, settings.new_rules) == (0.05, ["wazuh", "suricata"], "judge")
    assert settings.policy == tmp_path / "p.cedar"


@pytest.mark.parametrize("setting", [{"histroy": "x"}, {"max_miss": 5}, {"timezone": "Mars/Olympus"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ConfigurationError, match=next(iter(setting))):
        Gate(**setting)
