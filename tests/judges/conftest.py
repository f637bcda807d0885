import pytest

from demur.judges.backends.embedding import Embedder
from demur.judges.precedent import PrecedentJudge, fit
from tests.judges.made_up import web_history


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    return Embedder(tmp_path_factory.mktemp("passages"))


@pytest.fixture(scope="session")
def fitted(embedder):
    return fit(web_history(), embedder, max_miss=0.05)[0]


@pytest.fixture(scope="session")
def judge(fitted, embedder):
    return PrecedentJudge(fitted, embedder)
