from dataclasses import replace

from demur.gate.promoted import Promoted


def give(gate, **parts):
    """Puts a clock or a scripted judge into a public `Gate`, which has no setting for either."""
    gate._promoted = Promoted(replace(gate._promoted.configured, **parts))
