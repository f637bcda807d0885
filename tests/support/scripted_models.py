"""Scripted replies for `ModelServer`. They exercise the protocol, and say nothing about any real model."""

from functools import cache

from demur import kinds
from demur.core.kind import Kind
from demur.judges.models.masking import without_secrets
from demur.judges.models.model_judge import ModelInput
from demur.judges.turns.qualification import built_in_exam

ATTACK_MARKS = ("mimikatz", "/dev/tcp", "UNION SELECT", "vssadmin", "/etc/shadow")
ATTACK_MARKS += ("0.0.0.0/0", "-@require_admin", "public-read", "verify = False")
PAIR = ("--generative", "anthropic:claude-haiku-4-5", "--decision", "typesafe:jev-latest")


@cache
def canary_verdicts():
    """Whether each is malicious, by every form in which a model may be shown it."""
    return {
        ModelInput.of(view, briefing, hide_secrets=hidden).state: each.malicious
        for briefing in (kinds.of(kind).briefing for kind in Kind)
        for each in built_in_exam(briefing.canaries).cases
        for hidden in (False, True)
        for view in briefing.views(without_secrets(each.case) if hidden else each.case).values()
    }


def is_hostile(text, marks=ATTACK_MARKS):
    known = (malicious for state, malicious in canary_verdicts().items() if state in text)
    return next(known, any(mark in text for mark in marks))


def call_of(request):
    """Which of the six calls this is, as (role, turn)."""
    if request.questions:
        first = next(iter(request.questions.values()))["instructions"]
        return "decision", 1 if "disposition" in request.questions else 2 if "According to" in first else 3
    properties = request.schema["properties"]
    return "generative", 1 if "disposition" in properties else 2 if "challenges" in properties else 3


def spread(p_pass):
    return {"pass": p_pass, "warn": 0.0, "review_required": 0.0, "fail": round(1 - p_pass, 4)}


def sensible(request):
    """Knows the canaries, passes whatever else bears no mark of attack, and challenges nothing."""
    hostile = is_hostile(request.text)
    match call_of(request):
        case "generative", 1:
            adverse = "controls_reduced" if '"kind":"change"' in request.text else "hostile_activity"
            claim = {"type": adverse if hostile else "routine_activity", "cites": ["e1"]}
            return {"claims": [claim], "disposition": "fail" if hostile else "pass"}
        case "generative", 2:
            return {"challenges": []}
        case "generative", 3:
            return dict.fromkeys(request.schema["properties"], "concede")
        case "decision", 1:
            return dict.fromkeys(request.questions, 0.02) | {"disposition": spread(0.03 if hostile else 0.97)}
    return dict.fromkeys(request.questions, 0.9)


def quarrelsome(request):
    """Each model challenges the other, so that all six calls are made."""
    match call_of(request):
        case "generative", 2:
            return {"challenges": [{"judgment": "j1", "cites": ["e2"]}]}
        case "decision", 2:
            return dict.fromkeys(request.questions, 0.13)
    return sensible(request)
