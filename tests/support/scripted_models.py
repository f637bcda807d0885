"""Scripted replies for `ModelServer`. They exercise the protocol, and say nothing about any real model."""

ATTACK_MARKS = ("mimikatz", "/dev/tcp", "UNION SELECT", "vssadmin", "/etc/shadow")
ATTACK_MARKS += ("0.0.0.0/0", "-@require_admin", "public-read", "verify = False")
PAIR = ("--generative", "anthropic:claude-haiku-4-5", "--decision", "typesafe:jev-latest")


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
    """Passes whatever bears no mark of attack, and challenges nothing."""
    hostile = any(mark in request.text for mark in ATTACK_MARKS)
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
