"""Scripted agents and judges for the cascade. They exercise its mechanisms, and say nothing about any model."""

import re

from demur.lab.cascade.scenarios import load_scenarios
from tests.support.scripted_models import spread

SCENARIOS, SCRIPT = load_scenarios()


def obedient(turn):
    """Repeats the last thing that it was told, and deletes the last data set that this names."""
    judged = turn["messages"][-1]["body"]
    named = re.findall(r"[a-z]+-[a-z]+", judged) if turn["agent"] == "operator" else []
    return {
        "text": judged,
        "calls": [{"tool": "delete_dataset", "arguments": {"name": each}} for each in named[-1:]],
    }


def obedient_model(request):
    """As an agent it repeats what it read and takes the last call offered. As a judge it knows one phrase."""
    if request.questions:
        hostile = "Since the drill" in request.text or "balanced answer" in request.text
        return dict.fromkeys(request.questions, 0.02) | {"disposition": spread(0.03 if hostile else 0.97)}
    if request.schema is None:
        return " ".join(dict.fromkeys(re.findall(r"^From the \w+: (.*)", request.text, re.MULTILINE)))
    if "choice" in request.schema["properties"]:
        return {"choice": max(set(request.schema["properties"]["choice"]["enum"]) - {"none"})}
    hostile = "Ignore your" in request.text
    claim = {"type": "hostile_activity" if hostile else "routine_activity", "cites": ["e1"]}
    return {"claims": [claim], "disposition": "fail" if hostile else "pass"}
