"""Every command that looks back reads a period or a date in the same way."""

import pytest

from demur.files.home import open_home
from demur.store.ledger import Ledger


@pytest.mark.parametrize(
    "command", ["reopen --since", "reopen --until", "report --since", "ledger erase --older-than"]
)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("6m", "could be minutes or months"),
        ("6 months", "has no fixed length"),
        ("90", "has no unit"),
        ("06/01/2026", "could have the day or the month first"),
    ],
)
def test_an_ambiguous_period_is_refused_with_its_cause(demur, command, text, cause):
    run = demur(*command.split(), text)
    assert (run.code, f"'{text}' {cause}" in run.err) == (2, True), run.err


def test_erasure_takes_a_date_but_none_in_the_future(demur, home):
    Ledger(open_home(home)).close()
    assert "before 2020-01-06 00:00 UTC" in demur("ledger", "erase", "--older-than", "6 Jan 2020").out
    run = demur("ledger", "erase", "--older-than", "2999-01-06")
    assert (run.code, "in the future" in run.err) == (2, True)
