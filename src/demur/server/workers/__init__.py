"""Deciding batches on other machines. The database says what is left to do; Temporal only hands it out.

Apart from this module and `worker_config`, importing anything here needs the `workers` extra.
"""

from importlib.util import find_spec

from demur.core.errors import missing_extra


def require_extra() -> None:
    if not find_spec("temporalio"):
        raise missing_extra("Temporal", "workers")
