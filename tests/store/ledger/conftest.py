import pytest

from demur.store.ledger import Ledger


@pytest.fixture
def ledger(home, either_database):
    with Ledger(home) as opened:
        yield opened
