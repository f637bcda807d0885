import subprocess

import pytest


class Repository:
    def __init__(self, path):
        self.path = path
        self.git("init", "--quiet", "--initial-branch", "main")

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.path, check=True, capture_output=True, text=True
        )
        return done.stdout

    def commit(self, files, message="Change"):
        """`files` maps each path to its content, or to None to delete it."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD").strip()


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The working folder is a repository with one commit."""
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")
    made = Repository(tmp_path / "repository")
    made.commit({"README.md": "Hello\n", "main.tf": 'acl = "private"\n', "run.sh": "true\n"}, "Start")
    return made


@pytest.fixture
def change(demur):
    def change(*arguments):
        run = demur("assess", "--kind", "change", "--json", *arguments)
        assert run.code == 0, run.err
        (result,) = run.json
        return result

    return change
