import pytest

from tests.kinds.changes.github.server import TOKEN, GitHub


@pytest.fixture
def github(repository, monkeypatch):
    with GitHub(repository) as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield server


@pytest.fixture
def propose(repository):
    """Commits `base` to main, then `files` to the pull request's branch."""

    def propose(files=None, base=None):
        repository.commit({"CODEOWNERS": "* @alice\n"} if base is None else base)
        repository.git("update-ref", "refs/remotes/origin/main", "main")
        repository.git("switch", "--quiet", "--create", "topic")
        return repository.commit({"main.tf": 'acl = "public-read"\n'} if files is None else files)

    return propose
