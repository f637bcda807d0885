from types import SimpleNamespace

import pytest

from demur.core.arbiter import is_quorum
from demur.core.opinion import JudgeInfo, Role
from demur.judges.heads.stored import Head
from demur.judges.models.configured import family_in, model_notices
from demur.settings import Settings

SMOL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
SNAPSHOT = "/hub/models--HuggingFaceTB--SmolLM2-360M/snapshots/a10cc1512eab"


@pytest.mark.parametrize(
    ("base", "other", "families", "quorum", "notice"),
    [
        (SNAPSHOT, SMOL, {}, False, "2 models are of the smollm family"),
        ("org/SmolLM2", f"local:{SNAPSHOT}", {}, False, "2 models are of the smollm family"),
        ("/models/base", SMOL, {"local:/models/base/": "SmolLM"}, False, "2 models are of the smollm family"),
        ("/models/base", SMOL, {}, False, "the family of local:/models/base cannot be told"),
        ("org/SmolLM2", "local:/models/chat", {}, False, "the family of local:/models/chat cannot be told"),
        ("/models/base", SMOL, {"local:/models/base": "qwen"}, True, ""),
        (SNAPSHOT, "local:/models/Qwen3", {}, True, ""),
    ],
)
def test_a_head_needs_a_base_of_another_known_family(monkeypatch, base, other, families, quorum, notice):
    monkeypatch.setattr(Head, "load", lambda folder: SimpleNamespace(model=base))
    settings = Settings(generative=[other], decision="fitted:/head", families=families)
    infos = tuple(
        JudgeInfo(judge=f"{role}:{spec}", role=role, family=family_in(settings, spec), qualified=True)
        for role, spec in [(Role.GENERATIVE, other), (Role.DECISION, "fitted:/head")]
    )
    assert is_quorum(infos) is quorum
    assert [each[: len(notice)] for each in model_notices(settings, infos)] == [notice] * bool(notice)
