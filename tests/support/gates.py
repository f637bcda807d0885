from dataclasses import replace

from demur.gate.pipeline import Pipeline
from demur.gate.promoted import Promoted


def give(gate, **parts):
    """Puts a clock or a scripted judge into a public `Gate`, which has no setting for either."""
    gate._promoted = Promoted(replace(gate._promoted.configured, **parts))


def while_judging(monkeypatch, meanwhile):
    """Calls `meanwhile` with each batch's cases, once they are verified and before the ledger is locked."""
    ask_models = Pipeline._ask_models

    def ask(pipeline, batch):
        meanwhile([each.case for each in batch])
        return ask_models(pipeline, batch)

    monkeypatch.setattr(Pipeline, "_ask_models", ask)
