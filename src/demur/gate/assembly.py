"""Builds the gate's parts from settings."""

from collections.abc import Sequence

from demur.authority import ApprovalSource, load_approvals
from demur.core.errors import ConfigurationError
from demur.files.home import open_home
from demur.gate.history import load_history, make_precedent_judge
from demur.gate.parts import Remarks, make_embedder, make_reader
from demur.gate.pipeline import Pipeline
from demur.ledger import Ledger
from demur.policy import Policy
from demur.readers import Reader
from demur.settings import Settings

__all__ = ["Remarks", "assemble", "load_history", "make_embedder", "make_precedent_judge", "make_reader"]


def assemble(
    settings: Settings, remarks: Remarks, lookups: Sequence[ApprovalSource] = ()
) -> tuple[Reader, Pipeline]:
    home = open_home(settings.home)
    policy = Policy.load(settings.policy)
    approvals = load_approvals(settings.approvals, home)
    remarks.notices += approvals.notices
    precedent = None
    history_formats = None
    if settings.history is not None:
        precedent, history_formats = make_precedent_judge(settings.history, settings, remarks)
    elif settings.verdicts is not None:
        raise ConfigurationError("--verdicts needs --history, the export of the alerts that they judge")
    reader = make_reader(settings, history_formats)
    pipeline = Pipeline(
        ledger=Ledger(home),
        policy=policy,
        approvals=approvals,
        lookups=lookups,
        shadow=settings.shadow,
        precedent=precedent,
    )
    if settings.generative or settings.decision:
        from demur.gate.seating import SeatedModels, seating_notices

        pipeline.models = SeatedModels(settings)
        remarks.notices += seating_notices(settings, pipeline.seats)
    return reader, pipeline
