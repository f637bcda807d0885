import pytest

from tests.changes.conftest import change, repository  # noqa: F401
from tests.github.server import TOKEN, GitHub


@pytest.fixture
def github(repository, monkeypatch):  # noqa: F811
    with GitHub(repository) as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield server


@pytest.fixture
def propose(repository):  # noqa: F811
    """Commits `base` to main, then `files` to the pull request's branch."""

    def propose(files=None, base=None):
        repository.commit({"CODEOWNERS": "* @alice\n"} if base is None else base)
        repository.git("update-ref", "refs/remotes/origin/main", "main")
        repository.git("switch", "--quiet", "--create", "topic")
        return repository.commit({"main.tf": 'acl = "public-read"\n'} if files is None else files)

    return propose
