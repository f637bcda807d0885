import pytest

from demur.ledger import Ledger


@pytest.fixture
def ledger(home):
    with Ledger(home) as opened:
        yield opened
